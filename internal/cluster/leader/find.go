// Package leader holds nimbus's decisions. Given a snapshot of the cluster, it turns a command or a trial's verdict
// into a change, and builds a topology's status. It does no I/O, and reads the clock only for timestamps. Its errors
// are gRPC statuses unless a function says otherwise.
//
// Package nimbus does the rest: it takes the snapshots, queries the supervisors and commits the changes.
package leader

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/privatepb"
)

// Find returns the topology of that name.
func Find(snap *etcdstate.Snapshot, name string) (*privatepb.Topology, error) {
	if t := snap.Topologies[name]; t != nil {
		return t, nil
	}
	return nil, advice.Statusf(codes.NotFound, "there is no topology %.80q: %s shows the topologies", name, advice.Command("list"))
}

// FindToChange is like Find, for a command that changes a running topology. It refuses a topology that is being killed
// or is frozen. If deployment is not empty, the topology must still be that deployment.
func FindToChange(snap *etcdstate.Snapshot, name, deployment string) (*privatepb.Topology, error) {
	t, err := Find(snap, name)
	switch {
	case err != nil:
		return nil, err
	case deployment != "" && deployment != t.GetDeployment():
		return nil, status.Errorf(codes.FailedPrecondition, "%s has been killed and submitted again in the meantime", name)
	case t.GetKill() != nil:
		return nil, status.Errorf(codes.FailedPrecondition, "the topology %s is being killed", name)
	case snap.Frozen(name):
		return nil, status.Error(codes.FailedPrecondition, snap.CheckReadable(name).Error())
	}
	return t, nil
}
