// This topology adds up sales for each item.
//
//	go run .      # in this process
//	go test       # on a fake clock
//	topo submit . # on a cluster, such as that of `topo dev`
//
// Its totals and its place in the input are saved together in ./topo-data, so each sale counts once, through crashes
// and from one run to the next. Add lines at the end of the input, or remove that folder to start over.
package main

import (
	"context"
	"fmt"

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
	totals := topology.AddBolt(t, "add", byItem, newAdder, topology.Tasks(2), topology.Keep(units))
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
		// This makes the line a dead letter at once. After a plain error it would be tried again.
		return topology.Permanent(fmt.Errorf("expected an item and a number: %w", err))
	}
	out.Emit(c, s)
	return nil // acks the line
}

// units names the state that has each item's total. Unlike a bolt's own fields, state outlasts a crash.
var units = topology.NewState[string, int]("units")

type adder struct{}

func newAdder(context.Context, topology.Task) (adder, error) { return adder{}, nil }

func (adder) Execute(c *topology.Context, s Sale, _ topology.Stream[Sale]) error {
	*units.Update(c, s.Item) += s.Units
	return nil
}

// Flush emits the totals: before each checkpoint that follows a sale, and when the topology stops.
func (adder) Flush(c *topology.Context, out topology.Stream[Sale]) error {
	for item, total := range units.All(c) {
		out.Emit(c, Sale{item, total})
	}
	return nil
}

func show(_ *topology.Context, s Sale) error {
	_, err := fmt.Printf("%q %d\n", s.Item, s.Units)
	return err
}
