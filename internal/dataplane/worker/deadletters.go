package worker

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/topo/topo/internal/dataplane/checkpoint"
	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/rpc/privatepb"
	"github.com/topo/topo/internal/storage/objects"
)

// letterBackup returns the checkpoint store, which keeps a copy of the dead letters even for a topology without state.
// It returns nil if neither the topology nor the supervisor names a store.
func letterBackup(cfg Config, orders *privatepb.Orders) (objects.Store, error) {
	url := cmp.Or(cfg.Store, orders.GetCheckpoints().GetStore())
	if url == "" {
		return nil, nil
	}
	if err := objects.CheckShared(url); err != nil {
		return nil, fmt.Errorf("topology.Checkpoints: %w", err)
	}
	return objects.Open(url)
}

// trialStamp returns engine.Config.TrialStamp for a revision without state, or nil if the revision is not on trial or
// store is nil. The function reads the store only at its first call, because the previous revision is still taking
// checkpoints while this one is staged.
func trialStamp(store objects.Store, orders *privatepb.Orders) func(context.Context) (*deadletter.Stamp, error) {
	given := orders.GetCheckpoints()
	if store == nil || given.GetRevision() <= given.GetAccepted() {
		return nil
	}
	owner := checkpoint.Owner{Deployment: orders.GetDeployment(), Revision: given.GetRevision(), Accepted: given.GetAccepted()}
	var mu sync.Mutex
	var stamp *deadletter.Stamp
	known := false
	return func(ctx context.Context) (_ *deadletter.Stamp, err error) {
		mu.Lock()
		defer mu.Unlock()
		if !known {
			stamp, err = checkpoint.TrialStamp(ctx, store.Below(orders.GetTopology(), "checkpoints"), owner)
			known = err == nil
		}
		return stamp, err
	}
}
