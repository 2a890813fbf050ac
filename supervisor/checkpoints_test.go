package supervisor_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/localetcd"
	"github.com/topo/topo/internal/testkit/poll"
	topov1 "github.com/topo/topo/proto/topo/v1"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/supervisor"
	"github.com/topo/topo/topology"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestATopologyThatHasLostItsStoreDoesNotStartEmpty(t *testing.T) {
	ctx := t.Context()
	server, err := localetcd.Start(ctx, t.TempDir())
	check(t, err)
	t.Cleanup(server.Close)
	etcd := []string{server.Addr()}
	api := startNimbus(t, etcd)

	build := func() *topology.Topology {
		top := topology.New("count", topology.Logger(quiet), topology.CheckpointEvery(10*time.Millisecond))
		numbers := topology.AddSpout(top, "numbers", spout.Values(1))
		topology.AddBolt(top, "add", topology.Fields(numbers, func(n int) int { return n }),
			bolt.Sink(func(*topology.Context, int) error { return nil }),
			topology.Keep(topology.NewState[int, int]("counts")))
		return top
	}
	store := filepath.Join(t.TempDir(), "store")
	startHost := func(dir string) func() {
		_, stop := start(t, func(ctx context.Context, ready func(string)) error {
			return supervisor.Run(ctx, supervisor.Config{
				Etcd: etcd, Dir: dir, Checkpoints: store, Logger: quiet, Ready: ready,
				Work: func(ctx context.Context, job supervisor.Job) error { return topology.Work(ctx, build(), job.Ticket) },
			})
		})
		return stop
	}
	dir := t.TempDir()
	stop := startHost(dir)
	graph, err := build().Graph()
	check(t, err)
	_, err = api.Submit(ctx, &topov1.SubmitRequest{Name: "count", Graph: graph, Program: &topov1.Program{}})
	check(t, err)

	cluster, err := etcdstate.Open(etcd, "")
	check(t, err)
	defer cluster.Close()
	poll.Until(t, "the cluster to know of a checkpoint", func() bool { // with no call that asks for a report
		snap, err := cluster.Read(ctx)
		return err == nil && snap.Topologies["count"].GetCheckpointed()
	})
	await := func(what string, ok func(*topov1.WorkerStatus) bool) {
		t.Helper()
		poll.Until(t, what, func() bool {
			st, err := api.Status(ctx, &topov1.StatusRequest{Name: "count"})
			return err == nil && len(st.GetWorkers()) == 1 && ok(st.GetWorkers()[0])
		})
	}
	_, err = api.SetActive(ctx, &topov1.SetActiveRequest{Name: "count"})
	check(t, err)
	await("a later change to reach the supervisor", func(w *topov1.WorkerStatus) bool {
		return w.GetActivity() == topov1.Activity_ACTIVITY_INACTIVE
	})

	stop()
	check(t, os.Rename(store, store+".away"))
	startHost(dir)
	await("a refusal that names the store", func(w *topov1.WorkerStatus) bool {
		return strings.Contains(w.GetLastExit().GetError(), "has taken checkpoints, and "+store)
	})

	check(t, os.Rename(store+".away", store))
	await("a restore", func(w *topov1.WorkerStatus) bool { return w.GetReport().GetCheckpoints().GetCompleted() > 0 })
}
