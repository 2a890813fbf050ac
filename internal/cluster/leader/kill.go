package leader

import (
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/scheduler"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Kill returns the change that tells a topology to drain, after which the scheduler removes it. The change is nil if an
// earlier kill already has the same or an earlier deadline.
func Kill(snap *etcdstate.Snapshot, req *topov1.KillRequest) (*etcdstate.Change, error) {
	t, err := Find(snap, req.GetName())
	if err != nil {
		return nil, err
	}
	if req.GetDeployment() != "" && req.GetDeployment() != t.GetDeployment() {
		return nil, status.Errorf(codes.NotFound, "the topology %s has been submitted anew, so nothing was killed", t.GetName())
	}
	timeout := scheduler.DrainTimeout(t.GetGraph())
	if req.GetTimeout() != nil {
		timeout = req.GetTimeout().AsDuration()
	}
	drain := scheduler.NewDrain(time.Now(), timeout)
	if t.GetKill() != nil && !scheduler.Deadline(drain).Before(scheduler.Deadline(t.GetKill())) {
		return nil, nil
	}
	t = proto.CloneOf(t)
	t.Kill = drain
	return &etcdstate.Change{Name: t.GetName(), Reason: "draining, to be killed", Topology: t}, nil
}
