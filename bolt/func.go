// Package bolt makes bolts from functions, and provides [Batch], the batching core under every sink. The packages
// below it write to other systems.
package bolt

import (
	"context"

	"github.com/topo/topo/topology"
)

// Func is a bolt with no state of its own. Every task calls execute, so several calls may run at once.
func Func[In, Out any](execute func(c *topology.Context, in In, out Out) error) topology.BoltFactory[In, Out] {
	return func(context.Context, topology.Task) (topology.Bolt[In, Out], error) {
		return funcBolt[In, Out](execute), nil
	}
}

// Sink is [Func] for a bolt that emits nothing.
func Sink[In any](execute func(c *topology.Context, in In) error) topology.BoltFactory[In, topology.None] {
	return func(context.Context, topology.Task) (topology.Bolt[In, topology.None], error) {
		return sinkBolt[In](execute), nil
	}
}

type funcBolt[In, Out any] func(*topology.Context, In, Out) error

func (f funcBolt[In, Out]) Execute(c *topology.Context, in In, out Out) error { return f(c, in, out) }

type sinkBolt[In any] func(*topology.Context, In) error

func (f sinkBolt[In]) Execute(c *topology.Context, in In, _ topology.None) error { return f(c, in) }
