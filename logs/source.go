package logs

import (
	"context"
	"io"
	"iter"
	"log/slog"
	"sync"

	"github.com/topo/topo/internal/base/opaque"
	"github.com/topo/topo/internal/base/option"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/source"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/spout/tail"
	"github.com/topo/topo/topology"
)

// Source is one entry of the configuration's `sources`: where records come from, and how to parse them.
type Source struct {
	spec *source.Source
	placement
	// cleaned has the topologies to which Clean has added a bolt.
	cleaned sync.Map
	// onStart, unless nil, is called when the pipeline runs, as opposed to being built and checked.
	onStart func(*slog.Logger)
}

// Name returns the source's name, which is also that of its spout.
func (s *Source) Name() string { return s.spec.Name }

// Read adds the spout that reads the source for as long as the topology runs. Its records are not parsed yet: they
// have an id, an origin, their original bytes, their whole text as the message, and the source's time. The options are the
// spout's, such as [Source.Watermarks].
func (s *Source) Read(t *topology.Topology, opts ...topology.Option) topology.Stream[Record] {
	return s.addSpout(t, false, opts)
}

// ReadOnce is like Read, but the spout ends at the source's present end.
func (s *Source) ReadOnce(t *topology.Topology, opts ...topology.Option) topology.Stream[Record] {
	return s.addSpout(t, true, opts)
}

// ReadNothing is like Read, but the spout ends at once and changes no position. It is for a run that only replays dead
// letters, which are routed by the names of the components. In a topology with state, checkpoints keep the source's
// positions as they were. With [Source.Watermarks], the spout's end fires all timers of event time, as it does with
// ReadOnce.
func (s *Source) ReadNothing(t *topology.Topology, opts ...topology.Option) topology.Stream[Record] {
	return topology.AddSpout(t, s.Name(), func(context.Context, topology.Task) (noRecords, error) {
		return noRecords{}, nil
	}, opts...)
}

// noRecords is a spout that ends at once, and can stand in for any other in a checkpoint.
type noRecords struct{}

func (noRecords) Next(context.Context) (r Record, at topology.Position, _ error) {
	return r, at, io.EOF
}

func (noRecords) Ack(topology.Position) {}

func (noRecords) Resume(context.Context, map[string]int64) (none map[string]int64, _ error) {
	return none, nil
}

// componentOptions returns the options of each of the source's components. If the source has a mask, the dead letters
// of records that are not yet masked stay on their host.
func (s *Source) componentOptions(tasks int) []topology.Option {
	options := s.options(tasks)
	if s.spec.Masks {
		options = append(options, opaque.New[topology.Option](option.Private{LocalDeadLetters: true}))
	}
	return options
}

// boltPlacement returns the options of the stages after the spout. The stages of a files source stay on the host of the
// files.
func (s *Source) boltPlacement() []topology.Option {
	options := append(s.componentOptions(s.tasks), opaque.New[topology.Option](option.Private{EmitsOnce: true}))
	if _, local := s.spec.Input.(*source.Files); local && s.hosts == nil {
		return append(options, topology.OnHost(nil))
	}
	return options
}

// Check expands the source's variables and tries to reach its input. It reads no record.
func (s *Source) Check(ctx context.Context) error { return s.spec.Check(ctx) }

// FileProblems returns the problems that a files source would meet if it continued from its positions in folder, which
// is as in [Audit]. Unlike [Source.Check], it finds rotated files and unpacks each unread archive, which can take long.
// A source of another kind has no such problems.
func (s *Source) FileProblems(ctx context.Context, folder string) (problems []error, _ error) {
	in, ok := s.spec.Input.(*source.Files)
	if !ok {
		return nil, nil
	}
	settings, dir, err := in.SettingsIn(s.spec, folder)
	if err == nil {
		_, problems, err = tail.Inventory(ctx, settings.Config, dir)
	}
	return problems, err
}

// Warnings returns what looks like a mistake in the source's rules, and the properties in its properties_file that are
// not used. It is [Source.Check] that reports a file which cannot be read.
func (s *Source) Warnings() (warnings []string) {
	if in, ok := s.spec.Input.(*source.Kafka); ok {
		_, warnings, _ = in.Resolve()
	}
	return append(warnings, s.spec.Warnings...)
}

// ParseFile yields the records that the source would make of the lines of a file, parsed and cleaned, and keeps no
// position. The file may be compressed. It is read in the source's encoding, and belongs to the group that matches its
// path, if one does. The ids are not those of a real run. A line that would be a dead letter yields an error with its
// number, and the lines after it follow.
func (s *Source) ParseFile(path string) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		if err := s.spec.ParseFile(path, func(r record.Record, err error) bool { return yield(*public(&r), err) }); err != nil {
			yield(Record{}, err)
		}
	}
}

// Kafka returns the settings of a Kafka source, with its variables expanded and its properties file read. Pass them to
// [kafka.Offsets] to see where the source stands, or to [kafka.SetOffsets] to move it.
func (s *Source) Kafka() (kafka.Config, error) { return s.spec.KafkaConfig() }
