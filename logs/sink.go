package logs

import (
	"context"
	"slices"

	"github.com/topo/topo/logs/internal/sink"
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
