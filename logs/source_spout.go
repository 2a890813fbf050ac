package logs

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/topo/topo/internal/base/opaque"
	"github.com/topo/topo/internal/base/option"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/source"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

// addSpout adds the source's spout. With once, the spout ends at the source's present end.
func (s *Source) addSpout(t *topology.Topology, once bool, opts []topology.Option) topology.Stream[Record] {
	// Only Kafka's partitions can be divided among tasks. Any other spout has one task, which stays on the host that
	// has its files, or where its senders find it.
	single := slices.Concat(s.componentOptions(1), []topology.Option{notConfigurable}, opts)
	if s.hosts == nil {
		single = append(single, topology.OnHost(nil))
	}
	switch in := s.spec.Input.(type) {
	case *source.Kafka:
		return topology.AddSpout(t, s.Name(), asRecords(in.Connect, s.spec, once), append(s.componentOptions(s.tasks), opts...)...)
	case *source.Files:
		return topology.AddSpout(t, s.Name(), asRecords(in.Connect, s.spec, once), single...)
	case *source.HTTP:
		if !once {
			return topology.AddSpout(t, s.Name(), asRecords(in.Connect, s.spec, once), append(single, identifyResends)...)
		}
	case *source.Flume:
		if !once {
			return topology.AddSpout(t, s.Name(), asRecords(in.Connect, s.spec, once), append(single, identifyResends)...)
		}
	}
	nothing := func(ctx context.Context, task topology.Task) (topology.Spout[Record, topology.Position], error) {
		task.Logger().Warn("not listening: a run that reads once takes only what is there already")
		return spout.Values[Record]()(ctx, task)
	}
	return topology.AddSpout(t, s.Name(), nothing, single...)
}

// identifyResends gives a record that its sender repeats the same dead letter again. The time counts, since it is all that
// tells a Flume event from the same line at the same offset after a rotation.
var identifyResends = opaque.New[topology.Option](option.Private{Identify: func(pointer any) uint64 {
	r := pointer.(*Record)
	return xxhash.Sum64String(r.ID) + uint64(r.Time.UnixNano())
}})

// A recordSpout is a connector's spout whose values become records before they are emitted.
type recordSpout[T, ID any] struct {
	spout  topology.Spout[T, ID]
	record func(T) record.Record
}

// asRecords returns the factory of a recordSpout, given the Connect method of a source's input.
func asRecords[T, ID any](connect func(*source.Source, topology.Task, bool) (source.Connection[T, ID], error),
	spec *source.Source, once bool,
) topology.SpoutFactory[Record, ID] {
	return func(ctx context.Context, task topology.Task) (topology.Spout[Record, ID], error) {
		c, err := connect(spec, task, once)
		if err != nil {
			return nil, err
		}
		connector, err := c.Spout(ctx, task)
		if err != nil {
			return nil, err
		}
		spout := &recordSpout[T, ID]{connector, c.ToRecord}
		if batches, ok := connector.(topology.BatchSpout[T, ID]); ok {
			return &recordBatchSpout[T, ID]{recordSpout: spout, batches: batches}, nil
		}
		if server, ok := connector.(topology.PartwayReporter); ok {
			return &recordServer[T, ID]{spout, server}, nil
		}
		return spout, nil
	}
}

func (s *recordSpout[T, ID]) Next(ctx context.Context) (r Record, _ ID, _ error) {
	value, id, err := s.spout.Next(ctx)
	if err == nil {
		*r.internal() = s.record(value)
	}
	return r, id, err
}

func (s *recordSpout[T, ID]) Ack(id ID) { s.spout.Ack(id) }

// Resume lets the source take part in checkpoints, if its connector can: see [topology.Position].
func (s *recordSpout[T, ID]) Resume(ctx context.Context, saved map[string]int64) (map[string]int64, error) {
	connector, ok := s.spout.(topology.Resumer)
	if !ok {
		return nil, topology.Permanent(errors.New("only a kafka or a files source can feed a topology with state"))
	}
	return connector.Resume(ctx, saved)
}

// CaughtUp reports whether the connector knows that a partition has nothing to read: see [topology.IdleAfter].
func (s *recordSpout[T, ID]) CaughtUp(partition string) bool {
	connector, ok := s.spout.(topology.CatchUpReporter)
	return ok && connector.CaughtUp(partition)
}

// TaskPartitions names the partitions that the connector reads now, if it can tell.
func (s *recordSpout[T, ID]) TaskPartitions() []string {
	if connector, ok := s.spout.(topology.PartitionLister); ok {
		return connector.TaskPartitions()
	}
	return nil
}

// GonePartitions names the partitions that checkpoints can forget, if the connector has any such.
func (s *recordSpout[T, ID]) GonePartitions() []string {
	if connector, ok := s.spout.(topology.PartitionForgetter); ok {
		return connector.GonePartitions()
	}
	return nil
}

func (s *recordSpout[T, ID]) Close() error {
	if closer, ok := s.spout.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

// A recordServer is the recordSpout of a connector that is a server.
type recordServer[T, ID any] struct {
	*recordSpout[T, ID]
	topology.PartwayReporter
}

// A recordBatchSpout is the recordSpout of a connector that gives its values in batches.
type recordBatchSpout[T, ID any] struct {
	*recordSpout[T, ID]
	batches topology.BatchSpout[T, ID]
	values  []T
}

func (s *recordBatchSpout[T, ID]) NextBatch(ctx context.Context, records []Record, ids []ID) (int, error) {
	s.values = slices.Grow(s.values[:0], len(records))[:len(records)]
	n, err := s.batches.NextBatch(ctx, s.values, ids)
	for i := range n {
		*records[i].internal() = s.record(s.values[i])
	}
	clear(s.values[:n]) // they would keep the records' text alive
	return n, err
}

func (s *recordBatchSpout[T, ID]) AckBatch(ids []ID) { s.batches.AckBatch(ids) }
