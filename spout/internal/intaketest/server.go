// Package intaketest tests the spouts that are servers. It runs a spout in a topology whose sink can be stalled, and
// holds the conformance suite that each such spout must pass.
package intaketest

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/internal/testkit/poll"
	topov1 "github.com/topo/topo/proto/topo/v1"
	"github.com/topo/topo/topology"
)

// Server is a running topology of a spout and a sink that records its input.
type Server[T any] struct {
	tb       testing.TB
	topology *topology.Topology
	// Drain starts a drain.
	Drain func()
	// Wait waits for the end of the run.
	Wait func() error

	mu      sync.Mutex
	seen    []T
	stalled bool
	held    []topology.Held
}

// Start runs the spout, and returns when it is listening. The topology is drained when the test ends.
func Start[T, ID any](tb testing.TB, spout topology.SpoutFactory[T, ID], drainTimeout time.Duration,
	options ...topology.Option,
) *Server[T] {
	s := &Server[T]{tb: tb, topology: topology.New("test", topology.DataDir(tb.TempDir()),
		topology.DrainTimeout(drainTimeout), topology.Logger(slog.New(slog.NewTextHandler(tb.Output(), nil))))}
	listening := make(chan struct{})
	values := topology.AddSpout(s.topology, "in", func(ctx context.Context, task topology.Task) (topology.Spout[T, ID], error) {
		defer close(listening)
		return spout(ctx, task)
	}, options...)
	topology.AddBolt(s.topology, "sink", values.Shuffle(), bolt.Sink(s.take))

	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- topology.Run(ctx, s.topology) }()
	s.Drain, s.Wait = cancel, sync.OnceValue(func() error { return <-ended })
	tb.Cleanup(func() {
		s.Resume()
		s.Drain()
		_ = s.Wait() // a test that needs the error calls Wait itself
	})
	<-listening
	return s
}

func (s *Server[T]) take(c *topology.Context, value T) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen = append(s.seen, value)
	if s.stalled {
		s.held = append(s.held, c.Hold())
	}
	return nil
}

// Stall makes the sink hold every value from now on, instead of acking it.
func (s *Server[T]) Stall() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stalled = true
}

// Resume ends a stall.
func (s *Server[T]) Resume() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, held := range s.held {
		held.Done(nil)
	}
	s.stalled, s.held = false, nil
}

// Seen returns what has reached the sink, in order.
func (s *Server[T]) Seen() []T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.seen)
}

// AwaitSeen waits until n values have reached the sink.
func (s *Server[T]) AwaitSeen(n int) {
	s.tb.Helper()
	poll.Until(s.tb, "the values reach the sink", func() bool { return len(s.Seen()) >= n })
}

// Gauge returns one of the spout's gauges.
func (s *Server[T]) Gauge(name string) int { return int(s.spoutStatus().GetGauges()[name]) }

// Counter returns one of the spout's counters.
func (s *Server[T]) Counter(name string) int { return int(s.spoutStatus().GetCounters()[name]) }

// spoutStatus returns the status of the spout's task, or nil if there is none yet.
func (s *Server[T]) spoutStatus() *topov1.TaskReport {
	for _, task := range s.topology.Status() {
		if task.GetComponent() == "in" {
			return task
		}
	}
	return nil
}
