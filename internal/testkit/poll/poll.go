// Package poll lets a test wait for a condition. It imports nothing of Topo, so any package's tests can use it.
package poll

import (
	"errors"
	"testing"
	"time"
)

// A Limit is how long to wait before failing the test. A package whose tests need another limit than [Default] binds it once:
//
//	var eventually = poll.Limit(patience).Until
type Limit time.Duration

// Default is the limit for something that should happen at once.
const Default = Limit(90 * time.Second)

var errFalse = errors.New("the condition is still false")

// Until waits until ok returns true, for at most [Default].
func Until(tb testing.TB, condition string, ok func() bool) {
	tb.Helper()
	Default.Until(tb, condition, ok)
}

// Until waits until ok returns true.
func (l Limit) Until(tb testing.TB, condition string, ok func() bool) {
	tb.Helper()
	l.Await(tb, condition, func() error {
		if !ok() {
			return errFalse
		}
		return nil
	})
}

// UntilNil is [Limit.Await] for a probe whose error says what is awaited.
func (l Limit) UntilNil(tb testing.TB, probe func() error) {
	tb.Helper()
	l.Await(tb, "no error", probe)
}

// Await waits until probe returns nil. At the limit, it fails the test with the last error. The pause between calls grows
// with the wait and with the probe's own duration, so that a probe that runs a process does not starve a slow machine.
func (l Limit) Await(tb testing.TB, condition string, probe func() error) {
	tb.Helper()
	for start := time.Now(); ; {
		called := time.Now()
		err := probe()
		if err == nil {
			return
		}
		waited := time.Since(start)
		if waited > time.Duration(l) {
			tb.Fatalf("gave up after %v waiting for %q: %v", time.Duration(l), condition, err)
		}
		time.Sleep(min(max(2*time.Millisecond, waited/50, 2*time.Since(called)), 2*time.Second))
	}
}
