package logs

import (
	"context"
	"iter"
	"strings"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/topology"
)

// hbaseOutput is a sink's `hbase`.
type hbaseOutput struct {
	tableSettings
	zookeeper     []conf.Text
	znode, family conf.Text
	compression   string
	regions       int
}

func readHBaseOutput(m *conf.Map, systems systemList) output {
	out := &hbaseOutput{
		tableSettings: readTableSettings(m, systems),
		zookeeper:     m.Need("zookeeper").Texts(),
		znode:         m.Get("znode").Text("/hbase"),
		family:        m.Get("family").Text("d"),
		compression:   m.Get("compression").Choice("none", "none", "gz", "snappy", "lz4", "zstd"),
		regions:       m.Get("regions").Int(4, 1, layout.Buckets),
	}
	m.Close()
	conf.Validate(m, out.settings)
	return out
}

// hbaseSettings is an hbaseOutput with its variables expanded.
type hbaseSettings struct {
	hbase.Config
	tables *tables
	family string
}

func (out *hbaseOutput) settings(env *conf.Env) (hbaseSettings, error) {
	tables, err := out.tables(env, func(name string) string { return name })
	s := hbaseSettings{tables: tables, family: env.Expand(out.family)}
	s.Config = hbase.Config{
		ZooKeeper:  strings.Join(env.ExpandAll(out.zookeeper), ","),
		Znode:      env.Expand(out.znode),
		FlushAfter: out.flush,
		Create: &hbase.TableSpec{
			Families:      []string{s.family},
			TTL:           out.ttl,
			Compression:   out.compression,
			NoBloomFilter: true, // rows are found by a prefix of their key
			SplitKeys:     layout.SplitKeys(out.regions),
			Admit:         tables.admit,
		},
	}
	if err != nil {
		return s, err
	}
	return s, s.Validate()
}

// Each call costs the server a sync, so a few large ones are cheaper than many small ones. What is pending is divided
// among the batches in flight and those that gather behind them.
const (
	hbaseBatch      = 5000 // a server warns of larger calls
	hbaseBatchBytes = 2 << 20
	hbaseWrites     = 4
	// hbasePendingBytes is half of the engine's default, since the engine counts the records and not their rows.
	hbasePendingBytes = 8 << 20
)

func (out *hbaseOutput) addBolt(t *topology.Topology, sink *Sink, in topology.Input[Record]) {
	topology.AddBolt(t, sink.name, in, out.newBolt, append(sink.placement(), topology.MaxPendingBytes(hbasePendingBytes))...)
}

func (out *hbaseOutput) newBolt(ctx context.Context, task topology.Task) (topology.Bolt[Record, topology.None], error) {
	s, err := conf.Resolve(out.settings)
	if err != nil {
		return nil, err
	}
	tables := newSystemCache(s.tables.placeOf)
	batches := bolt.BatchConfig[Record]{
		MaxItems:    hbaseBatch,
		MaxBytes:    hbaseBatchBytes,
		MaxWrites:   hbaseWrites,
		FlushAfter:  out.flush,
		Destination: func(r Record) string { return tables.of(r.System) },
		Size:        func(r Record) int { return r.rowSize() },
	}
	return bolt.Batch(batches, func(_ context.Context, task topology.Task) (*hbaseWriter, error) {
		client, err := hbase.Open(s.Config, task.Logger())
		return &hbaseWriter{client: client, tables: s.tables, family: s.family}, err
	})(ctx, task)
}

func (out *hbaseOutput) check(ctx context.Context) error {
	s, err := conf.Resolve(out.settings)
	if err != nil {
		return err
	}
	return hbase.Check(ctx, s.Config)
}

func (out *hbaseOutput) open(context.Context) (archive, error) {
	s, err := conf.Resolve(out.settings)
	if err != nil {
		return nil, err
	}
	client, err := hbase.Open(s.Config, nil)
	if err != nil {
		return nil, err
	}
	return newTableArchive(hbaseStore{client, s.family}, s.tables), nil
}

// hbaseStore reads HBase's cells as rows of the layout.
type hbaseStore struct {
	*hbase.Client
	family string
}

func (s hbaseStore) Scan(ctx context.Context, spec layout.Scan) iter.Seq2[layout.Row, error] {
	return func(yield func(layout.Row, error) bool) {
		for found, err := range s.Client.Scan(ctx, hbase.ScanSpec{Table: spec.Table, Start: spec.Start, Stop: spec.Stop, MinStamp: spec.MinStamp, KeysOnly: spec.KeysOnly}) {
			row := layout.Row{Table: spec.Table, Key: found.Key, Time: found.Time}
			for _, cell := range found.Cells {
				switch {
				case cell.Family != s.family:
				case cell.Qualifier == layout.JSONCell:
					row.JSON = cell.Value
				case cell.Qualifier == layout.RawCell:
					row.Raw = cell.Value
				}
			}
			if !yield(row, err) {
				return
			}
		}
	}
}
