package main

import (
	"context"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/topo/topo/internal/test/bench/probe"
	"github.com/topo/topo/topology"
)

// source gives its values, whose number is a power of two, over and over.
type source struct {
	values  []string
	first   offset
	resumed bool
	end     ending
	_       cpu.CacheLinePad
	emitted int64
	_       cpu.CacheLinePad // Ack runs beside Next
	acked   int64
	_       cpu.CacheLinePad
}

func newSource(values []string) func(context.Context, topology.Task) (*source, error) {
	return func(_ context.Context, task topology.Task) (*source, error) {
		begin()
		return &source{values: values, first: offset(task.Index()) << offsetBits}, nil
	}
}

func (s *source) Resume(context.Context, map[string]int64) (map[string]int64, error) {
	s.resumed = true
	return map[string]int64{s.first.Position().Partition: 0}, nil
}

func (s *source) Next(ctx context.Context) (string, offset, error) {
	i := s.emitted & int64(len(s.values)-1)
	if i == 0 && s.emitted%probe.Cycle == 0 && report.Reached(probe.Stopping) {
		return "", 0, s.end.rest(ctx, s.emitted)
	}
	s.emitted++
	return s.values[i], s.first + offset(s.emitted), nil
}

func (s *source) Ack(id offset) {
	if s.resumed { // it stands for all before it
		acked := int64(id - s.first)
		report.Acked.Add(acked - s.acked)
		s.acked = acked
		return
	}
	s.acked++
	if s.acked%probe.Cycle == 0 {
		report.Acked.Add(probe.Cycle)
	}
}

// An offset has the index of its source's task above its low offsetBits.
type offset int64

const offsetBits = 48

func (o offset) Position() topology.Position {
	return topology.Position{Partition: strconv.Itoa(int(o >> offsetBits)), Next: int64(o & (1<<offsetBits - 1))}
}

// begin notes that a source has started.
func begin() {
	report.Sources.Add(1)
	report.Connect()
}

// ending reports the end of one source.
type ending struct{ once sync.Once }

// rest is what a source does once it has stopped.
func (e *ending) rest(ctx context.Context, emitted int64) error {
	e.once.Do(func() {
		report.Emitted.Add(emitted)
		report.Sources.Add(-1)
	})
	<-ctx.Done()
	return ctx.Err()
}

// timed is a tuple that knows when it was due, as a time since began.
type timed struct {
	Text string
	Due  time.Duration
}

var began = time.Now()

// pacer gives its tuples at a fixed rate. One that is late keeps its time, so a stall counts against all behind it.
type pacer struct {
	next    timed
	end     ending
	emitted int64
}

func newPacer(text string) func(context.Context, topology.Task) (*pacer, error) {
	return func(context.Context, topology.Task) (*pacer, error) {
		begin()
		return &pacer{next: timed{text, time.Since(began)}}, nil
	}
}

func (p *pacer) Next(ctx context.Context) (timed, struct{}, error) {
	if *rate == 0 && p.emitted > 0 || report.Reached(probe.Stopping) {
		return timed{}, struct{}{}, p.end.rest(ctx, p.emitted)
	}
	p.next.Due += time.Second / time.Duration(max(*rate, 1)) * time.Duration(min(p.emitted, 1))
	for wait := p.next.Due - time.Since(began); wait > 0; wait = p.next.Due - time.Since(began) {
		sleep(wait)
	}
	p.emitted++
	return p.next, struct{}{}, nil
}

func (*pacer) Ack(struct{}) { report.Acked.Add(1) }
