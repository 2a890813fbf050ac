package sink

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/topology"
)

// newHBaseWriter returns a writer whose client is closed, so that it reaches nothing.
func newHBaseWriter(t *testing.T) *hbaseWriter {
	cfg := mustFile(t, "sources: [{name: in, files: {paths: x}}]\n"+
		"sinks: [{name: out, hbase: {zookeeper: '127.0.0.1:1', tables: {a: shared, b: shared}, systems: [c]}}]")
	s, err := conf.Resolve(cfg.Sinks[0].Output.(*HBase).settings)
	client, openErr := hbase.Open(s.Config, nil)
	if err != nil || openErr != nil {
		t.Fatal(err, openErr)
	}
	client.Close()
	upkeep := newHBaseUpkeep(cfg.Sinks[0].Output.(*HBase).newRetention(client, s, ""))
	return &hbaseWriter{client: client, tables: s.Tables, family: s.family, upkeep: upkeep, origins: upkeep.owner.attribution}
}

func TestABatchHasTheSameRowsAsItsRecordsOneByOne(t *testing.T) {
	w, b := newHBaseWriter(t), new(hbaseRows)
	for _, systems := range [][]string{{"a", "b"}, {"unlisted", "", "\xff", record.OtherSystem}, {"c"}} {
		var (
			records []record.Record
			want    []hbase.Row
		)
		for i := range 60 {
			r := record.Record{
				ID: fmt.Sprint(i), System: systems[i%len(systems)], Key: strings.Repeat("|\xff", i%3*50),
				Time: time.Unix(int64(i), 0), Raw: []byte("raw"[:i%4]), OmitRaw: i%5 == 0,
				Message: strings.Repeat("\x00", i*20), // six times as long in JSON, so that the buffer must grow
			}
			alone, err := w.tables.NewRowMaker().Row(new(r))
			if err != nil {
				t.Fatal(err)
			}
			row := hbase.Row{Table: alone.Table, Key: alone.Key}
			row.Cells = append(row.Cells, hbase.Cell{Family: "d", Qualifier: "json", Value: alone.JSON})
			row.Cells = append(row.Cells, hbase.Cell{Family: "d", Qualifier: "raw", Value: alone.Raw, Delete: len(alone.Raw) == 0})
			records, want = append(records, r), append(want, row)
		}
		if refused := w.encode(b, records); refused != nil {
			t.Fatal(refused)
		}
		if diff := cmp.Diff(want, b.rows); diff != "" {
			t.Errorf("%q: %.2000s", systems, diff)
		}
	}
}

func TestEachRecordOfABatchGetsItsOwnError(t *testing.T) {
	huge := record.Record{ID: "1", Raw: make([]byte, 10<<20)}
	err := newHBaseWriter(t).Write(t.Context(), []record.Record{{}, huge, {ID: "2", Time: time.Unix(1<<40, 0)}, {}, huge})
	results, _ := errors.AsType[bolt.ItemErrors](err)
	for i, want := range []string{"no ID", "too large", "years 1 and 9999", "no ID", "too large"} {
		if len(results) != 5 || !topology.IsPermanent(results[i]) || !strings.Contains(results[i].Error(), want) {
			t.Fatalf("got %q, want %q at %d", []error(results), want, i)
		}
	}
}
