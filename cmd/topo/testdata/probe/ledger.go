package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/google/renameio/v2"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/internal/base/fence"
	"github.com/topo/topo/topology"
)

// ledger counts for ever, from the file "position" in dir, and appends each number to "ledger". No worker starts while
// there is a file "refuse", and the spout takes away a file "displace" and ends as if another had its place.
func ledger(t *topology.Topology, dir string) {
	if _, err := os.Stat(filepath.Join(dir, "refuse")); err == nil {
		log.Fatal("not in the mood")
	}
	numbers := topology.AddSpout(t, "numbers", counterIn(dir))
	topology.AddBolt(t, "sink", numbers.Shuffle(), bolt.Sink(func(_ *topology.Context, n int) error {
		f, err := os.OpenFile(filepath.Join(dir, "ledger"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(f, n)
		return errors.Join(err, f.Close())
	}), topology.Tasks(2), topology.Needs(1, 1<<20))
}

// counter keeps its position as a Kafka consumer does: at the first number that has not been acked.
type counter struct {
	dir  string
	next int

	mu       sync.Mutex
	position int
	acked    map[int]bool
}

func counterIn(dir string) func(context.Context, topology.Task) (topology.Spout[int, int], error) {
	return func(context.Context, topology.Task) (topology.Spout[int, int], error) {
		data, _ := os.ReadFile(filepath.Join(dir, "position"))
		position, _ := strconv.Atoi(string(data))
		return &counter{dir: dir, next: position, position: position, acked: map[int]bool{}}, nil
	}
}

func (c *counter) Next(ctx context.Context) (n, id int, err error) {
	select {
	case <-time.After(20 * time.Millisecond):
	case <-ctx.Done():
		return 0, 0, ctx.Err()
	}
	if os.Remove(filepath.Join(c.dir, "displace")) == nil {
		return 0, 0, topology.Permanent(fence.ErrDisplaced)
	}
	c.next++
	return c.next - 1, c.next - 1, nil
}

func (c *counter) Ack(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.acked[n] = true; c.acked[c.position]; c.position++ {
		delete(c.acked, c.position)
	}
	if err := renameio.WriteFile(filepath.Join(c.dir, "position"), []byte(strconv.Itoa(c.position)), 0o600); err != nil {
		log.Fatal(err)
	}
}
