package topov1_test

import (
	"context"
	"fmt"
	"log"

	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

func Example() {
	t := topology.New("three")
	topology.AddSpout(t, "numbers", spout.Values(1, 2, 3))
	if err := topology.Run(context.Background(), t); err != nil {
		log.Fatal(err)
	}
	for _, task := range t.Status() {
		if task.GetComponent() == "numbers" {
			fmt.Println(task.GetAcked(), "acked")
		}
	}
	// Output: 3 acked
}
