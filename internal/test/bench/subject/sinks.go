package main

import (
	"context"
	"iter"
	"maps"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/topo/topo/internal/test/bench/probe"
	"github.com/topo/topo/topology"
)

func newSink[S any](context.Context, topology.Task) (*S, error) {
	report.Connect()
	return new(S), nil
}

// wordTally is the tally of a task that counts words, whose digest is worked out only once that is wanted.
type wordTally struct {
	published int64 // the digest so far
	probe.Tally
}

func (t *wordTally) publish(counts iter.Seq2[string, int]) {
	if report.Reached(probe.Checking) {
		digest := probe.CountsDigest(counts)
		report.Digest.Add(digest - t.published)
		t.published = digest
	}
	t.Publish(report)
}

// discard's digest is the number of bytes.
type discard struct{ tally probe.Tally }

func (d *discard) Execute(_ *topology.Context, v string, _ topology.None) error {
	d.tally.Count(report, int64(len(v)))
	return nil
}

func (d *discard) Idle(*topology.Context, topology.None) error {
	d.tally.Publish(report)
	return nil
}

type counter struct {
	counts map[string]int
	tally  wordTally
}

func newCounter(context.Context, topology.Task) (*counter, error) {
	report.Connect()
	return &counter{counts: map[string]int{}}, nil
}

func (c *counter) Execute(_ *topology.Context, word string, _ topology.None) error {
	c.counts[word]++
	c.tally.Count(report, 0)
	return nil
}

func (c *counter) Idle(*topology.Context, topology.None) error {
	c.tally.publish(maps.All(c.counts))
	return nil
}

var kept = topology.NewState[string, int]("counts")

type stateCounter struct{ tally wordTally }

func (s *stateCounter) Execute(c *topology.Context, word string, _ topology.None) error {
	*kept.Update(c, word)++
	s.tally.Count(report, 0)
	return nil
}

func (s *stateCounter) Idle(c *topology.Context, _ topology.None) error {
	s.tally.publish(kept.All(c))
	return nil
}

func arrive(_ *topology.Context, t timed) error {
	report.Record(time.Since(began) - t.Due)
	report.Digest.Add(int64(len(t.Text)))
	report.Received.Add(1)
	return nil
}

// localSinks has a bit for each of the sink's tasks that runs in this worker.
var localSinks atomic.Uint64

func newRemoteSink(ctx context.Context, task topology.Task) (*discard, error) {
	localSinks.Or(1 << task.Index())
	return newSink[discard](ctx, task)
}

// crossing sends every tuple to another worker, so that more tasks do not spare the workload hop its crossing.
func crossing(values topology.Stream[string]) topology.Input[string] {
	if *parallelism == 1 {
		return values.Shuffle()
	}
	return values.Custom(func(_ string, tasks int, to []int) []int {
		task := rand.IntN(tasks)
		if localSinks.Load()>>task&1 == 1 {
			task = (task + 1) % tasks
		}
		return append(to, task)
	})
}
