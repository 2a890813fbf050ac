package sinktest

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	topov1 "github.com/topo/topo/proto/topo/v1"
	"github.com/topo/topo/topology"
)

const (
	topologyName = "conformance"
	timeout      = 2 * time.Minute
	maxRecords   = 4096 // in one run
)

// A run is one running topology of the sink and a spout that the test feeds. The run itself implements that spout.
type run[T any] struct {
	t     *testing.T
	sink  Sink[T]
	dir   string
	topo  *topology.Topology
	queue chan Record
	drain context.CancelFunc
	ended chan struct{}
	err   error // the topology's result; valid once ended is closed

	mu   sync.Mutex
	acks []int
}

func start[T any](t *testing.T, sink Sink[T], settings ...topology.Setting) *run[T] {
	r := &run[T]{t: t, sink: sink, dir: t.TempDir(), queue: make(chan Record, maxRecords), ended: make(chan struct{})}
	r.topo = topology.New(topologyName, append([]topology.Setting{
		topology.DataDir(r.dir), topology.Logger(slog.New(slog.DiscardHandler)), topology.DrainTimeout(timeout),
	}, settings...)...)
	self := func(context.Context, topology.Task) (*run[T], error) { return r, nil }
	sink.Add(r.topo, topology.AddSpout(r.topo, "records", self, topology.MaxPending(maxRecords)).Shuffle())

	var ctx context.Context
	ctx, r.drain = context.WithCancel(t.Context())
	go func() {
		defer close(r.ended)
		r.err = topology.Run(ctx, r.topo)
	}()
	t.Cleanup(func() { <-r.ended })
	return r
}

// Next implements [topology.Spout].
func (r *run[T]) Next(ctx context.Context) (value T, id int, err error) {
	select {
	case record := <-r.queue:
		return r.sink.Value(record), record.ID, nil
	case <-ctx.Done():
		return value, 0, ctx.Err()
	}
}

// Ack implements [topology.Spout].
func (r *run[T]) Ack(id int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.acks = append(r.acks, id)
}

func (r *run[T]) emit(records []Record) {
	for _, record := range records {
		r.queue <- record
	}
}

// acked returns the id of every ack so far, sorted.
func (r *run[T]) acked() []int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(slices.Values(r.acks))
}

func (r *run[T]) await(description string, condition func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(timeout); ; time.Sleep(2 * time.Millisecond) {
		over := r.isOver() || time.Now().After(deadline)
		if condition() {
			return
		} else if over {
			r.t.Fatalf("timed out waiting for %s; the status is %v", description, r.topo.Status())
		}
	}
}

func (r *run[T]) isOver() bool {
	select {
	case <-r.ended:
		return true
	default:
		return false
	}
}

// awaitAcks waits for as many acks as there are records, and checks that each record was acked once.
func (r *run[T]) awaitAcks(records []Record) {
	r.t.Helper()
	r.await("acks", func() bool { return len(r.acked()) >= len(records) })
	if got := r.acked(); !slices.EqualFunc(got, records, func(id int, r Record) bool { return id == r.ID }) {
		r.t.Fatalf("want one ack each for %d records from %d on, got %v", len(records), records[0].ID, got)
	}
}

func (r *run[T]) awaitEmitted(n int) {
	r.t.Helper()
	r.await("the spout to emit", func() bool {
		return slices.ContainsFunc(r.topo.Status(), func(task *topov1.TaskReport) bool {
			return task.GetEmitted() == uint64(n)
		})
	})
}

func (r *run[T]) problem() string {
	for _, task := range r.topo.Status() {
		for _, problem := range task.GetProblems() {
			return problem.GetSubject() + ": " + problem.GetError()
		}
	}
	return ""
}

func (r *run[T]) awaitProblem() {
	r.t.Helper()
	r.await("a problem in the status", func() bool { return r.problem() != "" })
	r.t.Log(r.problem())
}

// wait returns the result of a draining run. It also checks that no tuple failed, because none of the suite's faults
// may use up a try.
func (r *run[T]) wait() error {
	r.t.Helper()
	<-r.ended
	for _, task := range r.topo.Status() {
		if r.err == nil && task.GetFailed()+task.GetReplayed() > 0 {
			r.t.Errorf("tuples have failed: %v", task)
		}
	}
	return r.err
}

// finish ends a run whose records are all acked.
func (r *run[T]) finish() {
	r.t.Helper()
	r.await("the problems to clear", func() bool { return r.problem() == "" })
	r.drain()
	if err := r.wait(); err != nil {
		r.t.Fatal(err)
	}
}
