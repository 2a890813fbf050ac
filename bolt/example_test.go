package bolt_test

import (
	"context"
	"fmt"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

// printer is a whole connector.
type printer struct{}

func (printer) Write(_ context.Context, lines []string) error {
	for _, line := range lines {
		if _, err := fmt.Println(line); err != nil {
			return topology.Unavailable(err)
		}
	}
	return nil
}

func ExampleBatch() {
	t := topology.New("print")
	lines := topology.AddSpout(t, "lines", spout.Values("one", "two"))
	topology.AddBolt(t, "print", lines.Shuffle(), bolt.Batch(bolt.BatchConfig[string]{MaxItems: 100},
		func(context.Context, topology.Task) (printer, error) { return printer{}, nil }))
	if err := topology.Run(context.Background(), t); err != nil {
		fmt.Println(err)
	}
	// Output:
	// one
	// two
}
