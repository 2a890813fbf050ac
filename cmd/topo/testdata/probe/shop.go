package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

// markup would run in a page, or steer a terminal, that took it for anything but text.
const markup = `<script>window.ran=1</script><img src=x onerror="window.ran=1">` + "\x1b[2J\u202e"

type order struct {
	ID          int64 // too large for a float
	Note, Login string
}

type sorted struct{ Even, Odd topology.Stream[order] }

// shop never ends. Its tuples, errors and logs hold markup, and the variable PASSWORD. Its tenth order is a dead letter.
func shop(t *topology.Topology) {
	const first = 1 << 60
	next := int64(first)
	orders := topology.AddSpout(t, "orders", spout.Func(func(ctx context.Context) (order, error) {
		select {
		case <-time.After(20 * time.Millisecond):
			next++
			return order{next, markup, os.Getenv("PASSWORD")}, nil
		case <-ctx.Done():
			return order{}, ctx.Err()
		}
	}))
	out := topology.AddBolt(t, "sort", orders.Shuffle(), bolt.Func(func(c *topology.Context, o order, out sorted) error {
		c.Task().Logger().Debug("sorting", "id", o.ID)
		switch {
		case o.ID == first+10:
			fmt.Println("refusing", o.Note, o.Login)
			c.Task().Counter("refusals").Add(1)
			return topology.Permanent(fmt.Errorf("cannot take %s", o.Note))
		case o.ID%2 == 0:
			out.Even.Emit(c, o)
		default:
			out.Odd.Emit(c, o)
		}
		return nil
	}), topology.Tasks(2))
	store := bolt.Sink(func(c *topology.Context, o order) error {
		c.Task().Logger().Debug("storing", "id", o.ID)
		return nil
	})
	topology.AddBolt(t, "left", out.Even.Shuffle(), store)
	topology.AddBolt(t, "right", out.Odd.Global(), store)
}
