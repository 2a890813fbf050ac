package nimbus

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// recheckEvery is the pause between two calls that find out whether a hung supervisor answers again.
	recheckEvery = 250 * time.Millisecond
	// noTopology is a name that none can have. Asking for its workers shows that a supervisor answers, and wakes no worker.
	noTopology = "-"
)

var errHung = errors.New("it has its lease, but has left a call unanswered for " + askTimeout.String())

// hungHosts holds the supervisors that have let askTimeout pass without an answer, and have not answered since. A survey
// does not wait for them again. So one host costs the others one such wait, and not one for each list or sample.
type hungHosts struct {
	peers sync.Map // by peer, the host's id
	added chan struct{}
}

func (h *hungHosts) add(to peer, host string) {
	h.peers.Store(to, host)
	wait.Wake(h.added)
}

func (h *hungHosts) has(to peer) bool {
	_, hung := h.peers.Load(to)
	return hung
}

// recheckHung keeps a call going to each hung supervisor, until ctx ends.
func (s *server) recheckHung(ctx context.Context) {
	var checks sync.WaitGroup
	defer checks.Wait()
	var checked sync.Map
	for {
		select {
		case <-s.hung.added:
		case <-ctx.Done():
			return
		}
		for to, host := range s.hung.peers.Range {
			if _, already := checked.LoadOrStore(to, nil); already {
				continue
			}
			checks.Go(func() {
				s.awaitAnswer(ctx, to.(peer), host.(string))
				s.hung.peers.Delete(to)
				checked.Delete(to)
				wait.Wake(s.hung.added) // it may have been added again between the two
			})
		}
	}
}

// awaitAnswer returns when the supervisor answers or refuses a call, or when that run of it has gone.
func (s *server) awaitAnswer(ctx context.Context, to peer, host string) {
	gone := func(snap *etcdstate.Snapshot, _ <-chan struct{}) bool { return supervisorOf(snap, host) != to }
	for wait.Sleep(ctx, recheckEvery) && !gone(s.mirror.Latest()) {
		s.pool.drop(to) // the connection may be what hangs
		err := s.pool.call(to, func(conn *grpc.ClientConn) error {
			_, err := askWorkers(ctx, conn, noTopology)
			return err
		})
		if !errors.Is(err, errHung) {
			return
		}
	}
}

var errGone = errors.New("it has lost its lease")

// whileListed returns a context that ends, with errGone, once the host no longer has the lease that it has in snap. A dead
// host is found sooner than a call to it fails.
func (s *server) whileListed(ctx context.Context, snap *etcdstate.Snapshot, host string) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	slow := time.AfterFunc(recheckEvery, func() { // nearly every call is over by then
		_, _ = s.mirror.Await(ctx, func(latest *etcdstate.Snapshot) bool { return hasGone(snap, latest, host) })
		cancel(errGone)
	})
	return ctx, func() {
		slow.Stop()
		cancel(nil)
	}
}

// hasGone reports whether a host that is live in one snapshot has lost that lease in another.
func hasGone(before, after *etcdstate.Snapshot, host string) bool {
	return after.Revision > before.Revision && before.Hosts[host] != nil && after.HostLease(host) != before.HostLease(host)
}

// askWorkers returns errHung if the supervisor does not answer in time.
func askWorkers(ctx context.Context, conn *grpc.ClientConn, topology string) ([]*topov1.WorkerStatus, error) {
	// It is no deadline, since gRPC's server would then end the call a moment before this side knows why.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(askTimeout, func() { cancel(errHung) }).Stop()
	resp, err := privatepb.NewSupervisorClient(conn).Workers(ctx, &privatepb.WorkersRequest{Topology: topology})
	if cause := context.Cause(ctx); err != nil && (errors.Is(cause, errHung) || errors.Is(cause, errGone)) {
		return nil, cause
	}
	return resp.GetWorkers(), err
}
