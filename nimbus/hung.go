package nimbus

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/topo/topo/internal/state"
	"github.com/topo/topo/internal/wait"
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
	gone := func(snap *state.Snapshot, _ <-chan struct{}) bool { return supervisorOf(snap, host) != to }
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

// askWorkers returns errHung if the supervisor does not answer in time.
func askWorkers(ctx context.Context, conn *grpc.ClientConn, topology string) ([]*topov1.WorkerStatus, error) {
	// It is no deadline, since gRPC's server would then end the call a moment before this side knows why.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(askTimeout, func() { cancel(errHung) }).Stop()
	resp, err := topov1.NewSupervisorClient(conn).Workers(ctx, &topov1.WorkersRequest{Topology: topology})
	if err != nil && errors.Is(context.Cause(ctx), errHung) {
		return nil, errHung
	}
	return resp.GetWorkers(), err
}
