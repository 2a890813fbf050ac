package nimbus

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/leader"
	"github.com/topo/topo/internal/cluster/scheduler"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Nodes implements topov1.NimbusServer.
func (s *server) Nodes(ctx context.Context, _ *topov1.NodesRequest) (*topov1.NodesResponse, error) {
	snap, err := s.read(ctx)
	if err != nil {
		return nil, err
	}
	if snap, err = recalled(s.store.RecallAbsentHosts(ctx, snap)); err != nil {
		return nil, err
	}
	return &topov1.NodesResponse{Nodes: scheduler.Nodes(snap), Leader: snap.Leader}, nil
}

// ResumeNode implements topov1.NimbusServer.
func (s *server) ResumeNode(ctx context.Context, req *topov1.ResumeNodeRequest) (*topov1.ResumeNodeResponse, error) {
	_, err := s.change(ctx, func(snap *etcdstate.Snapshot) (*etcdstate.Change, error) {
		return leader.ResumeNode(snap, req.GetHost())
	})
	return &topov1.ResumeNodeResponse{}, err
}

// DrainNode implements topov1.NimbusServer.
func (s *server) DrainNode(ctx context.Context, req *topov1.DrainNodeRequest) (*topov1.DrainNodeResponse, error) {
	host, resp := req.GetHost(), &topov1.DrainNodeResponse{}
	var before *etcdstate.Snapshot
	revision, err := s.change(ctx, func(snap *etcdstate.Snapshot) (*etcdstate.Change, error) {
		snap, err := recalled(s.store.RecallHost(ctx, snap, host))
		if err != nil {
			return nil, err
		}
		before, resp.Topologies = snap, scheduler.TopologiesOn(snap, host)
		return leader.DrainNode(snap, req)
	})
	if err != nil {
		return nil, err
	}
	snap, err := s.awaitEmptyHost(ctx, host, revision)
	if err != nil {
		return nil, err
	}
	resp.Outcomes = s.awaitMoves(ctx, before, snap, resp.GetTopologies())
	if req.GetLeaveDeadLetters() {
		return resp, nil
	}
	if resp.Heir, resp.DeadLetters, err = s.evacuate(ctx, snap, host); err != nil {
		return nil, status.Errorf(codes.FailedPrecondition, "%s has no workers now, but still has dead letters: %s; "+
			"keep its folder and drain it again, or pass --leave-dead-letters", host, status.Convert(err).Message())
	}
	return resp, nil
}

// awaitEmptyHost returns the first snapshot, from the given revision on, in which no worker is assigned to a cordoned
// host. It returns an error as soon as the host is resumed or a topology cannot leave it.
func (s *server) awaitEmptyHost(ctx context.Context, host string, revision int64) (*etcdstate.Snapshot, error) {
	var obstacle error
	snap, err := s.mirror.Await(ctx, func(snap *etcdstate.Snapshot) bool {
		if snap.Revision < revision {
			return false
		}
		if snap.Cordons[host] == nil {
			obstacle = status.Errorf(codes.Aborted, "%s was resumed before it had drained", host)
		} else if err := scheduler.CheckDrain(snap, host); err != nil {
			obstacle = status.Errorf(codes.Aborted, "%s stays closed, and its workers move when they can: %v", host, err)
		}
		tenants := scheduler.TopologiesOn(snap, host)
		for _, name := range tenants {
			if failure := snap.Assignment(name).GetFailure(); failure.GetEpoch() >= uint64(revision) {
				obstacle = status.Errorf(codes.Aborted, "%s stays closed, but %s could not leave it and will try again: %s",
					host, name, failure.GetError())
			}
		}
		return obstacle != nil || len(tenants) == 0
	})
	if err != nil {
		return nil, status.FromContextError(err).Err()
	}
	return snap, obstacle
}

// evacuate tells a host that has no workers to send its dead letters to the open host that has the fewest workers.
func (s *server) evacuate(ctx context.Context, snap *etcdstate.Snapshot, host string) (recipient string, moved uint64, err error) {
	open := slices.DeleteFunc(scheduler.Nodes(snap), func(n *topov1.Node) bool {
		return !n.GetLive() || n.GetUnreachable() || n.GetCordon() != nil || n.GetHost().GetProblem() != ""
	})
	if len(open) > 0 {
		recipient = slices.MinFunc(open, func(a, b *topov1.Node) int { return int(a.GetWorkers()) - int(b.GetWorkers()) }).GetHost().GetId()
	}
	if snap.Hosts[host] == nil {
		return "", 0, status.Error(codes.Unavailable, "its supervisor is lost")
	}
	// A topology's pins list the hosts that may hold its dead letters. Add the recipient before the move and remove the
	// old host after it, so that the list is complete even if the move fails halfway.
	err = s.editPinnedHosts(ctx, host, func(hosts []string) []string { return distinct(append(hosts, cmp.Or(recipient, host))) })
	if err != nil {
		return "", 0, err
	}
	resp, err := privatepb.NewSupervisorClient(s.supervisor(snap, host)).Evacuate(ctx, &privatepb.EvacuateRequest{Heir: recipient})
	if err != nil {
		return "", 0, err
	}
	return recipient, resp.GetDeadLetters(), s.editPinnedHosts(ctx, host, func(hosts []string) []string {
		return slices.DeleteFunc(hosts, func(id string) bool { return id == host })
	})
}

// editPinnedHosts applies edit to the list of hosts in every topology's pins that list the given host.
func (s *server) editPinnedHosts(ctx context.Context, host string, edit func([]string) []string) error {
	snap, err := s.read(ctx)
	if err != nil {
		return err
	}
	snap, err = recalled(s.store.RecallHost(ctx, snap, host))
	if err != nil {
		return err
	}
	for name, pins := range snap.Pins {
		if !slices.Contains(pins.GetHosts(), host) || snap.CheckReadable(name) != nil {
			continue
		}
		_, err := s.changeName(ctx, name, func(snap *etcdstate.Snapshot) (*etcdstate.Change, error) {
			if snap.Pins[name] == nil { // the name has been forgotten since
				return nil, nil
			}
			pins := proto.CloneOf(snap.Pins[name])
			pins.Hosts = edit(pins.GetHosts())
			if proto.Equal(pins, snap.Pins[name]) {
				return nil, nil
			}
			return &etcdstate.Change{Name: name, Reason: "noted where the dead letters of " + host + " go", Pins: pins}, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
