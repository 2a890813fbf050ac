package manual_test

// The fragment in which kafka is the spout's package, and not the bolt's.

import (
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

func Example_readingKafka() {
	orders := topology.AddSpout(t, "orders", kafka.Spout(kafka.Config{
		Brokers: "localhost:9092",
		Topics:  []string{"orders"},
		Group:   "billing",
	}), topology.Tasks(3))
	_ = orders
}
