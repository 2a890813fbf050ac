package supervisor

import (
	"context"
	"net"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/liveness"
	"github.com/topo/topo/internal/rpc/privatepb"
)

// heardFromWait is the total time that this host's workers have to report whether they still hear from a suspect host.
const heardFromWait = 250 * time.Millisecond

// Probe implements privatepb.SupervisorServer.
func (s *supervisor) Probe(ctx context.Context, req *privatepb.ProbeRequest) (*privatepb.ProbeResponse, error) {
	suspect := req.GetHost()
	snap, _ := s.mirror.Latest()
	if snap == nil || snap.Hosts[suspect] == nil {
		return nil, status.Errorf(codes.NotFound, "this supervisor knows of no live host %.80q", suspect)
	}
	unreachable := liveness.Unreachable(ctx, new(net.Dialer).DialContext, liveness.Addresses(snap, suspect)...)
	return &privatepb.ProbeResponse{Unreachable: unreachable && !s.hearsFrom(ctx, snap, suspect)}, nil
}

// hearsFrom reports whether a worker on this host still receives messages from a worker on the suspect. A saturated
// link can drop new connections for seconds while its existing streams continue.
func (s *supervisor) hearsFrom(ctx context.Context, snap *etcdstate.Snapshot, suspect string) bool {
	ctx, cancel := context.WithTimeout(ctx, heardFromWait)
	defer cancel()
	for name, a := range snap.Assignments {
		hosts := a.GetHosts()
		if !slices.Contains(hosts, suspect) || !slices.Contains(hosts, s.host.GetId()) {
			continue
		}
		onSuspect := func(peer uint32) bool { return int(peer) < len(hosts) && hosts[peer] == suspect }
		resp, _ := s.Workers(ctx, &privatepb.WorkersRequest{Topology: name}) // an error leaves it empty
		for _, w := range resp.GetWorkers() {
			if w.GetFresh() && w.GetEpoch() == a.GetEpoch() && slices.ContainsFunc(w.GetReport().GetHeardFrom(), onSuspect) {
				return true
			}
		}
	}
	return false
}
