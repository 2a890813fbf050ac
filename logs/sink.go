package logs

import (
	"context"
	"slices"

	"github.com/topo/topo/internal/base/opaque"
	"github.com/topo/topo/internal/base/option"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/record"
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
	factory, options := s.spec.Output.Bolt(s.options(s.tasks), s.hosts)
	topology.AddBolt(t, s.Name(), in, func(ctx context.Context, task topology.Task) (sinkBolt, error) {
		b, err := factory(ctx, task)
		if err != nil {
			return sinkBolt{}, err
		}
		return sinkBolt{b.(batchBolt)}, nil
	}, append(options, numberCopies)...)
}

// numberCopies keeps the records that a bolt makes of one record from overwriting each other.
var numberCopies = opaque.New[topology.Option](option.Private{Numbering: &option.Numbering{
	ID: func(pointer any) *string {
		if r, ok := pointer.(*Record); ok {
			return &r.ID
		}
		return nil
	},
	Overwrites: func(a, b any) bool {
		x, y := a.(*Record), b.(*Record)
		return x.System == y.System && x.Key == y.Key && x.Time.Equal(y.Time)
	},
	Number: layout.Numbered,
}})

// A batchBolt has every method of the bolts that package bolt's Batch and BatchOf make.
type batchBolt interface {
	topology.Bolt[record.Record, topology.None]
	topology.Idler[topology.None]
	topology.Ticker[topology.None]
	topology.Flusher[topology.None]
	topology.Closer
}

// A sinkBolt fits an output's bolt, which takes the internal type of record, to a stream of Record.
type sinkBolt struct{ batchBolt }

func (b sinkBolt) Execute(c *topology.Context, r Record, out topology.None) error {
	return b.batchBolt.Execute(c, *r.internal(), out)
}

// Check expands the sink's variables and tries to reach its store. It writes nothing.
func (s *Sink) Check(ctx context.Context) error { return s.spec.Output.Check(ctx) }

// Readable reports whether [Sink.Open] can read the sink's records back. It cannot for a Kafka sink.
func (s *Sink) Readable() bool { return s.spec.Output.Readable() }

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
