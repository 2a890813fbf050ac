// This topology adds up sales for each item.
//
//	go run .      # in this process
//	go test       # on a fake clock
//	topo submit . # on a cluster, such as that of `topo dev`
package main

import (
	"context"
	"fmt"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

func main() { topology.Main(declare()) }

func declare() *topology.Topology {
	t := topology.New("NAME")
	// The packages below spout have real sources, such as Kafka, files and HTTP.
	lines := topology.AddSpout(t, "lines", spout.Values("tea 2", "cake 1", "tea 3"))
	sales := topology.AddBolt(t, "parse", lines.Shuffle(), bolt.Func(parse), topology.Tasks(2))
	byItem := topology.Fields(sales, func(s Sale) string { return s.Item })
	totals := topology.AddBolt(t, "add", byItem, newAdder, topology.Tasks(2), topology.TickEvery(time.Minute))
	topology.AddBolt(t, "print", totals.Global(), bolt.Sink(show))
	return t
}

// Sale is a number of one item. A stream carries any such type whose fields are exported.
type Sale struct {
	Item  string
	Units int
}

func parse(c *topology.Context, line string, out topology.Stream[Sale]) error {
	var s Sale
	if _, err := fmt.Sscanln(line, &s.Item, &s.Units); err != nil {
		// This makes the line a dead letter at once. After a plain error it would be replayed.
		return topology.Permanent(fmt.Errorf("expected an item and a number: %w", err))
	}
	out.Emit(c, s)
	return nil // acks the line
}

// adder adds up the sales since the last tick, in memory. For sums that outlast a crash, see topology.State.
type adder struct{ units map[string]int }

func newAdder(context.Context, topology.Task) (*adder, error) { return &adder{map[string]int{}}, nil }

func (a *adder) Execute(_ *topology.Context, s Sale, _ topology.Stream[Sale]) error {
	a.units[s.Item] += s.Units
	return nil
}

// Tick emits the sums, and starts anew.
func (a *adder) Tick(c *topology.Context, out topology.Stream[Sale]) error {
	for item, units := range a.units {
		out.Emit(c, Sale{item, units})
	}
	clear(a.units)
	return nil
}

// Flush emits the last sums, when the topology stops.
func (a *adder) Flush(c *topology.Context, out topology.Stream[Sale]) error { return a.Tick(c, out) }

func show(_ *topology.Context, s Sale) error {
	_, err := fmt.Printf("%q %d\n", s.Item, s.Units)
	return err
}
