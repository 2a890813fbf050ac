// Package spout provides small general spouts. The packages below it read from other systems.
//
// The sources of these spouts store no position. Their values are replayed while the worker lives, but not after it
// ends. What [Chan] and [Func] leave unacked is reported as lost data, and [Values] starts again. Only [Values] can
// feed a topology with state.
package spout

import (
	"context"
	"io"

	"github.com/topo/topo/topology"
)

// Chan emits what is sent on c, and ends when c is closed. It feeds a topology that runs inside another program.
func Chan[T any](c <-chan T) topology.SpoutFactory[T, struct{}] {
	return Func(func(ctx context.Context) (v T, err error) {
		select {
		case v, open := <-c:
			if !open {
				return v, io.EOF
			}
			return v, nil
		case <-ctx.Done():
			return v, ctx.Err()
		}
	})
}

// Func emits the values that next returns. next has the contract of the Next method of [topology.Spout], and every task
// calls it.
func Func[T any](next func(context.Context) (T, error)) topology.SpoutFactory[T, struct{}] {
	return func(context.Context, topology.Task) (topology.Spout[T, struct{}], error) {
		return funcSpout[T](next), nil
	}
}

type funcSpout[T any] func(context.Context) (T, error)

func (f funcSpout[T]) Next(ctx context.Context) (T, struct{}, error) {
	v, err := f(ctx)
	return v, struct{}{}, err
}

func (funcSpout[T]) Ack(struct{}) {}

func (funcSpout[T]) Replayable() bool { return false }
