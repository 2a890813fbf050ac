//go:build services

package hbase_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/bolt/internal/bolttest"
	"github.com/topo/topo/internal/testkit/testserver"
	topov1 "github.com/topo/topo/proto/topo/v1"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

func newTopology(dir string) *topology.Topology {
	return topology.New("test", topology.DataDir(dir), topology.Logger(slog.New(slog.DiscardHandler)))
}

func same(r hbase.Row) (hbase.Row, error) { return r, nil }

func TestBoltWritesGoodRowsAndDeadLettersBadOnes(t *testing.T) {
	t.Parallel()
	one, two := testserver.UniqueName(t), testserver.UniqueName(t)
	rows := numbered(one, 0, 3000)
	rows = append(rows, row(one, "big", strings.Repeat("x", 11<<20)), row("no good", "k", "v"))
	rows = append(rows, numbered(two, 0, 3000)...)

	dir := t.TempDir()
	topo := newTopology(dir)
	source := topology.AddSpout(topo, "rows", spout.Values(rows...))
	topology.AddBolt(topo, "store", source.Shuffle(), hbase.Bolt(shared("5"), same), topology.Tasks(2))
	if err := topology.Run(t.Context(), topo); err != nil {
		t.Fatal(err)
	}

	c := open(t, shared())
	wantTable(t, c, one, numbered(one, 0, 3000)...)
	wantTable(t, c, two, numbered(two, 0, 3000)...)
	reasons := map[string]error{}
	for letter, err := range topology.ReadDeadLetters(filepath.Join(dir, "test")) {
		var r hbase.Row
		if err := errors.Join(err, letter.Decode(&r)); err != nil {
			t.Fatal(err)
		}
		reasons[string(r.Key)] = errors.New(letter.Error)
	}
	if len(reasons) != 2 {
		t.Errorf("dead letters: %v", reasons)
	}
	bolttest.WantError(t, reasons["big"], "too large")
	bolttest.WantError(t, reasons["k"], "is illegal")
}

// A stream is a running topology that writes numbered rows until it is told to end.
type stream struct {
	t       *testing.T
	topo    *topology.Topology
	emitted atomic.Int64
	ending  atomic.Bool
	done    chan error
}

const streamPending = 1000

func startStream(t *testing.T, cfg hbase.Config, table string) *stream {
	s := &stream{t: t, topo: newTopology(t.TempDir()), done: make(chan error, 1)}
	pace := time.Tick(time.Millisecond)
	source := topology.AddSpout(s.topo, "numbers", spout.Func(func(context.Context) (int, error) {
		<-pace
		if s.ending.Load() {
			return 0, io.EOF
		}
		return int(s.emitted.Add(1) - 1), nil
	}), topology.MaxPending(streamPending))
	toRow := func(i int) (hbase.Row, error) { return numbered(table, i, i+1)[0], nil }
	topology.AddBolt(s.topo, "store", source.Shuffle(), hbase.Bolt(cfg, toRow))
	go func() { s.done <- topology.Run(t.Context(), s.topo) }()
	return s
}

func (s *stream) report() *topov1.TaskReport {
	for _, r := range s.topo.Status() {
		if r.GetComponent() == "store" {
			return r
		}
	}
	return nil
}

// awaitProblem waits until the bolt's status gives the cause.
func (s *stream) awaitProblem(cause string) {
	s.t.Helper()
	eventually(s.t, func() error {
		if problems := fmt.Sprint(s.report().GetProblems()); !strings.Contains(problems, cause) {
			return fmt.Errorf("the problems are %s, want %q", problems, cause)
		}
		return nil
	})
}

// awaitFlow waits until more is acked than can have been pending, with no problem left.
func (s *stream) awaitFlow() {
	s.t.Helper()
	start, want := time.Now(), s.report().GetAcked()+streamPending+1
	eventually(s.t, func() error {
		if r := s.report(); r.GetAcked() < want || len(r.GetProblems()) > 0 {
			return fmt.Errorf("no flow: %v", r)
		}
		return nil
	})
	s.t.Logf("flowing after %v", time.Since(start).Round(time.Millisecond))
}

// All outages share one private server, which is slow to start.
func TestBoltRidesOutOutages(t *testing.T) {
	server := testserver.StartHBase(t)
	cfg := shared("3", "6")
	cfg.ZooKeeper, cfg.Timeout = server.Addr(), 2*time.Second
	reader := open(t, cfg)
	s := startStream(t, cfg, "outages")
	s.awaitFlow()

	server.Pause()
	s.awaitProblem("no answer")
	_, err := scan(t, reader, hbase.ScanSpec{Table: "outages"})
	bolttest.WantError(t, err, "no answer")
	server.Resume()
	s.awaitFlow()

	server.Kill()
	unreachable := "ZooKeeper at " + server.Addr() + " is unreachable"
	s.awaitProblem(unreachable)
	goroutines, heap := runtime.NumGoroutine(), liveHeap()
	for range 1000 { // as many tries as a long outage would see
		failsWith(t, reader, unreachable, row("outages", "k", "v"))
	}
	eventually(t, func() error {
		if g, h := runtime.NumGoroutine()-goroutines, liveHeap()-heap; g > 5 || h > 2<<20 {
			return fmt.Errorf("the outage has added %d goroutines and %d bytes", g, h)
		}
		return nil
	})
	server.Start()
	s.awaitFlow()

	if testserver.Long() { // an orderly stop takes half a minute
		server.Stop()
		s.awaitProblem(unreachable)
		time.Sleep(time.Minute) // the outage itself
		server.Start()
		s.awaitFlow()
	}

	s.ending.Store(true)
	if err := <-s.done; err != nil {
		t.Fatal(err)
	}
	n := int(s.emitted.Load())
	if r := s.report(); r.GetAcked() != uint64(n) || r.GetFailed()+r.GetDeadLettered() > 0 {
		t.Errorf("after %d tuples the bolt reports %v", n, r)
	}
	cfg.Timeout = patient
	wantTable(t, open(t, cfg), "outages", numbered("outages", 0, n)...)
}
