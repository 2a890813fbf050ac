// Kafkatohbase is Storm's classic log job: a Kafka spout, a bolt that parses JSON, and a bolt that writes batches to
// one HBase table per system. docs/start/storm.md shows it beside the Storm version.
//
//	go run ./examples/kafkatohbase --brokers localhost:9092 --zookeeper localhost:2181
//	topo submit ./examples/kafkatohbase --workers 2 -- --brokers kafka1:9092 --zookeeper zk1:2181
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"regexp"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

func main() {
	source, store := kafka.Config{Topics: make([]string, 1)}, hbase.Config{}
	flag.StringVar(&source.Brokers, "brokers", "localhost:9092", "Kafka's `host:port`, comma-separated")
	flag.StringVar(&source.Topics[0], "topic", "logs", "the topic to read")
	flag.StringVar(&source.Group, "group", "kafkatohbase", "the consumer group")
	flag.BoolVar(&source.StopAtEnd, "once", false, "stop at the topic's present end")
	flag.StringVar(&store.ZooKeeper, "zookeeper", "localhost:2181", "HBase's ZooKeeper quorum")
	flag.Parse()
	topology.Main(build(source, store))
}

func build(source kafka.Config, store hbase.Config) *topology.Topology {
	store.Create = &hbase.TableSpec{Families: []string{"d"}, Admit: limitTables}

	t := topology.New("kafkatohbase")
	records := topology.AddSpout(t, "kafka", kafka.Spout(source), topology.Tasks(2))
	events := topology.AddBolt(t, "parse", records.Shuffle(), bolt.Func(parse), topology.Tasks(4))
	bySystem := topology.Fields(events, func(e Event) string { return e.System })
	topology.AddBolt(t, "hbase", bySystem, hbase.Bolt(store, toRow), topology.Tasks(2), topology.TickEvery(time.Second))
	return t
}

// Event is the tuple between the two bolts.
type Event struct {
	System  string `json:"system"`
	Level   string `json:"level"`
	Message string `json:"message"`
	ID      string `json:"-"` // the record's place in Kafka, so a replay overwrites its own row
}

var systemName = regexp.MustCompile(`^[\w.-]{1,64}$`)

func parse(c *topology.Context, r kafka.Record, out topology.Stream[Event]) error {
	e := Event{ID: fmt.Sprintf("%s-%d-%019d", r.Topic, r.Partition, r.Offset)}
	if err := json.Unmarshal(r.Value, &e); err != nil {
		return topology.Permanent(err) // a dead letter at once: no retry would help
	}
	if !systemName.MatchString(e.System) {
		return topology.Permanent(fmt.Errorf("the system %q cannot name a table", e.System))
	}
	out.Emit(c, e) // anchored to r
	return nil     // acks r
}

// toRow says where an event goes. The HBase bolt batches the rows of each table, and acks them once they are stored.
func toRow(e Event) (hbase.Row, error) {
	return hbase.Row{Table: "log_" + e.System, Key: []byte(e.ID), Cells: []hbase.Cell{
		{Family: "d", Qualifier: "level", Value: []byte(e.Level)},
		{Family: "d", Qualifier: "message", Value: []byte(e.Message)},
	}}, nil
}

// limitTables keeps a producer that invents system names from filling HBase with tables.
func limitTables(table string, existing []string) error {
	if len(existing) >= 1000 {
		return fmt.Errorf("HBase has %d tables already, so %s is not created", len(existing), table)
	}
	return nil
}
