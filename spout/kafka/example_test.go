package kafka_test

import (
	"fmt"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

// Three tasks share the partitions of one topic. A record's offset is committed after it has been printed.
func ExampleSpout() {
	t := topology.New("orders")
	orders := topology.AddSpout(t, "kafka", kafka.Spout(kafka.Config{
		Brokers: "localhost:9092",
		Topics:  []string{"orders"},
		Group:   "order-printer",
	}), topology.Tasks(3))
	topology.AddBolt(t, "print", orders.Shuffle(), bolt.Sink(func(_ *topology.Context, m kafka.Record) error {
		_, err := fmt.Printf("%s[%d]@%d: %q\n", m.Topic, m.Partition, m.Offset, m.Value)
		return err
	}))
	topology.Main(t)
}

func ExampleConfig_Validate() {
	fmt.Println(kafka.Config{Brokers: "localhost:9092", Pattern: `log\..*`}.Validate())
	// Output: kafka: no group: name the consumer group that keeps the offsets
}
