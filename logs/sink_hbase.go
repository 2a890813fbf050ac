package logs

import (
	"context"
	"log/slog"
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

func (out *hbaseOutput) place() string {
	s, _ := conf.Resolve(out.settings) // two quorums are taken for one cluster, which errs towards keeping rows
	return "hbase " + s.family
}

func (out *hbaseOutput) location() (store, naming string) {
	return expandedSet(out.zookeeper) + expanded(out.znode) + " " + expanded(out.family), out.naming()
}

// openUpkeep opens a client whose new tables have the sink's claims.
func (out *hbaseOutput) openUpkeep(s hbaseSettings, deployed string, log *slog.Logger) (u *hbaseUpkeep, err error) {
	u = newHBaseUpkeep(out.newRetention(nil, s, deployed))
	s.Create.Attributes = u.firstAttributes
	u.store.Client, err = hbase.Open(s.Config, log)
	return u, err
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
	return bolt.Batch(batches, func(ctx context.Context, task topology.Task) (*hbaseWriter, error) {
		w := &hbaseWriter{tables: s.tables, family: s.family, creations: creations{task: task}}
		s.Create.Admit = w.admit
		if w.upkeep, err = out.openUpkeep(s, deployedAs(task), task.Logger()); err != nil {
			return nil, err
		}
		w.client, w.origins = w.upkeep.store.Client, w.upkeep.owner.attribution
		w.upkeep.start(ctx, task)
		return w, nil
	})(ctx, task)
}

func (out *hbaseOutput) check(ctx context.Context) error {
	s, err := conf.Resolve(out.settings)
	if err != nil {
		return err
	}
	if err := hbase.Check(ctx, s.Config); err != nil {
		return err
	}
	client, err := hbase.Open(s.Config, nil)
	if err != nil {
		return err
	}
	defer client.Close()
	return out.newRetention(client, s, "").check(ctx)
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
