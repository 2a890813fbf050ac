package kafka_test

import (
	"encoding/json"

	"github.com/topo/topo/bolt/kafka"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

func ExampleBolt() {
	type Order struct {
		Customer string
		Cents    int
	}
	t := topology.New("orders")
	orders := topology.AddSpout(t, "orders", spout.Values(Order{"c1", 250}, Order{"c2", 990}))

	cfg := kafka.Config{
		Brokers:    "localhost:9092",
		Topic:      "orders",
		Properties: map[string]string{"compression.type": "lz4"},
	}
	// One task gets all of a customer's orders, so they keep their order.
	byCustomer := topology.Fields(orders, func(o Order) string { return o.Customer })
	topology.AddBolt(t, "publish", byCustomer, kafka.Bolt(cfg, func(o Order) (kafka.Record, error) {
		value, err := json.Marshal(o)
		return kafka.Record{Key: []byte(o.Customer), Value: value}, topology.Permanent(err)
	}), topology.Tasks(2))

	topology.Main(t)
}
