package poison

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/topo/topo/internal/base/wait"
)

// settleTime is how long an isolated run waits for the calls in flight. It then starts anyway, because those calls may
// be blocked by an outage, or be waiting for a task that the isolation has stopped.
const settleTime = time.Second

// Input names what a call executes.
type Input struct {
	// Origin is a hash of where the input comes from, and Value a hash of its content. Each includes the component, and
	// is zero if it is not available.
	Origin, Value uint64
	Task          int
	// Once says that the same hashes may come again for an input that deserves a real try, such as a dead letter that
	// is replayed after a fix. A confirmed input is then refused only once for each task and process.
	Once bool
}

// search is the state of a process that is searching. It is guarded by the Guard's lock.
type search struct {
	started time.Time
	callLog *callLog
	memory  memoryWatch

	inFlight  map[*Call]bool // the calls that an isolated run waits for
	held      map[int]*heldCalls
	refused   map[refusal]bool
	isolation *isolation
}

// refusal records that a task has refused a confirmed input that has Once.
type refusal struct {
	suspect *suspect
	task    int
}

// heldCalls are the calls whose inputs one task holds.
type heldCalls struct {
	calls     map[*Call]bool
	fullSince time.Duration // when the task reached history.MaxHeld; zero while it is below that
	// long says that an isolated run of a held input has timed out. The bolt may be waiting for more input, so no
	// further held input of this task is isolated.
	long bool
}

// isolation is the isolated run of a suspect: a call during which no other call may start.
type isolation struct {
	call                     *Call
	control, timeout, linger time.Duration
	stage                    stage
	began                    time.Duration
	over                     chan struct{}
}

func (s *search) now() time.Duration { return time.Since(s.started) }

// A Call is a call of a bolt that the Guard has allowed to start. A nil Call is one that is not being tracked.
type Call struct {
	guard *Guard
	slot  int // in the call log; zero for a call without an input
	callRecord
	isolated bool
	done     func() bool // of a held input
}

// Begin waits until the call for an input may start, and logs it. The caller must then call End, Hold or Goexit. If the
// input is a confirmed poison record, Begin returns an error with the reason instead. Cancelling ctx ends any wait.
func (g *Guard) Begin(ctx context.Context, in Input) (*Call, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.awaitTurn(ctx, func(*isolation) bool { return false }) {
		return nil, nil
	}
	c := &Call{guard: g, callRecord: callRecord{Input: ids{in.Origin, in.Value}, Task: int32(in.Task)}}
	if s := g.history.confirmedSuspect(c.Input); s != nil && (!in.Once || !g.refused[refusal{s, in.Task}]) {
		if in.Once {
			g.refused[refusal{s, in.Task}] = true
		}
		return nil, fmt.Errorf("it kills the worker's process, so it was not executed again (%s); "+
			"the worker's log has the details", s.Cause)
	}
	if suspects := g.history.unconfirmed(c.Input); g.needsIsolation(suspects, in.Task) && !g.startIsolation(ctx, c, suspects) {
		return nil, nil
	}
	c.slot, g.inFlight[c] = g.callLog.takeSlot(), true
	c.enter(running)
	return c, nil
}

func (g *Guard) needsIsolation(suspects []*suspect, task int) bool {
	held := g.held[task]
	return len(suspects) > 0 && (!suspects[0].Held || held == nil || !held.long)
}

// BeginHook is Begin for a call that has no input, such as Tick. It does not wait for an isolated run of the same task,
// because such a call may be what finishes the held suspect.
func (g *Guard) BeginHook(ctx context.Context, task int) *Call {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.awaitTurn(ctx, func(t *isolation) bool { return int(t.call.Task) == task }) {
		return nil
	}
	c := &Call{guard: g}
	g.inFlight[c] = true
	return c
}

// awaitTurn waits until there is no isolated run, or one that admits the caller. It reports whether the call is to be
// tracked.
func (g *Guard) awaitTurn(ctx context.Context, admits func(*isolation) bool) bool {
	for g.isolation != nil && !admits(g.isolation) && ctx.Err() == nil {
		over := g.isolation.over
		g.mu.Unlock()
		select {
		case <-over:
		case <-ctx.Done():
		}
		g.mu.Lock()
	}
	return g.Searching() && ctx.Err() == nil
}

// sleep releases the lock for d. It reports whether the search is still on and ctx is not cancelled.
func (g *Guard) sleep(ctx context.Context, d time.Duration) bool {
	g.mu.Unlock()
	defer g.mu.Lock()
	return wait.Sleep(ctx, d) && g.Searching()
}

// startIsolation stops the other calls, and waits out the control period. It reports whether the call is to be tracked.
func (g *Guard) startIsolation(ctx context.Context, c *Call, suspects []*suspect) bool {
	t := &isolation{call: c, over: make(chan struct{})}
	for _, s := range suspects {
		t.control, t.timeout, t.linger = max(t.control, s.Control), max(t.timeout, s.Timeout), max(t.linger, s.Linger)
	}
	g.isolation, c.isolated = t, true
	ok := true
	for until := g.now() + settleTime; ok && len(g.inFlight) > 0 && g.now() < until; {
		ok = g.sleep(ctx, time.Millisecond)
	}
	clear(g.inFlight) // the next isolated run need not wait for the same calls again
	if ok {
		t.stage = inControl
		g.writeHeartbeat()
		ok = g.sleep(ctx, t.control)
	}
	if !ok || !g.Searching() {
		g.endIsolation()
		return false
	}
	t.stage, t.began = inCall, g.now()
	g.memory.reset(t.began)
	g.writeHeartbeat()
	return true
}

func (g *Guard) endIsolation() {
	if g.isolation == nil {
		return
	}
	close(g.isolation.over)
	g.isolation = nil
	if g.Searching() {
		g.writeHeartbeat()
	}
}

func (g *Guard) isIsolated(c *Call) bool { return g.isolation != nil && g.isolation.call == c }

// checkTimeout ends an isolated run that takes too long, so that the other calls continue. That run then proves
// nothing.
func (g *Guard) checkTimeout() {
	if t := g.isolation; t != nil && t.stage == inCall && g.now()-t.began >= t.timeout {
		t.call.Overdue = true
		t.call.enter(t.call.State)
		delete(g.inFlight, t.call)
		if t.call.State == holding {
			g.held[int(t.call.Task)].long = true
		}
		g.endIsolation()
	}
}

// writeHeartbeat records on disk that the process is alive, and the stage of the isolated run, if any.
func (g *Guard) writeHeartbeat() {
	p := heartbeat{At: g.now()}
	if t := g.isolation; t != nil {
		p.Stage, p.Input, p.Began = t.stage, t.call.Input, t.began
	}
	p.Growing = g.memory.growing(p.At, p.Stage == inCall)
	g.callLog.write(0, &p)
}

func (c *Call) enter(state callState) {
	c.State, c.At = state, c.guard.now()
	if c.slot != 0 && c.guard.Searching() {
		c.guard.callLog.write(c.slot, &c.callRecord)
	}
}

// Isolated reports whether the call is a suspect's isolated run, during which no other call may start.
func (c *Call) Isolated() bool { return c != nil && c.isolated }

// End says that the call has returned or panicked, and that its input is not held.
func (c *Call) End(ctx context.Context) {
	if c == nil {
		return
	}
	runtime.Gosched() // lets a goroutine that the call started run while the input is still logged as running
	g := c.guard
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.isIsolated(c) {
		g.sleep(ctx, g.isolation.linger)
	}
	c.finish()
}

func (c *Call) finish() {
	g := c.guard
	delete(g.inFlight, c)
	if c.slot == 0 || !g.Searching() {
		return
	}
	c.enter(finished)
	g.callLog.returnSlot(c.slot)
	if c.isolated {
		g.history.clearSuspects(c.Input)
		g.save()
	}
	if g.isIsolated(c) {
		g.endIsolation()
	}
}

// Hold says that the call has returned, and that its input stays in flight until done returns true. done must be safe
// on any goroutine.
func (c *Call) Hold(done func() bool) {
	if c == nil {
		return
	}
	g := c.guard
	g.mu.Lock()
	defer g.mu.Unlock()
	c.done = done
	c.enter(holding)
	held := g.held[int(c.Task)]
	if held == nil {
		held = &heldCalls{calls: map[*Call]bool{}}
		g.held[int(c.Task)] = held
	}
	held.calls[c] = true
}

func (h *heldCalls) finish() {
	for c := range h.calls {
		if c.done() {
			delete(h.calls, c)
			c.finish()
		}
	}
}

// MustPause reports whether a task must wait for some of its held inputs to be done before it executes another.
func (g *Guard) MustPause(task int) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	held := g.held[task]
	if held == nil || !g.Searching() {
		return false
	}
	limit, limited := g.history.MaxHeld[task]
	full := func() bool { return limited && len(held.calls) >= limit }
	isolating := func() bool { return g.isolation != nil && held.calls[g.isolation.call] }
	if full() || isolating() {
		held.finish()
	}
	switch {
	case !full():
		held.fullSince = 0
	case held.fullSince == 0:
		held.fullSince = g.now()
	case g.now()-held.fullSince >= firstTimeout: // the bolt may be waiting for more input
		delete(g.history.MaxHeld, task)
	}
	return full() || isolating()
}

// Goexit says that the call has called runtime.Goexit. That confirms its input as a poison record at once.
func (c *Call) Goexit() {
	if c == nil {
		return
	}
	g := c.guard
	g.mu.Lock()
	defer g.mu.Unlock()
	if c.slot != 0 && g.Searching() {
		g.history.suspect(c.Input)
		g.history.addEvidence(c.Input, proof, "it calls runtime.Goexit")
		g.save()
	}
	c.finish()
}
