package leader

import (
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/scheduler"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// DrainNode returns the change that cordons a host, or nil if it is cordoned already.
func DrainNode(snap *etcdstate.Snapshot, req *topov1.DrainNodeRequest) (*etcdstate.Change, error) {
	host := req.GetHost()
	if err := checkKnown(snap, host); err != nil {
		return nil, err
	}
	if err := scheduler.CheckDrain(snap, host); err != nil {
		return nil, status.Errorf(codes.FailedPrecondition, "%s cannot be drained: %v", host, err)
	}
	if snap.Hosts[host] == nil && !req.GetLeaveDeadLetters() {
		return nil, status.Errorf(codes.FailedPrecondition, "%s is lost, so its dead letters cannot be moved: "+
			"start its supervisor again, or pass --leave-dead-letters", host)
	}
	if snap.Cordons[host] != nil {
		return nil, nil
	}
	return &etcdstate.Change{Host: host, Reason: "closed the host", Cordon: &topov1.Cordon{Since: timestamppb.Now()}}, nil
}

// ResumeNode returns the change that removes a host's cordon, or nil if it has none.
func ResumeNode(snap *etcdstate.Snapshot, host string) (*etcdstate.Change, error) {
	if err := checkKnown(snap, host); err != nil || snap.Cordons[host] == nil {
		return nil, err
	}
	return &etcdstate.Change{Host: host, Reason: "opened the host to workers"}, nil
}

// checkKnown accepts a host that is live or cordoned, or that has had a worker and so may hold dead letters.
func checkKnown(snap *etcdstate.Snapshot, host string) error {
	known := snap.Hosts[host] != nil || snap.Cordons[host] != nil || len(scheduler.TopologiesOn(snap, host)) > 0
	for _, pins := range snap.Pins {
		known = known || slices.Contains(pins.GetHosts(), host)
	}
	if !known {
		return status.Errorf(codes.NotFound, "there is no host %.80q: `topo nodes` shows the hosts", host)
	}
	return nil
}
