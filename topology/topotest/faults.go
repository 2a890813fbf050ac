package topotest

import "github.com/topo/topo/internal/dataplane/engine"

// A fault is the outcome that a test has chosen for an input.
type fault struct {
	err   error
	after bool // the bolt executes the input first
}

// Fail makes err the outcome of the bolt's next input, without executing the bolt. Each further call fails one more
// input or retry. The error is treated like one from the bolt, so it can be [topology.Permanent] or
// [topology.Unavailable].
//
// A retry, a replay and a restore each wait for 200 ms at first, and for 5 s at most: see [Tester.Advance].
func (tt *Tester) Fail(bolt string, err error) {
	tt.t.Helper()
	tt.inject(bolt, fault{err: err})
}

// FailAfter is like [Tester.Fail], but the bolt executes the input first. The bolt thus gets that input twice, as it
// does when its worker dies before the ack is sent.
func (tt *Tester) FailAfter(bolt string, err error) {
	tt.t.Helper()
	tt.inject(bolt, fault{err: err, after: true})
}

func (tt *Tester) inject(bolt string, f fault) {
	tt.t.Helper()
	c := tt.bolt(bolt)
	if f.err == nil {
		tt.t.Fatalf("topotest: the error to fail %q with is nil", bolt)
	}
	tt.mu.Lock()
	defer tt.mu.Unlock()
	tt.faults[c] = append(tt.faults[c], f)
}

// execute is called for each input of each bolt, on its task's goroutine.
func (tt *Tester) execute(c *engine.Component, execute func() error) error {
	var f fault
	tt.mu.Lock()
	if faults := tt.faults[c]; len(faults) > 0 {
		f, tt.faults[c] = faults[0], faults[1:]
	}
	tt.mu.Unlock()
	if f.err == nil || f.after {
		if err := execute(); err != nil {
			return err
		}
	}
	return f.err
}
