package spout_test

import (
	"context"
	"fmt"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

func show(_ *topology.Context, s string) error {
	_, err := fmt.Println(s)
	return err
}

// However many tasks there are, each value is emitted once.
func ExampleValues() {
	t := topology.New("letters")
	letters := topology.AddSpout(t, "letters", spout.Values("a", "b", "c"), topology.Tasks(2))
	topology.AddBolt(t, "show", letters.Global(), bolt.Sink(show))
	if err := topology.Run(context.Background(), t); err != nil {
		fmt.Println(err)
	}
	// Unordered output:
	// a
	// b
	// c
}

func ExampleChan() {
	events := make(chan string)
	go func() {
		defer close(events)
		events <- "login"
		events <- "logout"
	}()

	t := topology.New("events")
	topology.AddBolt(t, "show", topology.AddSpout(t, "events", spout.Chan(events)).Global(), bolt.Sink(show))
	if err := topology.Run(context.Background(), t); err != nil {
		fmt.Println(err)
	}
	// Output:
	// login
	// logout
}
