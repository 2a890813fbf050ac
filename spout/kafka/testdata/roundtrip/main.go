// Roundtrip writes a record to Kafka and prints what the topic holds, both with the settings of a Java properties file.
// The tests build it with -tags dynamic.
//
//	roundtrip BROKERS TOPIC FILE VALUE
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/topo/topo/bolt"
	sink "github.com/topo/topo/bolt/kafka"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

func main() {
	ctx := context.Background()
	brokers, topic, file, value := os.Args[1], os.Args[2], os.Args[3], os.Args[4]
	in := kafka.Config{Brokers: brokers, Topics: []string{topic}, Group: topic, StopAtEnd: true}
	out := sink.Config{Brokers: brokers, Topic: topic}
	var err error
	in.Properties, _, err = kafka.ReadProperties(file)
	check(err)
	out.Properties, _, err = sink.ReadProperties(file)
	check(err)
	check(kafka.Check(ctx, in))

	t := topology.New("write")
	topology.AddBolt(t, "kafka", topology.AddSpout(t, "value", spout.Values(value)).Shuffle(),
		sink.Bolt(out, func(v string) (sink.Record, error) { return sink.Record{Value: []byte(v)}, nil }))
	check(topology.Run(ctx, t))

	t = topology.New("read")
	topology.AddBolt(t, "print", topology.AddSpout(t, "kafka", kafka.Spout(in)).Shuffle(),
		bolt.Sink(func(_ *topology.Context, m kafka.Record) error {
			_, err := fmt.Printf("%s\n", m.Value)
			return err
		}))
	check(topology.Run(ctx, t))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
