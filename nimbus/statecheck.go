package nimbus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/leader"
	"github.com/topo/topo/internal/cluster/release"
	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/privatepb"
)

// checkStateWithin bounds the check before a real upgrade, because the upgrade may be meant to fix a worker that hangs.
// The staged worker repeats the check anyway.
const checkStateWithin = 15 * time.Second

// checkState asks whether next's revision could start from the topology's checkpoint. The running worker 0 answers,
// because nimbus has no access to the checkpoint store. checkState returns an error only if the worker refuses the
// revision. If the check cannot be made, unchecked says why.
func (s *server) checkState(ctx context.Context, snap *etcdstate.Snapshot, next *privatepb.Topology, p leader.Proposal) (
	dropped []string, unchecked string, _ error,
) {
	t, a := snap.Topologies[p.Name], snap.Assignment(p.Name)
	address := snap.NoticeIn(p.Name, a, 0).GetAddress()
	switch {
	case !t.GetGraph().GetCheckpointed() && !next.GetGraph().GetCheckpointed():
		return nil, "", nil
	case len(next.GetGraph().GetStateSchema()) == 0:
		return nil, "the program is built with a release of Topo that does not describe its state", nil
	case address == "":
		return nil, "worker 0 is not running", nil
	}

	limit := checkStateWithin
	if p.DryRun {
		limit = p.Terms.GetTimeout().AsDuration()
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	ctx, done := s.whileListed(ctx, snap, a.GetHosts()[0])
	defer done()
	orders := release.CheckpointOrders(t, snap.Histories[p.Name], etcdstate.BlueprintOf(next))
	// A revision without state needs no store.
	orders.Checkpointed = orders.GetCheckpointed() && next.GetGraph().GetCheckpointed()
	resp, err := s.worker(address).CheckState(ctx, &privatepb.CheckStateRequest{
		Deployment: a.GetDeployment(), Epoch: a.GetEpoch(), StateSchema: next.GetGraph().GetStateSchema(), Orders: orders,
	})
	switch {
	case err != nil && errors.Is(context.Cause(ctx), errGone):
		return nil, "the host of worker 0 is lost", nil
	case status.Code(err) == codes.Unimplemented:
		return nil, "the running program is built with a release of Topo that cannot check it", nil
	case status.Code(err) == codes.DeadlineExceeded:
		return nil, fmt.Sprintf("worker 0 has not read it within %v", limit), nil
	case err != nil:
		return nil, "worker 0: " + status.Convert(err).Message(), nil
	case resp.GetRefusal() == "":
		return resp.GetDropped(), "", nil
	case p.Rollback:
		return nil, "", advice.Statusf(codes.FailedPrecondition, "%s: %s\n%s in that revision's code, and %s to it", p.Name,
			resp.GetRefusal(), advice.Remedy{
				CLI: "A rollback takes each name for Forget as --forget NAME. For any other change, make it",
				Go:  "Client.Rollback cannot forget state. Make the change",
			},
			advice.Command("upgrade"))
	default:
		return nil, "", status.Errorf(codes.FailedPrecondition, "%s: %s", p.Name, resp.GetRefusal())
	}
}
