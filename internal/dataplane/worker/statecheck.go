package worker

// A revision is checked against the checkpoint twice while the old workers still run. Nimbus asks the running worker 0,
// which serves a dry run too. The staged worker 0 then checks for itself, since the running one may have been down, and
// since only the new program can run its own conversions and unmarshalling methods.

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

// stagedCheckWithin is well within the time that a revision has by default to be staged.
const stagedCheckWithin = 30 * time.Second

// checkStaged returns the refusal that a worker which is to stand by would meet at its start. Any other trouble is left
// to that start, which waits for a store that is away and falls back from a damaged checkpoint.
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

// stateChecker returns what serves privatepb.MeshServer's CheckState.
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
			if len(declared.States) == 0 { // it has no store, and leaves behind what is in this one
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
