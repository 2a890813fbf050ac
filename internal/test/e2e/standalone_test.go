//go:build services

package e2e

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

// fetchers has the properties that select each of the Kafka spout's fetchers.
var fetchers = map[string]map[string]string{"franz-go": {}, "librdkafka": {"socket.nagle.disable": "true"}}

// source returns a spout's settings for the topic and its group. It has all the given properties.
func (t *topic) source(properties ...map[string]string) kafka.Config {
	cfg := kafka.Config{Brokers: t.kafka.Brokers, Topics: []string{t.name}, Group: t.name, Properties: map[string]string{}}
	for _, some := range properties {
		maps.Copy(cfg.Properties, some)
	}
	return cfg
}

// sendNumbers sends the numbers from first to before end, and returns them as they were sent.
func (t *topic) sendNumbers(stamp time.Time, first, end int) (texts []string) {
	t.tb.Helper()
	var values [][]byte
	for n := first; n < end; n++ {
		texts, values = append(texts, fmt.Sprint(n)), append(values, fmt.Append(nil, n))
	}
	check(t.tb, t.send(stamp, values...))
	return texts
}

// A standalone is a topology that runs in the test's process.
type standalone struct {
	*topology.Topology
	tb     testing.TB
	cancel context.CancelFunc
	ended  chan struct{}
	err    error // Run's, once ended is closed

	mu      sync.Mutex
	records []kafka.Record
}

// newStandalone declares an empty topology. Runs with the same folder share their checkpoints.
func newStandalone(tb testing.TB, dir string) *standalone {
	log := slog.New(slog.NewTextHandler(tb.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	return &standalone{tb: tb, ended: make(chan struct{}), Topology: topology.New("standalone",
		topology.DataDir(dir), topology.Logger(log), topology.CheckpointEvery(200*time.Millisecond), topology.DrainTimeout(patience))}
}

// startReading runs a topology that keeps every record that it reads.
func startReading(tb testing.TB, cfg kafka.Config, tasks int) *standalone {
	s := newStandalone(tb, tb.TempDir())
	records := topology.AddSpout(s.Topology, "source", kafka.Spout(cfg), topology.Tasks(tasks))
	topology.AddBolt(s.Topology, "keep", records.Shuffle(), bolt.Sink(func(_ *topology.Context, r kafka.Record) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.records = append(s.records, r)
		return nil
	}))
	s.start()
	return s
}

func (s *standalone) start() {
	var ctx context.Context
	ctx, s.cancel = context.WithCancel(context.Background())
	go func() {
		defer close(s.ended)
		s.err = topology.Run(ctx, s.Topology)
	}()
	s.tb.Cleanup(func() {
		s.cancel()
		<-s.ended
	})
}

// wantRunning fails the test if the run has ended.
func (s *standalone) wantRunning() {
	s.tb.Helper()
	select {
	case <-s.ended:
		s.tb.Fatalf("the run has ended by itself: %v", s.err)
	default:
	}
}

// wait waits for the run to end without an error.
func (s *standalone) wait() {
	s.tb.Helper()
	select {
	case <-s.ended:
		check(s.tb, s.err)
	case <-time.After(patience):
		s.tb.Fatal("the run does not end")
	}
}

func (s *standalone) drain() {
	s.tb.Helper()
	s.wantRunning()
	s.cancel()
	s.wait()
}

// values returns the values that have been read, sorted, with any repeats.
func (s *standalone) values() (values []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.records {
		values = append(values, string(r.Value))
	}
	slices.Sort(values)
	return values
}

func wantValues(tb testing.TB, got []string, want ...[]string) {
	tb.Helper()
	all := slices.Sorted(slices.Values(slices.Concat(want...)))
	if len(all) == 0 || !slices.Equal(got, all) {
		tb.Errorf("got %d values, starting %q; want %d, starting %q", len(got), got[:min(5, len(got))], len(all), all[:min(5, len(all))])
	}
}
