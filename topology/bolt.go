package topology

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/internal/dataplane/keyed"
)

// Bolt takes inputs of type In. Out is what it emits on: a [Stream], [None], or a struct whose fields are streams.
//
// All of a bolt's methods run on one goroutine, so its state needs no locks. It may also have any of these:
//
//	// Tick is called at the period of [TickEvery].
//	Tick(c *Context, out Out) error
//	// Idle is called when the task has executed something and now has no input to take.
//	Idle(c *Context, out Out) error
//	// Flush is called when the spouts above have stopped, after the Flush of every bolt above. It should emit what the
//	// bolt has gathered, and see to it that held inputs get done. Input can still follow, and then another Flush:
//	// replays, or what a spout gives after it has been built anew. In a topology with [State] it is also called
//	// before each checkpoint, if there has been input.
//	Flush(c *Context, out Out) error
//	// Close is called last: after a drain, when the run is cut short, or before the bolt is built anew.
//	Close() error
//
// An error from Tick or Idle is reported, and changes nothing else. Flush is called again after an [Unavailable]
// error; any other is the outcome of all the inputs that the bolt holds. After a panic in any method, the held inputs
// fail and the bolt is built anew.
//
// In a topology with [State], a call that fails has its writes to the state undone and its emits withdrawn, and its input
// is executed again. Nothing undoes a change to the bolt's own fields, so change those last. Flush is also called before
// the bolt is built anew.
type Bolt[In, Out any] interface {
	// Execute processes one input. Its result is the input's outcome, unless it calls [Context.Hold].
	Execute(c *Context, in In, out Out) error
}

// BoltFactory builds the bolt of one task. It is a convenient result type for a package that provides a bolt;
// [AddBolt] also takes a function that returns a concrete type, whose optional methods it can then check at once.
type BoltFactory[In, Out any] = func(context.Context, Task) (Bolt[In, Out], error)

// None is the Out of a bolt that emits nothing.
type None = struct{}

// AddBolt adds a bolt to t, and returns its output with the streams filled in: the same value that its methods get.
// The factory is called as in [AddSpout].
func AddBolt[In, Out any, B Bolt[In, Out]](
	t *Topology, name string, in Input[In], factory func(context.Context, Task) (B, error), opts ...Option,
) Out {
	c := t.add(name, false, opts)
	if factory == nil {
		c.refuse(errNilFactory)
	}
	methods := boltMethods[Out](c)
	c.refuse(checkMethods(reflect.TypeFor[B](), methods))
	var out Out
	declareOut(c, &out)

	first := in.subscribe(c)
	for i, further := range c.inputs {
		c.refuse(checkOwner[B, Out]("AlsoInput", further.bolt, further.out))
		c.inputs[i].routes = further.subscribe(c)
		if readsTwice(c.Inputs, c.inputs[i].routes) {
			c.refuse(errors.New("two of its methods read one stream, so a dead letter could not be replayed to the " +
				"right one: read the stream once"))
		}
	}
	for _, timer := range c.timers {
		c.refuse(checkOwner[B, Out]("OnTimer", timer.bolt, timer.out))
	}
	for _, failure := range c.timerFailures {
		c.refuse(checkOwner[B, Out]("OnTimerFailure", failure.bolt, failure.out))
		if !slices.ContainsFunc(c.timers, func(timer timerMethod) bool { return timer.spec == failure.spec }) {
			c.refuse(errors.New("OnTimerFailure names timers that the bolt is not given with OnTimer"))
		}
	}
	c.refuse(c.checkState())

	engine.SetBolt(c.Component, func(ctx context.Context, task *engine.Bolt) (*engine.BoltInstance, error) {
		b, err := factory(ctx, Task{task.Task})
		if err == nil {
			err = checkBuilt(b, methods)
		}
		if err != nil {
			return nil, err
		}
		call := &Context{task}
		instance := bindOptional(b, call, out)
		var bolt Bolt[In, Out] = b
		for range first {
			instance.Handlers = append(instance.Handlers, func(in In) error { return bolt.Execute(call, in, out) })
		}
		for _, further := range c.inputs {
			for range further.routes {
				instance.Handlers = append(instance.Handlers, further.bind(b, call, out))
			}
		}
		for _, timer := range c.timers {
			instance.Timers[timer.spec] = timer.bind(b, call, out)
		}
		for _, failure := range c.timerFailures {
			instance.Abandon[failure.spec] = failure.bind(b, call, out)
		}
		return instance, nil
	})
	return out
}

// checkOwner checks that an option names a method of the bolt that it is given to.
func checkOwner[B, Out any](option string, bolt, out reflect.Type) error {
	if bolt != reflect.TypeFor[B]() || out != reflect.TypeFor[Out]() {
		return fmt.Errorf("%s names a method of %s that emits on %s: it needs one of %s that emits on %s",
			option, bolt, typeName(out), reflect.TypeFor[B](), typeName(reflect.TypeFor[Out]()))
	}
	return nil
}

// readsTwice reports whether one of the last n inputs has the stream of an earlier one.
func readsTwice(inputs []*engine.Input, n int) bool {
	first := max(len(inputs)-n, 0)
	return slices.ContainsFunc(inputs[first:], func(last *engine.Input) bool {
		return slices.ContainsFunc(inputs[:first], func(in *engine.Input) bool { return in.From == last.From })
	})
}

func bindOptional[Out any](bolt any, c *Context, out Out) *engine.BoltInstance {
	instance := &engine.BoltInstance{
		Close: closeOf(bolt), Timers: map[*keyed.Spec]func(time.Time){},
		Abandon: map[*keyed.Spec]func(any, time.Time) error{},
	}
	if b, ok := bolt.(interface{ Tick(*Context, Out) error }); ok {
		instance.Tick = func() error { return b.Tick(c, out) }
	}
	if b, ok := bolt.(interface{ Idle(*Context, Out) error }); ok {
		instance.Idle = func() error { return b.Idle(c, out) }
	}
	if b, ok := bolt.(interface{ Flush(*Context, Out) error }); ok {
		instance.Flush = func() error { return b.Flush(c, out) }
	}
	return instance
}

// furtherInput is an input that AlsoInput gave, with its types hidden.
type furtherInput struct {
	bolt, out reflect.Type
	subscribe func(*component) int
	routes    int
	bind      func(bolt any, c *Context, out any) any
}

// AlsoInput gives a bolt a further input, of any type, and the method that executes it:
//
//	topology.AddBolt(t, "filter", events.Shuffle(), newFilter, topology.AlsoInput(rules.All(), (*filter).SetRule))
//
// For several inputs to one method, see [Merge].
func AlsoInput[B, In, Out any](in Input[In], method func(B, *Context, In, Out) error) Option {
	return Option{func(c *component) error {
		if c.isSpout || method == nil {
			return errors.New("AlsoInput is for bolts, and needs one of the bolt's methods")
		}
		c.inputs = append(c.inputs, furtherInput{
			bolt: reflect.TypeFor[B](), out: reflect.TypeFor[Out](), subscribe: in.subscribe,
			bind: func(bolt any, c *Context, out any) any {
				b, o := bolt.(B), out.(Out)
				return func(in In) error { return method(b, c, in, o) }
			},
		})
		return nil
	}}
}
