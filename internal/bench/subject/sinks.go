package main

import (
	"context"
	"iter"
	"maps"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/topo/topo/internal/bench/probe"
	"github.com/topo/topo/topology"
)

func newSink[S any](context.Context, topology.Task) (*S, error) {
	report.Connect()
	return new(S), nil
}

// tally counts a sink's inputs, and reports them now and then.
type tally struct {
	unreported, digest int64
	_                  cpu.CacheLinePad
}

func (t *tally) count() {
	if t.unreported++; t.unreported == probe.Cycle {
		t.publish()
	}
}

func (t *tally) publish() {
	report.Received.Add(t.unreported)
	t.unreported = 0
}

// publishCounts reports the digest of a task's word counts too, once that is wanted.
func (t *tally) publishCounts(counts iter.Seq2[string, int]) {
	if report.Reached(probe.Checking) {
		digest := probe.CountsDigest(counts)
		report.Digest.Add(digest - t.digest)
		t.digest = digest
	}
	t.publish()
}

// discard's digest is the number of bytes.
type discard struct{ tally }

func (d *discard) Execute(_ *topology.Context, v string, _ topology.None) error {
	d.digest += int64(len(v))
	d.count()
	return nil
}

func (d *discard) Idle(*topology.Context, topology.None) error {
	report.Digest.Store(d.digest)
	d.publish()
	return nil
}

type counter struct {
	counts map[string]int
	tally
}

func newCounter(context.Context, topology.Task) (*counter, error) {
	report.Connect()
	return &counter{counts: map[string]int{}}, nil
}

func (c *counter) Execute(_ *topology.Context, word string, _ topology.None) error {
	c.counts[word]++
	c.count()
	return nil
}

func (c *counter) Idle(*topology.Context, topology.None) error {
	c.publishCounts(maps.All(c.counts))
	return nil
}

var kept = topology.NewState[string, int]("counts")

type stateCounter struct{ tally }

func (s *stateCounter) Execute(c *topology.Context, word string, _ topology.None) error {
	*kept.Update(c, word)++
	s.count()
	return nil
}

func (s *stateCounter) Idle(c *topology.Context, _ topology.None) error {
	s.publishCounts(kept.All(c))
	return nil
}

func arrive(_ *topology.Context, t timed) error {
	report.Record(time.Since(began) - t.Due)
	report.Digest.Add(int64(len(t.Text)))
	report.Received.Add(1)
	return nil
}
