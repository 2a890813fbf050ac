package logs

import (
	"context"
	"slices"
	"time"

	"github.com/topo/topo/bolt"
	kafkabolt "github.com/topo/topo/bolt/kafka"
	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/kafkaio"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/search"
	"github.com/topo/topo/logs/internal/sink"
	"github.com/topo/topo/logs/internal/tablemap"
	"github.com/topo/topo/topology"
)

// Sink is one entry of the configuration's `sinks`: a store that records are written to and read back from.
type Sink struct {
	spec *sink.Sink
	from []*Source
	placement
}

// Name returns the sink's name, which is also that of its bolt.
func (s *Sink) Name() string { return s.spec.Name }

// Kind returns the key that holds the sink's settings: "elasticsearch", "hbase", "kafka" or "sqlite".
func (s *Sink) Kind() string { return s.spec.Kind }

// From returns the sources whose records the sink should get.
func (s *Sink) From() []*Source { return slices.Clone(s.from) }

// Write adds the bolt that stores each record, and acks it once the store has confirmed it.
// An outage makes records wait. A record that can never be stored becomes a dead letter.
func (s *Sink) Write(t *topology.Topology, in topology.Input[Record]) {
	switch out := s.spec.Output.(type) {
	case *sink.Kafka:
		topology.AddBolt(t, s.Name(), in, kafkaBolt(out), s.options(s.tasks)...)
	case *sink.Elastic:
		topology.AddBolt(t, s.Name(), in, elasticBolt(out), s.options(s.tasks)...)
	case *sink.HBase:
		topology.AddBolt(t, s.Name(), in, hbaseBolt(out), append(s.options(s.tasks), topology.MaxPendingBytes(sink.HBasePendingBytes))...)
	case *sink.SQLite: // a file takes one writer at a time, so more tasks would only wait for each other
		topology.AddBolt(t, s.Name(), in, sqliteBolt(out), topology.OnHost(s.hosts), topology.Configured(nil))
	}
}

// Check expands the sink's variables and tries to reach its store. It writes nothing.
func (s *Sink) Check(ctx context.Context) error { return s.spec.Output.Check(ctx) }

// Open returns a reader of what the sink has stored. It can be used while the sink is being written.
func (s *Sink) Open(ctx context.Context) (*Reader, error) {
	a, err := s.spec.Output.Open(ctx)
	if err != nil {
		return nil, err
	}
	return &Reader{a, s.spec}, nil
}

// Warnings is like [Source.Warnings].
func (s *Sink) Warnings() (warnings []string) {
	if out, ok := s.spec.Output.(*sink.Kafka); ok {
		_, warnings, _ = out.Resolve()
	}
	return warnings
}

// The rest of this file fits each store's encoder and writer to a stream of Record.

type (
	sinkBolt    = topology.Bolt[Record, topology.None]
	sinkFactory = func(context.Context, topology.Task) (sinkBolt, error)
)

func kafkaBolt(out *sink.Kafka) sinkFactory {
	return func(ctx context.Context, task topology.Task) (sinkBolt, error) {
		s, warnings, err := out.Resolve()
		if err != nil {
			return nil, err
		}
		kafkaio.LogWarnings(task, warnings)
		maker := out.NewMessageMaker(s.Topics)
		return kafkabolt.Bolt(s.Config, func(r Record) (kafkabolt.Record, error) { return maker.Message(r.internal()) })(ctx, task)
	}
}

func elasticBolt(out *sink.Elastic) sinkFactory {
	started := time.Now() // before any task of this process can have made an index
	return func(ctx context.Context, task topology.Task) (sinkBolt, error) {
		var w *sink.ElasticWriter // BatchOf opens the writer before it takes a record
		document := func(r Record) (search.Item, error) { return w.Document(r.internal()) }
		return bolt.BatchOf(document, out.Batches(), func(ctx context.Context, task topology.Task) (_ *sink.ElasticWriter, err error) {
			w, err = out.NewWriter(ctx, task, started)
			return w, err
		})(ctx, task)
	}
}

func sqliteBolt(out *sink.SQLite) sinkFactory {
	return func(ctx context.Context, task topology.Task) (sinkBolt, error) {
		file, err := out.File(sink.DeployedAs(task))
		if err != nil {
			return nil, err
		}
		row := func(r Record) (layout.Row, error) { return file.Row(r.internal()) }
		return bolt.BatchOf(row, out.Batches(), file.NewWriter)(ctx, task)
	}
}

// hbaseBolt batches whole records, which its writer encodes only when it writes them.
func hbaseBolt(out *sink.HBase) sinkFactory {
	return func(ctx context.Context, task topology.Task) (sinkBolt, error) {
		s, err := conf.Resolve(out.Settings)
		if err != nil {
			return nil, err
		}
		tables := tablemap.NewSystemCache(s.Tables.PlaceOf)
		batches := bolt.BatchConfig[Record]{
			MaxItems:    sink.HBaseBatch,
			MaxBytes:    sink.HBaseBatchBytes,
			MaxWrites:   sink.HBaseWrites,
			FlushAfter:  out.Flush,
			Destination: func(r Record) string { return tables.Of(r.System) },
			Size:        func(r Record) int { return sink.RowSize(r.internal()) },
		}
		return bolt.Batch(batches, func(ctx context.Context, task topology.Task) (recordWriter, error) {
			w, err := out.NewWriter(ctx, task, s)
			return recordWriter{w}, err
		})(ctx, task)
	}
}

type recordWriter struct{ *sink.HBaseWriter }

func (w recordWriter) Write(ctx context.Context, records []Record) error {
	return w.HBaseWriter.Write(ctx, internalSlice(records))
}
