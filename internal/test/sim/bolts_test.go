package sim

import (
	"cmp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/topo/topo/topology"
)

type events = topology.Stream[event]

// digest stands for a collection of events, in any order. If one is missing or doubled, the sum tells which.
type digest struct{ Count, Sum, Squares int }

func (d *digest) add(id int) { d.merge(&digest{1, id, id * id}) }

func (d *digest) merge(other *digest) {
	d.Count, d.Sum, d.Squares = d.Count+other.Count, d.Sum+other.Sum, d.Squares+other.Squares
}

func digestOf(ids []int) (d digest) {
	for _, id := range ids {
		d.add(id)
	}
	return d
}

// stateName is the name of every state that the checks read.
const stateName = "kept"

var (
	counts  = topology.NewState[string, digest](stateName)
	lists   = topology.NewState[string, []int](stateName)
	sets    = topology.NewState[string, map[int]int](stateName)
	waiting = topology.NewState[int, postponed]("waiting")

	eventTimers      = topology.NewTimers[int]("due", topology.EventTime)
	processingTimers = topology.NewTimers[int]("due", topology.ProcessingTime)
)

// remember adds an event to the stage's state, if it has any.
func (t taskID) remember(c *topology.Context, e event) {
	switch t.stage.kind {
	case kindCount, kindHoldCount:
		counts.Update(c, e.Key).add(e.ID)
	case kindList:
		list := lists.Update(c, e.Key)
		*list = slices.Insert(*list, 0, e.ID) // which, unlike an append, changes what the old slice holds
	case kindSet:
		set := sets.Update(c, e.Key)
		if *set == nil {
			*set = map[int]int{}
		}
		(*set)[e.ID]++
	}
}

// passer passes each event on at once.
type passer struct{ taskID }

func (b *passer) Execute(c *topology.Context, e event, out events) error {
	return b.try(e.ID, false).around(func() { b.remember(c, e) }, func() { out.Emit(c, e) })
}

// holder passes each event on at a later tick, as a bolt does that has calls in flight.
type holder struct {
	taskID
	calls []call
}

const holderTick = 250 * ms

type call struct {
	event
	held topology.Held
	due  time.Time
}

func (b *holder) Execute(c *topology.Context, e event, out events) error {
	if b.stage.eager {
		b.finish(c, out, false)
	}
	f := b.try(e.ID, false)
	if !b.process.world.stateful { // where nothing would withdraw what a failed call goes on to emit
		f.point = beforeWrite
	}
	return f.around(func() { b.remember(c, e) }, func() {
		b.calls = append(b.calls, call{e, c.Hold(), time.Now().Add(b.latency(e))})
	})
}

func (t taskID) latency(e event) time.Duration {
	return t.process.world.upTo(t.stage.takes, "latency", t.stage.name, e.ID)
}

func (b *holder) Tick(c *topology.Context, out events) error {
	b.finish(c, out, false)
	return nil
}

func (b *holder) Flush(c *topology.Context, out events) error {
	b.finish(c, out, b.stage.prompt)
	return nil
}

func (b *holder) finish(c *topology.Context, out events, all bool) {
	b.calls = slices.DeleteFunc(b.calls, func(call call) bool {
		if !all && call.due.After(time.Now()) {
			return false
		}
		call.held.Done(b.try(call.ID, true).around(nil, func() { out.EmitAnchored(c, call.event, call.held) }))
		return true
	})
}

// postponer keeps each event in its state, and passes it on when the event's own timer fires.
type postponer struct{ taskID }

// postponed is an event in a form that is flat, so that undoing a write needs no restore.
type postponed struct {
	Key    string
	At     int64
	Copies int // so that a repeat shows
}

func (b *postponer) Execute(c *topology.Context, e event, _ events) error {
	return b.try(e.ID, false).around(func() {
		earlier, _ := waiting.Get(c, e.ID)
		waiting.Put(c, e.ID, postponed{e.Key, e.At.UnixNano(), earlier.Copies + 1})
		if b.stage.kind == kindSort {
			eventTimers.Set(c, e.ID, e.At.Add(time.Nanosecond)) // as a window's timer follows its last instant
		} else {
			processingTimers.Set(c, e.ID, time.Now().Add(b.latency(e)))
		}
	}, nil)
}

func (b *postponer) fire(c *topology.Context, id int, _ time.Time, out events) error {
	due, _ := waiting.Get(c, id)
	return b.try(id, true).around(func() { waiting.Delete(c, id) }, func() {
		for range due.Copies {
			out.Emit(c, event{id, due.Key, time.Unix(0, due.At).UTC()})
		}
	})
}

// sink writes each event on a goroutine of its own.
type sink struct {
	taskID
	writes sync.WaitGroup
	closed chan struct{}
}

func (b *sink) Execute(c *topology.Context, e event, _ topology.None) error {
	if err := b.try(e.ID, false).around(nil, nil); err != nil {
		return err
	}
	held := c.Hold()
	b.writes.Go(func() {
		select {
		case <-time.After(b.latency(e)):
			held.Done(b.try(e.ID, true).around(func() { b.process.write(b.stage.name, strconv.Itoa(e.ID)) }, nil))
		case <-b.closed:
		}
	})
	return nil
}

func (b *sink) Close() error {
	close(b.closed)
	b.writes.Wait()
	return nil
}

// combiner gathers events in its own fields, and emits them as one value.
type combiner struct {
	taskID
	ids  []int
	held []topology.Held
}

func (b *combiner) Execute(c *topology.Context, e event, _ topology.Stream[[]int]) error {
	return b.try(e.ID, false).around(func() {
		b.ids = append(b.ids, e.ID)
		if b.stage.anchors {
			b.held = append(b.held, c.Hold())
		}
	}, nil)
}

// Tick is there for the combiners that hold their inputs, which would otherwise keep a spout at its limit.
func (b *combiner) Tick(c *topology.Context, out topology.Stream[[]int]) error {
	return b.Flush(c, out)
}

func (b *combiner) Flush(c *topology.Context, out topology.Stream[[]int]) error {
	var worst fault
	for _, id := range b.ids {
		worst = cmp.Or(worst, b.try(id, true))
	}
	if err := worst.strike(beforeWrite); err != nil {
		return err
	}
	if len(b.ids) > 0 {
		out.EmitAnchored(c, b.ids, b.held...)
	}
	for _, held := range b.held {
		held.Done(nil)
	}
	b.ids, b.held = nil, nil
	return nil
}
