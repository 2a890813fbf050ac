package sink

import (
	"context"
	"log/slog"
	"strings"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/reader"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/tablemap"
	"github.com/topo/topo/topology"
)

// HBase is a sink's `hbase`.
type HBase struct {
	tablemap.Config
	sink          *Sink
	zookeeper     []conf.Text
	znode, family conf.Text
	compression   string
	regions       int
}

func readHBaseOutput(sink *Sink, m *conf.Map, systems record.Systems) Output {
	out := &HBase{
		Config:      tablemap.ReadConfig(m, systems),
		sink:        sink,
		zookeeper:   m.Need("zookeeper").Texts(),
		znode:       m.Get("znode").Text("/hbase"),
		family:      m.Get("family").Text("d"),
		compression: m.Get("compression").Choice("none", "none", "gz", "snappy", "lz4", "zstd"),
		regions:     m.Get("regions").Int(4, 1, layout.Buckets),
	}
	m.Close()
	conf.Validate(m, out.settings)
	return out
}

// hbaseSettings is an HBase with its variables expanded.
type hbaseSettings struct {
	hbase.Config
	Tables *tablemap.Map
	family string
}

// settings expands the variables.
func (out *HBase) settings(env *conf.Env) (hbaseSettings, error) {
	tables, err := out.Expand(env, func(name string) string { return name })
	s := hbaseSettings{Tables: tables, family: env.Expand(out.family)}
	s.Config = hbase.Config{
		ZooKeeper:  strings.Join(env.ExpandAll(out.zookeeper), ","),
		Znode:      env.Expand(out.znode),
		FlushAfter: out.Flush,
		Create: &hbase.TableSpec{
			Families:      []string{s.family},
			TTL:           out.TTL,
			Compression:   out.compression,
			NoBloomFilter: true, // rows are found by a prefix of their key
			SplitKeys:     layout.SplitKeys(out.regions),
			Admit:         tables.Admit,
		},
	}
	if err != nil {
		return s, err
	}
	return s, s.Validate()
}

func (out *HBase) place() string {
	s, _ := conf.Resolve(out.settings) // two ZooKeeper quorums count as one cluster, which errs towards keeping rows
	return "hbase " + s.family
}

func (out *HBase) location() (store, naming string) {
	return expandedSet(out.zookeeper) + out.znode.Expanded() + " " + out.family.Expanded(), out.Naming()
}

// openUpkeep opens a client whose new tables have the sink's claims.
func (out *HBase) openUpkeep(s hbaseSettings, deployed string, log *slog.Logger) (u *hbaseUpkeep, err error) {
	u = newHBaseUpkeep(out.newRetention(nil, s, deployed))
	s.Create.Attributes = u.firstAttributes
	u.store.Client, err = hbase.Open(s.Config, log)
	return u, err
}

// Each call costs the server a sync, so a few large calls are cheaper than many small ones. The pending records are
// divided among the batches in flight and the batches that gather behind them.
const (
	hbaseBatch      = 5000 // a server warns of larger calls
	hbaseBatchBytes = 2 << 20
	hbaseWrites     = 4
	// hbasePendingBytes is half of the engine's default, since the engine counts the records and not their rows.
	hbasePendingBytes = 8 << 20
)

// Bolt implements [Output]. The bolt batches whole records, which its writer encodes only when it writes them.
func (out *HBase) Bolt(placement []topology.Option, _ map[string]string) (BoltFactory, []topology.Option) {
	return func(ctx context.Context, task topology.Task) (recordBolt, error) {
		s, err := conf.Resolve(out.settings)
		if err != nil {
			return nil, err
		}
		tables := tablemap.NewSystemCache(s.Tables.PlaceOf)
		batches := bolt.BatchConfig[record.Record]{
			MaxItems:    hbaseBatch,
			MaxBytes:    hbaseBatchBytes,
			MaxWrites:   hbaseWrites,
			FlushAfter:  out.Flush,
			Destination: func(r record.Record) string { return tables.Of(r.System) },
			Size:        func(r record.Record) int { return rowSize(&r) },
		}
		open := func(ctx context.Context, task topology.Task) (*hbaseWriter, error) {
			return out.newWriter(ctx, task, s)
		}
		return bolt.Batch(batches, open)(ctx, task)
	}, append(placement, topology.MaxPendingBytes(hbasePendingBytes))
}

// newWriter connects one task to HBase, and starts its upkeep of the tables.
func (out *HBase) newWriter(ctx context.Context, task topology.Task, s hbaseSettings) (_ *hbaseWriter, err error) {
	w := &hbaseWriter{tables: s.Tables, family: s.family, creations: creations{task: task}}
	s.Create.Admit = w.admit
	if w.upkeep, err = out.openUpkeep(s, deployedAs(task), task.Logger()); err != nil {
		return nil, err
	}
	w.client, w.origins = w.upkeep.store.Client, w.upkeep.owner.attribution
	w.upkeep.start(ctx, task)
	return w, nil
}

// Check implements [Output]. It also reports the tables in which the ttl cannot take effect.
func (out *HBase) Check(ctx context.Context) error {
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

// KeepsOrder implements [Output].
func (*HBase) KeepsOrder() bool { return false }

// Readable implements [Output].
func (*HBase) Readable() bool { return true }

func (out *HBase) destination() []string { return conf.EachText(out.zookeeper, conf.Text.Expanded) }

// Open implements [Output].
func (out *HBase) Open(context.Context) (reader.Reader, error) {
	s, err := conf.Resolve(out.settings)
	if err != nil {
		return nil, err
	}
	client, err := hbase.Open(s.Config, nil)
	if err != nil {
		return nil, err
	}
	return reader.NewTables(HBaseStore{client, s.family}, s.Tables), nil
}
