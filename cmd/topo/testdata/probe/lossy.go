package main

import (
	"context"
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
