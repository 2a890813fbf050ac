package supervisor_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/cluster/localetcd"
	"github.com/topo/topo/internal/storage/blob"
	"github.com/topo/topo/nimbus"
	topov1 "github.com/topo/topo/proto/topo/v1"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/supervisor"
	"github.com/topo/topo/topology"
)

var quiet = slog.New(slog.DiscardHandler)

// start runs a nimbus or a supervisor, and returns what it says when it is ready and a function that stops it.
func start(t *testing.T, run func(ctx context.Context, ready func(string)) error) (string, func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	ready, done := make(chan string, 1), make(chan error, 1)
	go func() { done <- run(ctx, func(s string) { ready <- s }) }()
	select {
	case s := <-ready:
		stop := sync.OnceFunc(func() {
			cancel()
			if err := <-done; err != nil {
				t.Error(err)
			}
		})
		t.Cleanup(stop)
		return s, stop
	case err := <-done:
		cancel()
		t.Fatal(err)
		return "", nil
	}
}

func startNimbus(t *testing.T, etcd []string) topov1.NimbusClient {
	t.Helper()
	dir := t.TempDir()
	addr, _ := start(t, func(ctx context.Context, ready func(string)) error {
		return nimbus.Run(ctx, nimbus.Config{
			Etcd: etcd, Dir: dir, Listen: "127.0.0.1:0", Logger: quiet, Ready: func(at nimbus.Addresses) { ready(at.API) },
		})
	})
	conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return topov1.NewNimbusClient(conn)
}

func TestEmbeddedCluster(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	server, err := localetcd.Start(ctx, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	etcd := []string{server.Addr()}
	api := startNimbus(t, etcd)

	var sum, starts, working atomic.Int64
	build := func(args []string) *topology.Topology {
		n, _ := strconv.Atoi(args[0])
		top := topology.New("sum", topology.Logger(quiet), topology.Workers(2))
		numbers := topology.AddSpout(top, "numbers", spout.Values(n, 2*n, 3*n))
		topology.AddBolt(top, "add", numbers.Shuffle(), bolt.Sink(func(_ *topology.Context, n int) error {
			sum.Add(int64(n))
			return nil
		}))
		return top
	}
	work := func(ctx context.Context, job supervisor.Job) error {
		if starts.Add(1) == 1 {
			return errors.New("a false start of " + job.Topology)
		}
		working.Add(1)
		defer working.Add(-1)
		return topology.Work(ctx, build(job.Args), job.Ticket)
	}
	dir := filepath.Join(t.TempDir(), "50% #1") // a socket's path is part of a URL
	_, stopSupervisor := start(t, func(ctx context.Context, ready func(string)) error {
		return supervisor.Run(ctx, supervisor.Config{Etcd: etcd, Dir: dir, Work: work, Logger: quiet, Ready: ready})
	})

	args := []string{"7"}
	graph, err := build(args).Graph()
	if err != nil {
		t.Fatal(err)
	}
	submit := &topov1.SubmitRequest{Name: "renamed", Graph: graph, Program: &topov1.Program{Args: args}}
	runToTheEnd := func(wantSum int64) (st *topov1.TopologyStatus) {
		t.Helper()
		_, err := api.Submit(ctx, submit)
		for ; err == nil; time.Sleep(10 * time.Millisecond) {
			st, err = api.Status(ctx, &topov1.StatusRequest{Name: "renamed"})
			w := st.GetWorkers()
			if len(w) == 2 && len(w[0].GetReport().GetTasks()) == 1 && w[0].GetReport().GetTasks()[0].GetFinished() {
				break
			}
		}
		if err != nil || sum.Load() != wantSum {
			t.Fatalf("the sum is %d, want %d: %v", sum.Load(), wantSum, err)
		}
		return st
	}

	st := runToTheEnd(42)
	exits := st.GetWorkers()[0].GetLastExit().GetError() + st.GetWorkers()[1].GetLastExit().GetError()
	if exits != "a false start of renamed" {
		t.Errorf("the last exits say %q", exits)
	}
	if _, err := api.Submit(ctx, submit); status.Code(err) != codes.AlreadyExists {
		t.Errorf("a second submission: %v", err)
	}
	_, err = api.Submit(ctx, &topov1.SubmitRequest{Name: "../x", Graph: graph})
	if status.Code(err) != codes.InvalidArgument {
		t.Errorf("a name that is a path: %v", err)
	}
	upload, err := api.Upload(ctx)
	if err != nil {
		t.Fatal(err)
	}
	_ = upload.Send(&topov1.UploadRequest{Sha256: strings.Repeat("0", 64), Size: blob.MaxSize + 1}) // and nothing follows
	if err := upload.RecvMsg(new(topov1.UploadResponse)); status.Convert(err).Message() != blob.ErrTooLarge.Error() {
		t.Errorf("an upload that announces too much: %v", err)
	}
	standby := startNimbus(t, etcd)
	_, err = standby.Kill(ctx, &topov1.KillRequest{Name: "renamed"})
	if !strings.Contains(status.Convert(err).Message(), "use the leader") {
		t.Errorf("a kill through a standby: %v", err)
	}

	outcome, err := api.Kill(ctx, &topov1.KillRequest{Name: "renamed"})
	if err != nil || !outcome.GetWorkers()[0].GetDrained() || !outcome.GetWorkers()[1].GetDrained() || working.Load() != 0 {
		t.Errorf("the kill gave %v, %v and left %d workers", outcome, err, working.Load())
	}

	runToTheEnd(84)
	stopSupervisor()
	if working.Load() != 0 {
		t.Errorf("%d workers outlived Run", working.Load())
	}
}

// exampleCluster starts etcd and a nimbus for an Example, which has no testing.T, and submits the topology as soon as a
// host can take it. It returns etcd's address and an unused folder.
func exampleCluster(build func([]string) *topology.Topology, args ...string) (etcd, dir string, cleanUp func()) {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	graph, err := build(args).Graph()
	check(err)
	root, err := os.MkdirTemp("", "example")
	check(err)
	ctx, cancel := context.WithCancel(context.Background())
	server, err := localetcd.Start(ctx, root)
	check(err)
	submit := func(at nimbus.Addresses) {
		conn, err := grpc.NewClient(at.API, grpc.WithTransportCredentials(insecure.NewCredentials()))
		check(err)
		defer conn.Close()
		req := &topov1.SubmitRequest{Graph: graph, Program: &topov1.Program{Args: args}}
		for range 1500 {
			_, err = topov1.NewNimbusClient(conn).Submit(ctx, req)
			if err == nil || !wait.Sleep(ctx, 20*time.Millisecond) {
				return
			}
		}
		check(err)
	}
	var running sync.WaitGroup
	running.Go(func() {
		check(nimbus.Run(ctx, nimbus.Config{
			Etcd: []string{server.Addr()}, Dir: filepath.Join(root, "nimbus"), Listen: "127.0.0.1:0", Logger: quiet, Ready: submit,
		}))
	})
	return server.Addr(), filepath.Join(root, "host"), func() {
		cancel()
		running.Wait()
		server.Close()
		_ = os.RemoveAll(root)
	}
}
