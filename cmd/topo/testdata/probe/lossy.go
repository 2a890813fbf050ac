package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

// lossy counts five records as lost each time that the file "lose" appears in the folder, and then removes that.
func lossy(t *topology.Topology, dir string) {
	ones := topology.AddSpout(t, "numbers", func(ctx context.Context, task topology.Task) (topology.Spout[int, struct{}], error) {
		lost := task.Counter("lost_records")
		return spout.Func(func(ctx context.Context) (int, error) {
			time.Sleep(20 * time.Millisecond)
			if os.Remove(filepath.Join(dir, "lose")) == nil {
				lost.Add(5)
			}
			return 1, ctx.Err()
		})(ctx, task)
	})
	topology.AddBolt(t, "sink", ones.Shuffle(), bolt.Sink(func(*topology.Context, int) error { return nil }))
}

// outage has each of its processes read seven values that cannot be replayed, for a sink that never takes one.
func outage() *topology.Topology {
	t := topology.New("probe", topology.DrainTimeout(300*time.Millisecond))
	values := make(chan int, 7)
	for i := range cap(values) {
		values <- i
	}
	topology.AddBolt(t, "sink", topology.AddSpout(t, "numbers", spout.Chan(values)).Shuffle(),
		bolt.Sink(func(*topology.Context, int) error { return topology.Unavailable(errors.New("the store is down")) }))
	return t
}
