package logs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/topo/topo/internal/base/opaque"
	"github.com/topo/topo/internal/base/option"
	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/source"
	"github.com/topo/topo/logs/internal/stage"
	"github.com/topo/topo/topology"
)

// Parse adds the bolt NAME.parse, which parses each record's message by the source's format and sets its system, key,
// time and fields. A record that is not of the format becomes a dead letter.
//
// Give the result to [Source.Clean]. A topology that skips a source's rules does not start.
func (s *Source) Parse(t *topology.Topology, in topology.Input[Record]) topology.Stream[Record] {
	newBolt := func(_ context.Context, task topology.Task) (*parseBolt, error) {
		if s.onStart != nil {
			s.onStart(task.Logger())
		}
		p, err := s.spec.NewTaskParser(task.Logger())
		b := &parseBolt{source: s.spec, parser: p}
		if !s.spec.HasRules() {
			b.counts = stage.NewSystemCounters(task)
		} else if _, cleaned := s.cleaned.Load(t); !cleaned && err == nil {
			err = fmt.Errorf("the source %q has rules in extract or clean, and the topology has no stage for them: "+
				"give what Parse returns to the source's Clean", s.Name())
		}
		return b, err
	}
	return topology.AddBolt(t, s.Name()+".parse", in, newBolt, s.boltPlacement()...)
}

type parseBolt struct {
	source *source.Source
	parser *source.Parser
	counts *stage.SystemCounters // nil if a later stage cleans the records
}

func (b *parseBolt) Execute(c *topology.Context, r Record, out topology.Stream[Record]) error {
	if err := b.parser.Parse(r.internal()); errors.Is(err, stage.ErrDropped) {
		return nil
	} else if err != nil {
		return topology.Permanent(b.source.Locate(err, r.internal().Origin))
	}
	if b.counts != nil {
		b.counts.Add(r.System)
	}
	out.Emit(c, r)
	return nil
}

// Clean adds the bolt NAME.clean, which applies the source's `extract` and then its `clean` rules, in their order, to
// the records from [Source.Parse]. If the source has no rules, Clean adds nothing and returns the stream as it is.
//
// The parsed records still hold what a mask is to hide, so send that stream nowhere else. In the stream that Clean
// returns, a masked value is in no part of the record, and the original bytes are gone.
func (s *Source) Clean(t *topology.Topology, parsed topology.Stream[Record]) topology.Stream[Record] {
	if !s.spec.HasRules() {
		return parsed
	}
	s.cleaned.Store(t, true)
	newBolt := func(_ context.Context, task topology.Task) (*cleanBolt, error) {
		if task.Index() == 0 {
			for _, warning := range s.spec.Warnings {
				task.Logger().Warn(warning)
			}
		}
		steps, err := conf.Resolve(s.spec.NewCleaner)
		return &cleanBolt{source: s.spec, cleaner: steps, counts: stage.NewSystemCounters(task), dropped: task.Counter("dropped")}, err
	}
	options := s.boltPlacement()
	if s.spec.Masks {
		options = append(options, opaque.New[topology.Option](option.Private{NewReplayGuard: s.newReplayGuard}))
	}
	return topology.AddBolt(t, s.Name()+".clean", s.Group(parsed), newBolt, options...)
}

// newReplayGuard returns the function that applies the source's masks to a replayed dead letter of a later stage. The
// dead letter may be older than the masks.
func (s *Source) newReplayGuard() (func(any) error, error) {
	masks, err := conf.Resolve(s.spec.NewRemasker)
	return func(pointer any) error {
		r, ok := pointer.(*Record)
		if !ok {
			return nil
		}
		_, err := masks.Apply(r.internal())
		return cmp.Or(err, stage.CheckReadable(r.internal()))
	}, err
}

type cleanBolt struct {
	source  *source.Source
	cleaner stage.Cleaner
	counts  *stage.SystemCounters
	dropped topology.Counter
	record  Record // the current record, kept here so that giving the rules its address allocates nothing
}

func (b *cleanBolt) Execute(c *topology.Context, r Record, out topology.Stream[Record]) error {
	b.record = r
	switch err := b.cleaner.Clean(b.record.internal()); {
	case err == nil:
		b.counts.Add(b.record.System)
		out.Emit(c, b.record)
	case errors.Is(err, stage.ErrDropped):
		b.dropped.Add(1)
	default:
		return topology.Permanent(b.source.Locate(err, r.internal().Origin))
	}
	return nil
}

// Watermarks is [topology.Watermarks] for [Source.Read], by the time that [Source.Parse] will give each record. Only the
// spout knows the partitions, so each record is parsed there too.
//
// A record moves no watermark if it does not parse, or if its own time cannot be read: the source's time, which it gets
// instead, can be far ahead of its neighbours'.
func (s *Source) Watermarks(delay time.Duration) topology.Option {
	parsers := sync.Pool{New: func() any {
		p, err := s.spec.NewQuietParser()
		if err != nil { // the parse stage reports this error, and does not start
			return nil
		}
		return p
	}}
	return topology.Watermarks(func(r Record) time.Time {
		p, ok := parsers.Get().(*source.Parser)
		if !ok {
			return time.Time{}
		}
		defer parsers.Put(p)
		if p.Parse(r.internal()) != nil {
			return time.Time{}
		}
		for _, flag := range []string{record.TimeErrorField, record.ParseErrorField, record.TombstoneField} {
			if _, ok := r.Field(flag); ok {
				return time.Time{}
			}
		}
		return r.Time
	}, delay)
}

// Group returns the grouping for a stage that takes the source's records: Parse, or a bolt of your own.
//
// If the source feeds a Kafka sink, the grouping keeps the order of each key. Otherwise order does not matter, and a
// record stays in its worker whenever that worker has a task of the stage.
func (s *Source) Group(records topology.Stream[Record]) topology.Input[Record] {
	return group(records, s.spec.Ordered)
}

// Group returns the grouping for the records that the sink takes. For a Kafka sink it keeps the order of each key.
func (s *Sink) Group(records topology.Stream[Record]) topology.Input[Record] {
	return group(records, s.spec.Output.KeepsOrder())
}

func group(records topology.Stream[Record], ordered bool) topology.Input[Record] {
	if !ordered {
		return records.LocalOrShuffle()
	}
	return records.Custom(func(r Record, tasks int, to []int) []int { return append(to, int(r.orderingHash()%uint64(tasks))) })
}

// orderingHash is the same for any two records that must keep their order. Until parsing has found their keys, all
// records of a partition must, and so must all records of a host, where rotation moves a key's lines from file to file.
// Consecutive partitions get consecutive hashes, which spreads them evenly over the tasks.
func (r *Record) orderingHash() uint64 {
	switch {
	case r.Key != "":
		return xxhash.Sum64String(r.Key)
	case r.Origin.Topic != "":
		return xxhash.Sum64String(r.Origin.Topic)>>1 + uint64(uint32(r.Origin.Partition))
	}
	return xxhash.Sum64String(r.Origin.Host)
}
