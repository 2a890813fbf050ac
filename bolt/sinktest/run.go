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
	t     testing.TB
	sink  Sink[T]
	dir   string
	topo  *topology.Topology
	queue chan Record
	drain context.CancelFunc
	ended chan struct{}
	err   error // the topology's result; valid once ended is closed

	// unwritable has the records that the store cannot have taken, because of an outage or a block that has not ended.
	unwritable []Record

	newAck chan struct{} // wakes await
	mu     sync.Mutex
	acks   []int
}

func newRun[T any](t testing.TB, sink Sink[T]) *run[T] {
	return &run[T]{
		t: t, sink: sink, dir: t.TempDir(),
		queue: make(chan Record, maxRecords), ended: make(chan struct{}), newAck: make(chan struct{}, 1),
	}
}

// start runs the topology, and returns r.
func (r *run[T]) start(settings ...topology.Setting) *run[T] {
	r.topo = topology.New(topologyName, append([]topology.Setting{
		topology.DataDir(r.dir), topology.Logger(slog.New(slog.DiscardHandler)), topology.DrainTimeout(timeout),
	}, settings...)...)
	self := func(context.Context, topology.Task) (*run[T], error) { return r, nil }
	r.sink.Add(r.topo, topology.AddSpout(r.topo, "records", self, topology.MaxPending(maxRecords)).Shuffle())

	var ctx context.Context
	ctx, r.drain = context.WithCancel(r.t.Context())
	go func() {
		defer close(r.ended)
		r.err = topology.Run(ctx, r.topo)
	}()
	r.t.Cleanup(func() { <-r.ended })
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
	select {
	case r.newAck <- struct{}{}:
	default:
	}
}

// inject begins an outage or a block, during which the sink must not ack the unwritable records. The caller also defers
// end, so that a failed case does not wait for its drain to time out.
func (r *run[T]) inject(fault func() (end func()), unwritable []Record) (end func()) {
	r.unwritable = unwritable
	endFault := fault()
	return sync.OnceFunc(func() {
		r.unwritable = nil
		endFault()
	})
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

// await waits until condition is true, and tests it at once after each ack. It fails the test as soon as the sink makes
// a mistake, since the condition may then never come true.
func (r *run[T]) await(description string, condition func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(timeout); ; {
		ended := r.isOver()
		r.wantNoAcksOfUnwritable()
		switch {
		case condition():
			return
		case ended:
			r.t.Fatalf("the topology ended while waiting for %s: %v", description, r.err)
		case time.Now().After(deadline):
			r.t.Fatalf("timed out waiting for %s, with %d records acked and the problem %q", description, len(r.acked()), r.problem())
		}
		select {
		case <-r.newAck:
		case <-time.After(2 * time.Millisecond):
			r.wantNoFailures()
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
	if diff := difference(idsOf(records), r.acked()); diff != "" {
		r.t.Fatalf("want one ack for each record: %s", diff)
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

// wait returns the result of a draining run.
func (r *run[T]) wait() error {
	r.t.Helper()
	<-r.ended
	r.wantNoAcksOfUnwritable()
	if r.err == nil {
		r.wantNoFailures()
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
