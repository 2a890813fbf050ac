package topology

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/topo/topo/internal/base/opaque"
	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/internal/dataplane/keyed"
)

// Bolt processes inputs of type In. Out is the type that it emits on: a [Stream], [None], or a struct whose fields are
// streams.
//
// All of a bolt's methods run on one goroutine, so its fields need no locks. A bolt may also implement [Ticker],
// [Idler], [Flusher] and [Closer]. After a panic in any method, the held inputs fail and the bolt is rebuilt by its
// factory.
//
// In a topology with [State], a call that fails has its writes to the state undone and its emits withdrawn, and its
// input is executed again. Nothing undoes a change to the bolt's own fields, so change those last.
type Bolt[In, Out any] interface {
	// Execute processes one input. Its result is the input's outcome, unless it calls [Context.Hold].
	Execute(c *Context, in In, out Out) error
}

// BoltFactory builds the bolt of one task. It is a convenient result type for a package that provides a bolt. [AddBolt]
// also takes a function that returns a concrete type, and can then check the optional methods before the topology runs.
type BoltFactory[In, Out any] = func(context.Context, Task) (Bolt[In, Out], error)

// None is the Out of a bolt that emits nothing.
type None = struct{}

// AddBolt adds a bolt to t, and returns the bolt's Out with its streams filled in. The bolt's methods receive the same
// value. The factory is called as described at [AddSpout].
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

	in.subscribe(c)
	for _, m := range c.methods {
		if m.bolt != reflect.TypeFor[B]() || m.out != reflect.TypeFor[Out]() {
			c.refuse(fmt.Errorf("%s names a method of %s that emits on %s: it needs one of %s that emits on %s",
				m.option, m.bolt, typeName(m.out), reflect.TypeFor[B](), typeName(reflect.TypeFor[Out]())))
		}
		if m.declare != nil {
			c.refuse(m.declare(c))
		}
	}
	c.refuse(c.checkState())

	engine.SetBolt(c.Component, func(ctx context.Context, task *engine.Bolt) (*engine.BoltInstance, error) {
		b, err := factory(ctx, Task{opaque.Wrap(task.Task)})
		if err == nil {
			err = checkBuilt(b, methods)
		}
		if err != nil {
			return nil, err
		}
		call := &Context{task}
		instance := bindOptional(b, call, out)
		var bolt Bolt[In, Out] = b
		for range in.routes {
			instance.Handlers = append(instance.Handlers, func(in In) error { return bolt.Execute(call, in, out) })
		}
		for _, m := range c.methods {
			m.bind(instance, b, call, out)
		}
		return instance, nil
	})
	return out
}

// bindOptional returns an instance with the optional methods that the bolt has, and no input handlers yet.
func bindOptional[Out any](bolt any, c *Context, out Out) *engine.BoltInstance {
	instance := &engine.BoltInstance{
		Close: closeOf(bolt), Timers: map[*keyed.Spec]func(time.Time){},
		Abandon: map[*keyed.Spec]func(any, time.Time) error{},
	}
	if b, ok := bolt.(Ticker[Out]); ok {
		instance.Tick = func() error { return b.Tick(c, out) }
	}
	if b, ok := bolt.(Idler[Out]); ok {
		instance.Idle = func() error { return b.Idle(c, out) }
	}
	if b, ok := bolt.(Flusher[Out]); ok {
		instance.Flush = func() error { return b.Flush(c, out) }
	}
	return instance
}

// namedMethod is a method of a bolt that an option names, with its types erased. An [Option] is not generic, so AddBolt
// checks at run time that the method belongs to its bolt.
type namedMethod struct {
	option    string
	bolt, out reflect.Type
	// declare, if set, runs after the bolt has all its options and its first input.
	declare func(*component) error
	// bind adds the method of a newly built bolt to the engine's instance.
	bind func(instance *engine.BoltInstance, bolt any, c *Context, out any)
}

// addMethod records that an option names a method of the bolt type B.
func addMethod[B, Out any](c *component, option string, declare func(*component) error,
	bind func(*engine.BoltInstance, B, *Context, Out),
) {
	c.methods = append(c.methods, namedMethod{option, reflect.TypeFor[B](), reflect.TypeFor[Out](), declare,
		func(instance *engine.BoltInstance, bolt any, c *Context, out any) {
			bind(instance, bolt.(B), c, out.(Out))
		}})
}

// AlsoInput gives a bolt an additional input, of any type, and names the method that executes it:
//
//	topology.AddBolt(t, "filter", events.Shuffle(), newFilter, topology.AlsoInput(rules.All(), (*filter).SetRule))
//
// For several inputs to one method, see [Merge].
func AlsoInput[B, In, Out any](in Input[In], method func(B, *Context, In, Out) error) Option {
	return Option{apply: func(c *component) error {
		if c.isSpout || method == nil {
			return errors.New("AlsoInput is for bolts, and needs one of the bolt's methods")
		}
		addMethod(c, "AlsoInput", in.subscribeAlso, func(instance *engine.BoltInstance, b B, c *Context, out Out) {
			for range in.routes {
				instance.Handlers = append(instance.Handlers, func(v In) error { return method(b, c, v, out) })
			}
		})
		return nil
	}}
}

// subscribeAlso subscribes c to an input of [AlsoInput], which must share no stream with c's earlier inputs.
func (in Input[T]) subscribeAlso(c *component) error {
	earlier := c.Inputs
	in.subscribe(c)
	for _, added := range c.Inputs[len(earlier):] {
		if slices.ContainsFunc(earlier, func(other *engine.Input) bool { return other.From == added.From }) {
			return errors.New("two of its methods read one stream, so a dead letter could not be replayed to the " +
				"right one: read the stream once")
		}
	}
	return nil
}
