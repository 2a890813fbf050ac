package nimbus_test

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/privatepb"
	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/nimbus"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func (d *daemon) unreachable(t *testing.T) (hosts []string) {
	for _, n := range must(d.api.Nodes(t.Context(), &topov1.NodesRequest{})).GetNodes() {
		if n.GetUnreachable() {
			hosts = append(hosts, n.GetHost().GetId())
		}
	}
	return hosts
}

// lossyHost fails so many pings, and then answers.
type lossyHost struct {
	privatepb.UnimplementedSupervisorServer
	failures atomic.Int64
}

func (h *lossyHost) Probe(context.Context, *privatepb.ProbeRequest) (*privatepb.ProbeResponse, error) {
	if h.failures.Add(-1) >= 0 {
		return nil, status.Error(codes.DeadlineExceeded, "too slow")
	}
	return &privatepb.ProbeResponse{}, nil
}

func TestNewWorkersGoOnlyToHostsThatAnswer(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), startEtcd(t, 0)
	f := startFleet(t, store.addr, 0)
	d := startNimbus(t, nimbus.Config{Etcd: []string{store.addr}})
	standby := startNimbus(t, nimbus.Config{Etcd: []string{store.addr}})
	submit := func(name string) error {
		_, err := d.api.Submit(ctx, &topov1.SubmitRequest{Name: name, Graph: must(pipeline(0).Graph())})
		return err
	}
	join := func(id string, failures int64) (host *lossyHost, leave func()) {
		host = new(lossyHost)
		host.failures.Store(failures)
		listener, server := must(endpoint.Listen(advice.Listen, "127.0.0.1:0", "", false)), grpc.NewServer()
		privatepb.RegisterSupervisorServer(server, host)
		background(t, func(ctx context.Context) error { return endpoint.Serve(ctx, server, listener) })
		leave = background(t, func(ctx context.Context) error {
			return f.mirror.Register(ctx, quiet, &topov1.Host{Id: id, Address: listener.Address()}, nil, func() {})
		})
		f.await(func(snap *etcdstate.Snapshot) bool { return snap.Hosts[id] != nil })
		return host, leave
	}

	_, leave := join("slow-once", 1)
	silent, _ := join("silent", 1<<30)
	must(0, submit("early")) // before the pings have a result
	snap := f.await(func(snap *etcdstate.Snapshot) bool { return snap.Assignment("early") != nil })
	if hosts := snap.Assignment("early").GetHosts(); slices.Contains(hosts, "silent") {
		t.Fatalf("it runs on %v", hosts)
	}
	if hosts := standby.unreachable(t); !slices.Equal(hosts, []string{"silent"}) {
		t.Errorf("the standby lists %v as unreachable", hosts)
	}

	leave()
	f.await(func(snap *etcdstate.Snapshot) bool { return len(snap.Hosts) == 1 })
	if err := submit("late"); err == nil || !strings.Contains(err.Error(), "does not answer nimbus (silent at 127.0.0.1:") {
		t.Errorf("got %v", err)
	}
	silent.failures.Store(0)
	poll.Until(t, "the host to take workers", func() bool { return submit("late") == nil })
}
