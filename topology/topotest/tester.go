package topotest

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/topology"
)

// Tester runs one topology for one test. Use it, and its feeds and outputs, on the test's goroutine.
//
// The topology starts at the first Send, End, Settle or Advance, so call [Feed], [Sink] and [Collect] before those.
type Tester struct {
	t        testing.TB
	topology *topology.Topology
	declared engine.Rehearsal
	streams  map[*engine.Stream]*streamChecker
	replaced map[*engine.Component]bool

	started bool
	run     *run            // nil before the start, and after a drain or a crash
	taken   map[string]bool // the ids of dead letters

	mu     sync.Mutex // guards what the tasks share with the test: the fields below, and the checkers, feeds and outputs
	faults map[*engine.Component][]fault
	crash  func(error) // of the latest worker
}

// A run is one call of topology.Run.
type run struct {
	drain context.CancelFunc
	over  chan struct{}
	err   error // valid once over is closed
}

// New takes over a topology that has not run, and must be called inside [synctest.Test]. The topology's folder and
// checkpoints become temporary ones, and it logs to the test unless it has a logger. When the test ends, it is drained.
func New(t testing.TB, topo *topology.Topology) *Tester {
	t.Helper()
	if engine.Protect(func() error { synctest.Wait(); return nil }) != nil {
		t.Fatal("topotest: call New inside synctest.Test(t, func(t *testing.T) { ... })")
	}
	declared, err := engine.Rehearse(topo, t.TempDir(), slog.New(slog.NewTextHandler(t.Output(), nil)))
	if err != nil {
		t.Fatal(err)
	}
	tt := &Tester{
		t: t, topology: topo, declared: declared, streams: map[*engine.Stream]*streamChecker{},
		replaced: map[*engine.Component]bool{}, taken: map[string]bool{}, faults: map[*engine.Component][]fault{},
	}
	for _, c := range declared.Components {
		for _, s := range c.Streams {
			if !c.Replays {
				tt.streams[s] = tt.watch(s)
			}
		}
	}
	sockets.testers.Add(1)
	t.Cleanup(func() { sockets.testers.Add(-1) })
	t.Cleanup(tt.finish)
	return tt
}

// Settle returns once everything has happened that can happen without time passing. Send, End and Advance call it last.
func (tt *Tester) Settle() {
	tt.t.Helper()
	if tt.run == nil {
		tt.start()
	}
	synctest.Wait()
	tt.checkValues(false)
	select {
	case <-tt.run.over:
		if err := tt.run.err; err != nil {
			tt.t.Fatal(err)
		}
	default:
	}
}

// Advance moves the clock forward. Ticks, processing-time timers, retries and checkpoints happen when they are due, and
// the work settles after each, so days take real time. Event time needs no Advance: it comes from the values.
func (tt *Tester) Advance(d time.Duration) {
	tt.t.Helper()
	tt.Settle()
	time.Sleep(d)
	tt.Settle()
}

// Drain stops the topology as a signal would, and returns the result of [topology.Run]. The clock advances as far as
// the drain needs. If the test continues, the topology starts again, from its last checkpoint if it has state.
func (tt *Tester) Drain() error {
	tt.t.Helper()
	tt.Settle()
	return tt.stop()
}

var errCrash = errors.New("the test has crashed the topology")

// Crash ends the topology without a drain, and starts it again. Its bolts are closed and rebuilt. Each feed repeats its
// unacked values or, if there is state, all values since the restored checkpoint.
func (tt *Tester) Crash() {
	tt.t.Helper()
	tt.Settle()
	if err := tt.kill(); errors.Is(err, engine.ErrHung) {
		tt.t.Fatal(err)
	}
	tt.Settle()
}

// DeadLetters returns the dead letters that the local store has received since the last call. To see those that a bolt
// reads from [topology.DeadLetters], replace that bolt with a [Sink].
func (tt *Tester) DeadLetters() []topology.DeadLetter {
	tt.t.Helper()
	var letters []topology.DeadLetter
	for l, err := range topology.ReadDeadLetters(tt.declared.Dir) {
		if err != nil {
			tt.t.Fatal(err)
		}
		if !tt.taken[l.ID] {
			tt.taken[l.ID], letters = true, append(letters, l)
		}
	}
	return letters
}

func (tt *Tester) start() {
	if !tt.started { // not done in New, because Feed and Sink would overwrite these hooks
		tt.started = true
		for _, c := range tt.declared.Components {
			if !c.IsSpout() {
				c.Intercept(func(execute func() error) error { return tt.execute(c, execute) })
			}
		}
		tt.declared.Components[0].OnWorker(func(crash func(error)) {
			tt.mu.Lock()
			defer tt.mu.Unlock()
			tt.crash = crash
		})
	}
	ctx, drain := context.WithCancel(context.Background())
	r := &run{drain: drain, over: make(chan struct{})}
	go func() {
		defer close(r.over)
		r.err = topology.Run(ctx, tt.topology)
	}()
	tt.run = r
}

func (tt *Tester) stop() error {
	tt.t.Helper()
	r := tt.run
	r.drain()
	<-r.over
	tt.run = nil
	tt.checkValues(false)
	return r.err
}

func (tt *Tester) kill() error {
	tt.t.Helper()
	tt.mu.Lock()
	crash := tt.crash
	tt.mu.Unlock()
	if crash != nil {
		crash(errCrash)
		synctest.Wait() // until the tasks have stopped, or the drain below could still flush them
	}
	return tt.stop() // the drain matters only for a run that is between two attempts
}

func (tt *Tester) finish() {
	tt.t.Helper()
	synctest.Wait()
	if tt.t.Failed() {
		if tt.run != nil {
			_ = tt.kill() // the test has already reported its failure
		}
		return
	}
	if tt.run != nil {
		if err := tt.stop(); err != nil {
			tt.t.Errorf("topotest: at the end of the test: %v", err)
		}
	}
	tt.checkValues(true)
	if letters := tt.DeadLetters(); len(letters) > 0 {
		tt.t.Errorf("topotest: the test has left dead letters (%d); if they are meant, take them with DeadLetters. "+
			"The first is from %s: %s", len(letters), letters[0].Component, letters[0].Error)
	}
	for c, faults := range tt.faults {
		if len(faults) > 0 {
			tt.t.Errorf("topotest: bolt %q got no input to fail with %q", c.Name, faults[0].err)
		}
	}
}

// component returns the component with the given name, or fails the test.
func (tt *Tester) component(name string) *engine.Component {
	tt.t.Helper()
	var names []string
	for _, c := range tt.declared.Components {
		names = append(names, c.Name)
		if c.Name == name {
			return c
		}
	}
	tt.t.Fatalf("topotest: the topology has no component %q, only %s", name, strings.Join(names, ", "))
	return nil
}

func (tt *Tester) bolt(name string) *engine.Component {
	tt.t.Helper()
	c := tt.component(name)
	if c.IsSpout() {
		tt.t.Fatalf("topotest: %q is a spout, and this needs a bolt", name)
	}
	return c
}

func (tt *Tester) mustNotHaveStarted(call string) {
	tt.t.Helper()
	if tt.started {
		tt.t.Fatalf("topotest: the topology has started: call %s before the first Send, End, Settle or Advance", call)
	}
}

// replace records that a Feed or a Sink replaces c, and fails the test if it is too late for that.
func (tt *Tester) replace(c *engine.Component, call string) {
	tt.t.Helper()
	tt.mustNotHaveStarted(call)
	if tt.replaced[c] {
		tt.t.Fatalf("topotest: %q has a %s already", c.Name, call)
	}
	tt.replaced[c] = true
}
