package main

import (
	"context"
	"math/rand/v2"
	"sync/atomic"

	"github.com/topo/topo/topology"
)

// localSinks has a bit for each of the sink's tasks that runs in this worker.
var localSinks atomic.Uint64

func newRemoteSink(ctx context.Context, task topology.Task) (*discard, error) {
	localSinks.Or(1 << task.Index())
	return newSink[discard](ctx, task)
}

// crossing sends every tuple to another worker, so that more tasks do not spare the workload hop its crossing.
func crossing(values topology.Stream[string]) topology.Input[string] {
	if *parallelism == 1 {
		return values.Shuffle()
	}
	return values.Custom(func(_ string, tasks int, to []int) []int {
		task := rand.IntN(tasks)
		if localSinks.Load()>>task&1 == 1 {
			task = (task + 1) % tasks
		}
		return append(to, task)
	})
}
