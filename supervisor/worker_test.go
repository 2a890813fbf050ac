package supervisor

// These tests run a supervisor without etcd, and assign its workers themselves.

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/cluster/depot"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/program"
	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/privatepb"
	"github.com/topo/topo/internal/storage/blob"
	topov1 "github.com/topo/topo/proto/topo/v1"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

func offline(t *testing.T, cfg Config) *supervisor {
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	s := newSupervisor(cfg)
	if err := s.setUpEnvironment(); err != nil {
		t.Fatal(err)
	}
	s.dir, s.host, s.mirror = t.TempDir(), &topov1.Host{Id: "h"}, etcdstate.NewMirror(nil)
	s.monitor = s.newMonitor()
	return s
}

// serveOffline has s serve its workers and reconcile them, until the test ends.
func serveOffline(t *testing.T, s *supervisor) {
	socket := newControlSocket(s.dir, "h", false)
	var err error
	s.listener, err = endpoint.Listen(advice.Listen, "127.0.0.1:0", "", false)
	if err := errors.Join(err, socket.listen()); err != nil {
		t.Fatal(err)
	}
	if s.blobs, err = depot.Open(filepath.Join(s.dir, "blobs"), nil); err != nil {
		t.Fatal(err)
	}
	s.target, s.trust = socket.target(), s.workersTrust()
	server := endpoint.NewServer(s.trust, s.log)
	privatepb.RegisterWorkerControlServer(server, s)
	ctx, stop := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { _ = s.serveControl(ctx, server, socket) })
	serving.Go(func() { s.logs.run(ctx, s.log) })
	serving.Go(func() {
		for wait.Sleep(ctx, 5*time.Millisecond) {
			s.change(func() { s.step(serve, time.Time{}) })
		}
	})
	t.Cleanup(func() {
		s.change(func() { s.assign(etcdstate.NewSnapshot()) })
		s.until(t, "all workers are gone", func() bool { return len(s.workers) == 0 && len(s.lastJobs) == 0 })
		stop()
		serving.Wait()
		socket.close(false)
		_ = s.listener.Close()
	})
}

func (s *supervisor) change(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// until waits for ok, which it calls under the mutex. It fails too if that is held for long.
func (s *supervisor) until(t *testing.T, what string, ok func() bool) {
	t.Helper()
	if !withTimeout(time.Minute, func() (met bool) {
		for giveUp := time.Now().Add(time.Minute); !met && time.Now().Before(giveUp); time.Sleep(5 * time.Millisecond) {
			s.change(func() { met = ok() })
		}
		return met
	}) {
		t.Fatalf("gave up waiting until %s", what)
	}
}

func (s *supervisor) add(spec *privatepb.WorkerSpec) *worker {
	w := s.newWorker(&privatepb.WorkerRecord{Spec: spec})
	s.change(func() { s.workers[w.id] = w })
	return w
}

func idle() *topology.Topology {
	t := topology.New("idle")
	values := topology.AddSpout(t, "in", spout.Values[int]())
	topology.AddBolt(t, "out", values.Shuffle(), func(context.Context, topology.Task) (topology.Bolt[int, topology.None], error) {
		return discard{}, nil
	})
	return t
}

type discard struct{}

func (discard) Execute(*topology.Context, int, topology.None) error { return nil }

func idleSpec(t *testing.T, name string) *privatepb.WorkerSpec {
	graph, err := idle().Graph()
	if err != nil {
		t.Fatal(err)
	}
	here := &topov1.TaskWorkers{Workers: []uint32{0}}
	return &privatepb.WorkerSpec{DrainTimeout: durationpb.New(time.Second), Orders: &privatepb.Orders{
		Topology: name, Deployment: name, Epoch: 1, Fingerprint: graph.GetFingerprint(), Workers: []string{""},
		Tasks: map[string]*topov1.TaskWorkers{"in": here, "out": here}, Activity: topov1.Activity_ACTIVITY_ACTIVE,
	}}
}

func (w *worker) runs() bool {
	return w.run != nil && w.run.report.GetPhase() == topov1.WorkerPhase_WORKER_PHASE_RUNNING
}

// hangingDisk holds every write from when it is told to hang until the test is over.
type hangingDisk struct {
	hangs atomic.Bool
	over  <-chan struct{}
}

func (d *hangingDisk) Write(p []byte) (int, error) {
	if d.hangs.Load() {
		<-d.over
	}
	return len(p), nil
}

func TestDiskThatHangsHoldsUpNoOrderFenceOrReport(t *testing.T) {
	disk := &hangingDisk{over: t.Context().Done()}
	s := offline(t, Config{
		Logger: slog.New(slog.NewTextHandler(disk, nil)),
		Work:   func(ctx context.Context, job Job) error { return topology.Work(ctx, idle(), job.Ticket) },
	})
	s.writeRecord = func(path string, record *privatepb.WorkerRecord) error {
		_, _ = disk.Write(nil)
		return writeRecord(path, record)
	}
	serveOffline(t, s)
	paused, fenced := s.add(idleSpec(t, "paused")), s.add(idleSpec(t, "fenced"))
	s.until(t, "both run", func() bool { return paused.runs() && fenced.runs() })

	disk.hangs.Store(true)
	late := s.add(idleSpec(t, "late"))
	s.until(t, "a new worker waits for the disk", func() bool { return late.record.GetToken() != "" })
	s.change(func() {
		paused.record.Spec = idleSpec(t, "paused")
		paused.record.Spec.Orders.Activity = topov1.Activity_ACTIVITY_INACTIVE
		paused.saveOrWarn()
		fenced.assigned, late.assigned = false, false
	})
	s.until(t, "the fenced workers are gone", func() bool { return len(s.workers) == 1 })
	resp, err := s.Workers(t.Context(), &privatepb.WorkersRequest{Topology: "paused"})
	if err != nil || !resp.GetWorkers()[0].GetFresh() || resp.GetWorkers()[0].GetActivity() != topov1.Activity_ACTIVITY_INACTIVE {
		t.Errorf("got %v, %v", resp, err)
	}
}

// A process that the next test starts hangs here, on the main goroutine, as in a program's own set-up.
func init() {
	if os.Getenv("HANG_AT_START") != "" {
		os.Stderr.WriteString("connecting with " + os.Getenv("HANG_AT_START") + "\n")
		connectForEver()
	}
}

//go:noinline
func connectForEver() { time.Sleep(time.Hour) }

func TestWorkerThatHangsBeforeItAttachesIsKilledWithItsStack(t *testing.T) {
	env := t.TempDir() + "/env"
	if err := os.WriteFile(env, []byte("HANG_AT_START=hunter2"), 0o600); err != nil {
		t.Fatal(err)
	}
	s := offline(t, Config{EnvFiles: map[string][]string{"": {env}}})
	serveOffline(t, s)
	self, err := os.Open(os.Args[0])
	if err != nil {
		t.Fatal(err)
	}
	defer self.Close()
	digest, err := blob.Digest(self)
	_, unsought := self.Seek(0, 0)
	if err := errors.Join(err, unsought, s.blobs.Put(digest, self)); err != nil {
		t.Fatal(err)
	}
	spec := idleSpec(t, "t")
	spec.Program = &topov1.Program{Binary: digest, Platform: program.Platform}
	w := s.add(spec)
	s.until(t, "it hangs", func() bool {
		text, _ := os.ReadFile(w.logPath)
		return len(text) > 0 && w.run.alive
	})
	s.change(func() { w.run.since = w.run.since.Add(-firstStartLimit) })
	s.until(t, "it is replaced", func() bool { return w.record.GetRestarts() == 1 && w.run != nil && w.run.alive })
	s.until(t, "its record is saved", func() bool { return len(s.lastJobs) == 0 })
	s.change(func() {
		if left := time.Until(w.expectedHang().at); left <= firstStartLimit {
			t.Errorf("its second start has only %v", left)
		}
	})

	data, err := os.ReadFile(w.recordPath())
	var record privatepb.WorkerRecord
	if err := errors.Join(err, etcdstate.Decode(data, &record)); err != nil || len(record.GetExits()) != 1 {
		t.Fatalf("the record is %v: %v", &record, err)
	}
	exit := record.GetExits()[0]
	if !strings.Contains(exit.GetError(), "did not reach topology.Main within 30s") || !exit.GetStartTimeout() || endedItself(exit) ||
		!strings.Contains(exit.GetOutput(), "connecting with [secret]") || !strings.Contains(exit.GetOutput(), "connectForEver") {
		t.Errorf("got %v", exit)
	}
	if history, err := s.readHistory("t"); err != nil || len(history.Values)+len(history.Digests) == 0 {
		t.Errorf("a later supervisor would not know its secret: %v", err)
	}
}

func TestOnlyAnEndThatNoSupervisorSawIsAnInterruption(t *testing.T) {
	var s, embedded supervisor
	embedded.cfg.Work = func(context.Context, Job) error { return nil }
	for last, want := range map[*topov1.WorkerExit]bool{
		nil: true, {Status: statusUnattended}: true, {Status: "signal: killed"}: false, {Status: "exit status 2"}: false,
	} {
		if got, inProcess := s.interrupted(last), embedded.interrupted(last); got != want || inProcess {
			t.Errorf("after %v: got %t, and %t for a worker in the supervisor's process", last, got, inProcess)
		}
	}
}
