package poison

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/topo/topo/internal/base/wait"
)

// settleTime is how long a trial waits for the calls in flight. It then goes ahead beside them: they may be blocked by an
// outage, or be waiting for a task that the trial has stopped.
const settleTime = time.Second

// Input names what a call executes.
type Input struct {
	// Origin and Value are hashes of where the input comes from and of what it is. Each includes the component, and is zero
	// if it cannot be had.
	Origin, Value uint64
	Task          int
	// Once says that the hashes may come again for what deserves a real try, such as a dead letter that is replayed after a
	// fix. A conviction then applies once for each task and process.
	Once bool
}

// search is the state of a process that is searching. It is guarded by the Guard's lock.
type search struct {
	started time.Time
	notes   *notebook
	memory  memoryWatch

	inFlight map[*Call]bool // the calls that a trial waits for
	held     map[int]*heldCalls
	refused  map[refusal]bool
	trial    *trial
}

// refusal is one use of a conviction for an input that has Once.
type refusal struct {
	suspect *suspect
	task    int
}

// heldCalls are those whose inputs one task holds.
type heldCalls struct {
	calls     map[*Call]bool
	fullSince time.Duration // since when it has been at the history's MaxHeld; zero if it is not
	// long says that a trial has run out of patience. The bolt may be waiting for more input, so no other is made.
	long bool
}

// trial is a suspect's call, beside which no other may start.
type trial struct {
	call                      *Call
	control, patience, linger time.Duration
	stage                     stage
	began                     time.Duration
	over                      chan struct{}
}

func newSearch(notes *notebook) search {
	return search{
		started: time.Now(), notes: notes, memory: newMemoryWatch(),
		inFlight: map[*Call]bool{}, held: map[int]*heldCalls{}, refused: map[refusal]bool{},
	}
}

func (s *search) now() time.Duration { return time.Since(s.started) }

// A Call is one that has been allowed to start. A nil Call is not being watched.
type Call struct {
	guard *Guard
	slot  int // in the notebook; zero for a call without an input
	note
	tried bool
	done  func() bool // of a held input
}

// Begin waits until the call for an input may start, and notes it. The caller must then call one of the Call's methods.
// If the input has been convicted, Begin returns the reason instead. The end of ctx ends any wait.
func (g *Guard) Begin(ctx context.Context, in Input) (*Call, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.awaitTurn(ctx, func(*trial) bool { return false }) {
		return nil, nil
	}
	c := &Call{guard: g, note: note{Input: ids{in.Origin, in.Value}, Task: int32(in.Task)}}
	if s := g.history.conviction(c.Input); s != nil && (!in.Once || !g.refused[refusal{s, in.Task}]) {
		if in.Once {
			g.refused[refusal{s, in.Task}] = true
		}
		return nil, fmt.Errorf("it kills the worker's process, so it was not executed again (%s); "+
			"the worker's log has the details", s.Cause)
	}
	if suspects := g.history.unproven(c.Input); g.needsTrial(suspects, in.Task) && !g.startTrial(ctx, c, suspects) {
		return nil, nil
	}
	c.slot, g.inFlight[c] = g.notes.takeSlot(), true
	c.enter(running)
	return c, nil
}

func (g *Guard) needsTrial(suspects []*suspect, task int) bool {
	held := g.held[task]
	return len(suspects) > 0 && (!suspects[0].Held || held == nil || !held.long)
}

// BeginHook is Begin for a call that has no input, such as Tick. Such a call may be what finishes an input on trial that
// its task holds.
func (g *Guard) BeginHook(ctx context.Context, task int) *Call {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.awaitTurn(ctx, func(t *trial) bool { return int(t.call.Task) == task }) {
		return nil
	}
	c := &Call{guard: g}
	g.inFlight[c] = true
	return c
}

// awaitTurn waits until there is no trial, or one that admits the caller. It reports whether the call is to be watched.
func (g *Guard) awaitTurn(ctx context.Context, admits func(*trial) bool) bool {
	for g.trial != nil && !admits(g.trial) && ctx.Err() == nil {
		over := g.trial.over
		g.mu.Unlock()
		select {
		case <-over:
		case <-ctx.Done():
		}
		g.mu.Lock()
	}
	return g.Searching() && ctx.Err() == nil
}

// sleep waits without the lock. It reports whether the search and ctx are still going on.
func (g *Guard) sleep(ctx context.Context, d time.Duration) bool {
	g.mu.Unlock()
	defer g.mu.Lock()
	return wait.Sleep(ctx, d) && g.Searching()
}

// startTrial stops the other calls, and waits out the control period. It reports whether the call is to be watched.
func (g *Guard) startTrial(ctx context.Context, c *Call, suspects []*suspect) bool {
	t := &trial{call: c, over: make(chan struct{})}
	for _, s := range suspects {
		t.control, t.patience, t.linger = max(t.control, s.Control), max(t.patience, s.Patience), max(t.linger, s.Linger)
	}
	g.trial, c.tried = t, true
	ok := true
	for until := g.now() + settleTime; ok && len(g.inFlight) > 0 && g.now() < until; {
		ok = g.sleep(ctx, time.Millisecond)
	}
	clear(g.inFlight) // the next trial need not wait for the same calls again
	if ok {
		t.stage = inControl
		g.beat()
		ok = g.sleep(ctx, t.control)
	}
	if !ok || !g.Searching() {
		g.endTrial()
		return false
	}
	t.stage, t.began = inCall, g.now()
	g.memory.reset(t.began)
	g.beat()
	return true
}

func (g *Guard) endTrial() {
	if g.trial == nil {
		return
	}
	close(g.trial.over)
	g.trial = nil
	if g.Searching() {
		g.beat()
	}
}

func (g *Guard) onTrial(c *Call) bool { return g.trial != nil && g.trial.call == c }

// checkPatience lets the other calls go on beside a trial that takes too long. It then proves nothing.
func (g *Guard) checkPatience() {
	if t := g.trial; t != nil && t.stage == inCall && g.now()-t.began >= t.patience {
		t.call.Overdue = true
		t.call.enter(t.call.State)
		delete(g.inFlight, t.call)
		if t.call.State == holding {
			g.held[int(t.call.Task)].long = true
		}
		g.endTrial()
	}
}

// beat writes the pulse.
func (g *Guard) beat() {
	p := pulse{At: g.now()}
	if t := g.trial; t != nil {
		p.Stage, p.Input, p.Began = t.stage, t.call.Input, t.began
	}
	p.Growing = g.memory.growing(p.At, p.Stage == inCall)
	g.notes.write(0, &p)
}

func (c *Call) enter(state callState) {
	c.State, c.At = state, c.guard.now()
	if c.slot != 0 && c.guard.Searching() {
		c.guard.notes.write(c.slot, &c.note)
	}
}

// OnTrial reports whether the call is one beside which no other may start.
func (c *Call) OnTrial() bool { return c != nil && c.tried }

// End says that the call has returned or panicked, and that its input is not held.
func (c *Call) End(ctx context.Context) {
	if c == nil {
		return
	}
	runtime.Gosched() // a goroutine that the call has started then runs while the input is still noted
	g := c.guard
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.onTrial(c) {
		g.sleep(ctx, g.trial.linger)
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
	g.notes.returnSlot(c.slot)
	if c.tried {
		g.history.acquit(c.Input)
		g.save()
	}
	if g.onTrial(c) {
		g.endTrial()
	}
}

// Hold says that the call has returned, and that its input is in flight until done reports true. That function must be
// safe on any goroutine.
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

func (g *Guard) finishHeld() {
	for _, held := range g.held {
		held.finish()
	}
}

func (h *heldCalls) finish() {
	for c := range h.calls {
		if c.done() {
			delete(h.calls, c)
			c.finish()
		}
	}
}

// MustPause reports whether a task must see some of its held inputs done before it executes another.
func (g *Guard) MustPause(task int) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	held := g.held[task]
	if held == nil || !g.Searching() {
		return false
	}
	limit, limited := g.history.MaxHeld[task]
	full := func() bool { return limited && len(held.calls) >= limit }
	trying := func() bool { return g.trial != nil && held.calls[g.trial.call] }
	if full() || trying() {
		held.finish()
	}
	switch {
	case !full():
		held.fullSince = 0
	case held.fullSince == 0:
		held.fullSince = g.now()
	case g.now()-held.fullSince >= firstPatience: // the bolt may be waiting for more input
		delete(g.history.MaxHeld, task)
	}
	return full() || trying()
}

// Goexit says that the call has ended its goroutine, which needs no further proof.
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
