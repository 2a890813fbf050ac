// Reader is the program of the chaos suite's topologies on three brokers. Each reads Kafka, and keeps what it has read
// in a form that shows every skip and every repeat:
//
//   - rows has no state. It writes a row of HBase for each record, and a cell in that row for each delivery.
//   - counts counts each record in keyed state. When the file "ask" appears, it writes its counts to "answer".
//   - relay writes each record's value to the same partition of each output topic.
package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/topo/topo/bolt/hbase"
	kafkabolt "github.com/topo/topo/bolt/kafka"
	"github.com/topo/topo/internal/test/chaos/audit"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

var (
	job       = flag.String("job", "", "rows, counts or relay")
	brokers   = flag.String("brokers", "", "Kafka's addresses")
	topics    = flag.String("topics", "", "the topics to read")
	group     = flag.String("group", "", "the consumer group, which also begins each row's key")
	fetcher   = flag.String("fetcher", "", "franz-go or librdkafka")
	zookeeper = flag.String("zookeeper", "", "HBase's address")
	table     = flag.String("table", "", "the table for the rows")
	outputs   = flag.String("outputs", "", "the topics to relay to")
)

var counts = topology.NewState[string, int]("counts")

func main() {
	flag.Parse()
	// A frozen reader must stay in its group however slow the machine is, or its position would fall back to its commit.
	source := kafka.Config{Brokers: *brokers, Topics: strings.Split(*topics, ","), Group: *group,
		Properties: map[string]string{"session.timeout.ms": "290000"}}
	if *fetcher == "librdkafka" {
		source.Properties["socket.nagle.disable"] = "true"
	}
	t := topology.New("reader", topology.CheckpointEvery(500*time.Millisecond))
	records := topology.AddSpout(t, "source", kafka.Spout(source))
	switch *job {
	case "rows":
		topology.AddBolt(t, "store", records.Shuffle(), hbase.Bolt(hbase.Config{ZooKeeper: *zookeeper}, toRow))
	case "counts":
		topology.AddBolt(t, "count", topology.Fields(records, entry), newCounter, topology.Keep(counts),
			topology.TickEvery(100*time.Millisecond))
	case "relay":
		for topic := range strings.SplitSeq(*outputs, ",") {
			topology.AddBolt(t, topic, records.Shuffle(), kafkabolt.Bolt(kafkabolt.Config{Brokers: *brokers, Topic: topic}, relayed))
		}
	default:
		log.Fatalf("there is no job %q", *job)
	}
	topology.Main(t)
}

func entry(r kafka.Record) string {
	return audit.Entry{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Value: string(r.Value)}.String()
}

func toRow(r kafka.Record) (hbase.Row, error) {
	now, err := time.Now().MarshalText()
	cell := hbase.Cell{Family: "d", Qualifier: rand.Text(), Value: now}
	return hbase.Row{Table: *table, Key: []byte(*group + "/" + entry(r)), Cells: []hbase.Cell{cell}}, err
}

func relayed(r kafka.Record) (kafkabolt.Record, error) {
	return kafkabolt.Record{Partition: &r.Partition, Value: []byte(entry(r))}, nil
}

type counter struct{}

func newCounter(context.Context, topology.Task) (counter, error) { return counter{}, nil }

func (counter) Execute(c *topology.Context, r kafka.Record, _ topology.None) error {
	*counts.Update(c, entry(r))++
	return nil
}

func (counter) Tick(c *topology.Context, _ topology.None) error {
	if os.Remove("ask") != nil {
		return nil
	}
	text, err := json.Marshal(maps.Collect(counts.All(c)))
	if err != nil {
		return fmt.Errorf("answer: %w", err)
	}
	return renameio.WriteFile("answer", text, 0o600)
}
