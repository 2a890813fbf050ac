package main

import (
	"context"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/topo/topo/internal/bench/probe"
	"github.com/topo/topo/topology"
)

// source gives its values, whose number is a power of two, over and over.
type source struct {
	values  []string
	resumed bool
	_       cpu.CacheLinePad
	emitted int64
	_       cpu.CacheLinePad // Ack runs beside Next
	acked   int64
}

func newSource(values []string) func(context.Context, topology.Task) (*source, error) {
	return func(context.Context, topology.Task) (*source, error) {
		report.Connect()
		return &source{values: values}, nil
	}
}

func (s *source) Resume(context.Context, map[string]int64) (map[string]int64, error) {
	s.resumed = true
	return map[string]int64{"": 0}, nil
}

func (s *source) Next(ctx context.Context) (string, offset, error) {
	i := s.emitted & int64(len(s.values)-1)
	if i == 0 && s.emitted%probe.Cycle == 0 && report.Reached(probe.Stopping) {
		return "", 0, rest(ctx, s.emitted)
	}
	s.emitted++
	return s.values[i], offset(s.emitted), nil
}

func (s *source) Ack(id offset) {
	if s.resumed { // it stands for all before it
		report.Acked.Store(int64(id))
	} else if s.acked++; s.acked%probe.Cycle == 0 {
		report.Acked.Store(s.acked)
	}
}

type offset int64

func (o offset) Position() topology.Position { return topology.Position{Next: int64(o)} }

// rest is what a source does once it has stopped.
func rest(ctx context.Context, emitted int64) error {
	report.Emitted.Store(emitted)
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
	emitted int64
}

func newPacer(text string) func(context.Context, topology.Task) (*pacer, error) {
	return func(context.Context, topology.Task) (*pacer, error) {
		report.Connect()
		return &pacer{next: timed{text, time.Since(began)}}, nil
	}
}

func (p *pacer) Next(ctx context.Context) (timed, struct{}, error) {
	if *rate == 0 && p.emitted > 0 || report.Reached(probe.Stopping) {
		return timed{}, struct{}{}, rest(ctx, p.emitted)
	}
	p.next.Due += time.Second / time.Duration(max(*rate, 1)) * time.Duration(min(p.emitted, 1))
	for wait := p.next.Due - time.Since(began); wait > 0; wait = p.next.Due - time.Since(began) {
		sleep(wait)
	}
	p.emitted++
	return p.next, struct{}{}, nil
}

func (*pacer) Ack(struct{}) { report.Acked.Add(1) }
