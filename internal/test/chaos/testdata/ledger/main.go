// Ledger is the topology of the chaos suite's first workload. It turns each Kafka record into two rows of HBase, by way
// of a shuffle and a fields grouping, so that every tree branches and crosses workers.
//
// A row's key comes from the record's place in Kafka, as a real sink's would. But each delivery adds a cell of its own
// to the row, so the table is also a full history of the deliveries, which no SIGKILL can lose.
package main

import (
	"crypto/rand"
	"encoding/json"
	"flag"
	"fmt"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/internal/test/chaos/audit"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

var (
	brokers   = flag.String("brokers", "", "Kafka's address")
	zookeeper = flag.String("zookeeper", "", "HBase's address")
	name      = flag.String("name", "", "the name of the topic, the group and the table")
)

type posting struct {
	Row, Value string
	Part       int
}

func main() {
	flag.Parse()
	t := topology.New("ledger")
	source := kafka.Config{Brokers: *brokers, Topics: []string{*name}, Group: *name}
	records := topology.AddSpout(t, "source", kafka.Spout(source), topology.Tasks(3))
	postings := topology.AddBolt(t, "split", records.Shuffle(), bolt.Func(split), topology.Tasks(3))
	byRow := topology.Fields(postings, func(p posting) string { return p.Row })
	topology.AddBolt(t, "store", byRow, hbase.Bolt(hbase.Config{ZooKeeper: *zookeeper}, toRow), topology.Tasks(3))
	topology.Main(t)
}

func split(c *topology.Context, m kafka.Record, out topology.Stream[posting]) error {
	for part := range 2 {
		out.Emit(c, posting{fmt.Sprintf("%d/%d/%d", m.Partition, m.Offset, part), string(m.Value), part})
	}
	return nil
}

func toRow(p posting) (hbase.Row, error) {
	write, err := json.Marshal(audit.Write{Value: p.Value, Part: p.Part, At: time.Now()})
	cell := hbase.Cell{Family: "d", Qualifier: rand.Text(), Value: write}
	return hbase.Row{Table: *name, Key: []byte(p.Row), Cells: []hbase.Cell{cell}}, err
}
