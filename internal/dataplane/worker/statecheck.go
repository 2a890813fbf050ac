package worker

// A new revision is checked against the checkpoint twice while the old workers still run. First nimbus asks the running
// worker 0, which also serves a dry run. Then the staged worker 0 checks for itself, because the running one may have
// been down, and because only the new program can run its own conversions and unmarshalling methods.

import (
	"cmp"
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/dataplane/checkpoint"
	"github.com/topo/topo/internal/dataplane/recovery"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// stagedCheckWithin bounds the check. It is well below the default time that a revision has to be staged.
const stagedCheckWithin = 30 * time.Second

// checkStaged returns the refusal that a worker on standby would meet when it starts. Other errors are only logged,
// because the real start waits for an unavailable store and falls back from a damaged checkpoint.
func (w *worker) checkStaged(ctx context.Context, orders *privatepb.Orders) error {
	if w.stateful == nil || orders.GetWorker() != 0 || orders.GetActivity() != topov1.Activity_ACTIVITY_STAND_BY {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, stagedCheckWithin)
	defer cancel()
	err := w.stateful.CheckStart(ctx)
	if _, refused := errors.AsType[checkpoint.Refusal](err); refused {
		return err
	}
	if err != nil {
		w.cfg.Log.Warn("the checkpoint could not be checked ahead of the start", "error", err)
	}
	return nil
}

// stateChecker returns the handler of the mesh's CheckState call. own is this worker's first orders.
func (w *worker) stateChecker(own *privatepb.Orders,
) func(context.Context, *privatepb.CheckStateRequest) (*privatepb.CheckStateResponse, error) {
	return func(ctx context.Context, req *privatepb.CheckStateRequest) (*privatepb.CheckStateResponse, error) {
		declared, err := recovery.ParseDeclaration(req.GetStateSchema(), req.GetOrders().GetForget())
		if err != nil {
			return nil, err
		}
		store := declared.Store
		if w.stateful != nil {
			w.stateful.Refresh(ctx)
			if len(declared.States) == 0 { // a revision without state abandons the state in the current store
				store = w.cfg.Checkpoints.Store
			}
		}
		orders := proto.CloneOf(own)
		orders.Checkpoints = cmp.Or(req.GetOrders(), new(privatepb.CheckpointOrders))
		orders.Checkpoints.Store = own.GetCheckpoints().GetStore()
		cfg, err := checkpointing(recovery.Config{Store: store}, orders)
		if err != nil {
			return nil, err
		}
		dropped, err := declared.Check(ctx, cfg, own.GetTopology(), own.GetHostId())
		if _, refused := errors.AsType[checkpoint.Refusal](err); refused {
			return &privatepb.CheckStateResponse{Refusal: printable.UTF8(err.Error())}, nil
		}
		return &privatepb.CheckStateResponse{Dropped: dropped}, err
	}
}
