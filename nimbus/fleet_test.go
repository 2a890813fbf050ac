package nimbus_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/stats"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/privatepb"
	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/rig"
	"github.com/topo/topo/internal/testkit/testserver"
	topov1 "github.com/topo/topo/proto/topo/v1"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

type discard struct{}

func (discard) Write(context.Context, []int) error { return nil }

// pipeline has 8 tasks on 3 workers. It reads so many values, and then waits.
func pipeline(values int, options ...topology.Setting) *topology.Topology {
	top := topology.New("pipeline", append(options, topology.Logger(quiet), topology.Workers(3))...)
	var read atomic.Int64
	source := topology.AddSpout(top, "source", spout.Func(func(ctx context.Context) (int, error) {
		if n := int(read.Add(1)); n <= values {
			return n, nil
		}
		<-ctx.Done()
		return 0, ctx.Err()
	}), topology.Tasks(2))
	parsed := topology.AddBolt(top, "parse", source.Shuffle(), bolt.Func(func(c *topology.Context, n int, out topology.Stream[int]) error {
		c.Task().Counter("parsed").Add(1)
		out.Emit(c, n)
		return nil
	}), topology.Tasks(4))
	topology.AddBolt(top, "store", parsed.Shuffle(),
		bolt.Batch(bolt.BatchConfig[int]{}, func(context.Context, topology.Task) (discard, error) { return discard{}, nil }), topology.Tasks(2))
	return top
}

// realReports runs a pipeline, and returns what its tasks report when they have done all their work.
func realReports(tb testing.TB) (reports []*topov1.TaskReport) {
	const values = 20_000
	top := pipeline(values, topology.DataDir(tb.TempDir()))
	stop := background(tb, func(ctx context.Context) error { return topology.Run(ctx, top) })
	defer stop()
	poll.Until(tb, "every ack", func() bool {
		var acked uint64
		reports = top.Status()
		for _, r := range reports {
			acked += r.GetAcked()
		}
		return acked == 3*values
	})
	for _, r := range reports { // as if that had taken longer
		r.Times.Idle, r.Recent.Times.Idle = 3600, 10
	}
	return reports
}

// fleet is many simulated supervisors. Each has its own lease, port and server, but they share one mirror and run nothing.
type fleet struct {
	tb      testing.TB
	store   *etcdstate.Store
	mirror  *etcdstate.Mirror
	reports []*topov1.TaskReport
	hosts   []*simulatedHost
}

type simulatedHost struct {
	privatepb.UnimplementedSupervisorServer
	id, addr           string
	leave, stopServing func()

	old              atomic.Bool  // it answers as the first release did
	hang             sync.RWMutex // it answers nothing while this is locked
	calls            atomic.Int64
	accepted, closed atomic.Int64 // connections
	// replies holds them by topology, already encoded: real supervisors would not do that on nimbus's cores.
	replies atomic.Pointer[map[string][]byte]
}

func startFleet(tb testing.TB, etcd string, hosts int) *fleet {
	f := &fleet{tb: tb, store: must(etcdstate.Open([]string{etcd}, "")), reports: realReports(tb)}
	tb.Cleanup(f.store.Close)
	f.mirror = etcdstate.NewBriefMirror(f.store)
	background(tb, func(ctx context.Context) error { return f.mirror.Run(ctx, quiet) })
	for i := range hosts {
		h := &simulatedHost{id: fmt.Sprintf("host-%03d", i), addr: testserver.FreeAddr(tb)}
		h.replies.Store(&map[string][]byte{})
		h.serve(tb)
		h.leave = background(tb, func(ctx context.Context) error {
			return f.mirror.Register(ctx, quiet, &topov1.Host{Id: h.id, Address: h.addr}, nil, func() {})
		})
		f.hosts = append(f.hosts, h)
	}
	f.await(func(snap *etcdstate.Snapshot) bool { return len(snap.Hosts) == hosts })
	return f
}

func (f *fleet) await(ok func(*etcdstate.Snapshot) bool) *etcdstate.Snapshot {
	ctx, cancel := context.WithTimeout(f.tb.Context(), 5*rig.Patience)
	defer cancel()
	return must(f.mirror.Await(ctx, ok))
}

// submit submits so many pipelines, and returns when all of their workers seem to run.
func (f *fleet) submit(d *daemon, topologies int) {
	graph := must(pipeline(0).Graph())
	var submits errgroup.Group
	submits.SetLimit(8)
	for i := range topologies {
		submits.Go(func() error {
			_, err := d.api.Submit(f.tb.Context(), &topov1.SubmitRequest{Name: fmt.Sprintf("pipeline-%04d", i), Graph: graph})
			return err
		})
	}
	must(0, submits.Wait())
	f.startWorkers(f.await(func(snap *etcdstate.Snapshot) bool { return len(snap.Assignments) == topologies }))
}

// startWorkers publishes a notice for each worker that snap assigns, and has its host report it as running.
func (f *fleet) startWorkers(snap *etcdstate.Snapshot) {
	replies := map[string]map[string][]byte{} // by host
	for _, h := range f.hosts {
		replies[h.id] = map[string][]byte{}
	}
	var notices errgroup.Group
	notices.SetLimit(64)
	for name, a := range snap.Assignments {
		for i, host := range a.GetHosts() {
			w := f.workerStatus(name, a, uint32(i))
			// Two encoded messages, one after the other, are one that has the workers of both.
			reply := must(proto.Marshal(&privatepb.WorkersResponse{Workers: []*topov1.WorkerStatus{w}}))
			replies[host][name] = append(replies[host][name], reply...)
			replies[host]["*"] = append(replies[host]["*"], reply...)
			notice := &privatepb.WorkerNotice{Deployment: a.GetDeployment(), Epoch: a.GetEpoch(), Address: w.GetAddress()}
			notices.Go(func() error { return f.store.PublishNotice(f.tb.Context(), snap, name, i, notice) })
		}
	}
	must(0, notices.Wait())
	for _, h := range f.hosts {
		h.replies.Store(new(replies[h.id]))
	}
}

func (f *fleet) workerStatus(name string, a *topov1.Assignment, index uint32) *topov1.WorkerStatus {
	const address = "127.0.0.1:0" // at which nothing can listen
	report := &topov1.WorkerReport{Pid: 4242, Phase: topov1.WorkerPhase_WORKER_PHASE_RUNNING, Address: address, Started: timestamppb.Now()}
	report.Tasks = slices.DeleteFunc(slices.Clone(f.reports), func(r *topov1.TaskReport) bool {
		return a.GetTasks()[r.GetComponent()].GetWorkers()[r.GetIndex()] != index
	})
	return &topov1.WorkerStatus{
		Topology: name, Deployment: a.GetDeployment(), Epoch: a.GetEpoch(), Index: index, Host: a.GetHosts()[index],
		State: topov1.WorkerState_WORKER_STATE_ALIVE, Pid: 4242, Address: address, Report: report, Fresh: true,
		Activity: topov1.Activity_ACTIVITY_ACTIVE, DataDir: "/var/lib/topo-supervisor/topologies/" + name,
		Log: fmt.Sprintf("/var/lib/topo-supervisor/logs/%s/worker-%d.log", name, index),
	}
}

func (h *simulatedHost) serve(tb testing.TB) {
	listener := must(net.Listen("tcp", h.addr))
	server := grpc.NewServer(grpc.StatsHandler(h))
	privatepb.RegisterSupervisorServer(server, h)
	h.stopServing = background(tb, func(ctx context.Context) error { return endpoint.Serve(ctx, server, listener) })
}

func (h *simulatedHost) Workers(_ context.Context, req *privatepb.WorkersRequest) (*privatepb.WorkersResponse, error) {
	if req.GetTopology() != "-" {
		h.calls.Add(1)
	}
	h.hang.RLock()
	defer h.hang.RUnlock()
	resp, reply := &privatepb.WorkersResponse{}, (*h.replies.Load())[req.GetTopology()]
	switch {
	case !h.old.Load():
		resp.ProtoReflect().SetUnknown(reply)
	case req.GetTopology() != "*":
		must(0, proto.Unmarshal(reply, resp))
		for _, w := range resp.GetWorkers() {
			w.Topology = ""
		}
	}
	return resp, nil
}

func (h *simulatedHost) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context { return ctx }
func (h *simulatedHost) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context {
	return ctx
}
func (h *simulatedHost) HandleRPC(context.Context, stats.RPCStats) {}

func (h *simulatedHost) HandleConn(_ context.Context, event stats.ConnStats) {
	if _, begins := event.(*stats.ConnBegin); begins {
		h.accepted.Add(1)
	} else {
		h.closed.Add(1)
	}
}
