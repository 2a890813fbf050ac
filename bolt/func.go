// Package bolt makes bolts from functions, and sinks from code that writes batches.
//
// [Func] and [Sink] call a function for each input. [Batch] and [BatchOf] gather inputs for a [Writer], retry its
// failures, and ack each input once it is stored:
//
//	open := func(ctx context.Context, _ topology.Task) (*orderWriter, error) { return connect(ctx) }
//	topology.AddBolt(t, "store", orders.Shuffle(), bolt.Batch(bolt.BatchConfig[Order]{MaxItems: 500}, open))
//
// The packages below this one have sinks for other systems, which are built on Batch. To check a sink of your own, use
// [github.com/topo/topo/bolt/sinktest].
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
