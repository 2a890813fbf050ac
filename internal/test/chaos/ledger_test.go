//go:build services && linux

package chaos

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/internal/test/chaos/audit"
	"github.com/topo/topo/internal/testkit/testserver"
)

// ledger is the workload of testdata/ledger: Kafka to HBase, with every delivery on record.
type ledger struct {
	*feed
	binary string
	store  *hbase.Client
	// records is written by the feed, until that has finished.
	records []audit.Record
}

// openTable makes a table in the shared HBase. Its one row has a key that is before all of a topology's.
func openTable(tb testing.TB, name string) *hbase.Client {
	store, err := hbase.Open(hbase.Config{
		ZooKeeper: testserver.ZooKeeperAddr, Timeout: patience, Create: &hbase.TableSpec{Families: []string{"d"}},
	}, nil)
	check(tb, err)
	tb.Cleanup(func() { _ = store.Close() })
	check(tb, store.Write(tb.Context(), []hbase.Row{{Table: name, Key: []byte("-"), Cells: []hbase.Cell{{Family: "d"}}}}))
	return store
}

// startLedger starts the load for a build of the topology that is in the folder dir.
func startLedger(tb testing.TB, dir string) *ledger {
	topic := testserver.NewTopic(tb, partitions)
	l := &ledger{binary: filepath.Join(dir, "ledger"), store: openTable(tb, topic.Name)}
	l.feed = startFeed(tb, topic, script{
		burst: 2, backlog: 3000, forward: true, // 600 records per second, for 30 s without a commit
		record: func() string {
			n := len(l.records)
			value := fmt.Sprint("record ", n, strings.Repeat(".", n%100))
			l.records = append(l.records, audit.Record{Value: value, Sent: time.Now()})
			return value
		},
		committed: func(n int) { l.records[n].Committed = time.Now() },
	})
	return l
}

func (l *ledger) program() (binary string, args []string) {
	return l.binary, []string{"-brokers", testserver.KafkaAddr, "-zookeeper", testserver.ZooKeeperAddr, "-name", l.topic.Name}
}

func (l *ledger) components() []string { return []string{"source", "split", "store"} }

func (l *ledger) verify(faults []audit.Fault) ([]audit.Effect, error) {
	l.finish()
	history := audit.History{Records: l.records, Parts: 2, Faults: faults}
	for row, err := range l.store.Scan(l.tb.Context(), hbase.ScanSpec{Table: l.topic.Name, Start: []byte("0")}) {
		check(l.tb, err)
		for _, cell := range row.Cells {
			var w audit.Write
			check(l.tb, json.Unmarshal(cell.Value, &w))
			w.Row = string(row.Key)
			history.Writes = append(history.Writes, w)
		}
	}
	l.tb.Logf("%d records were sent, and %d writes are in HBase", len(history.Records), len(history.Writes))
	return history.Check()
}
