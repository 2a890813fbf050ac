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

// letterBackup returns the checkpoint store, which has a copy of the dead letters with or without state. It is nil if
// neither the topology nor the supervisor names one.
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

// interlude returns engine.Config's TrialStamp for a revision without state. It asks the store, which may be nil, at its
// first use: the revision before is still taking checkpoints while this one is staged.
func interlude(store objects.Store, orders *privatepb.Orders) func(context.Context) (*deadletter.Stamp, error) {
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
			stamp, err = checkpoint.Interlude(ctx, store.Below(orders.GetTopology(), "checkpoints"), owner)
			known = err == nil
		}
		return stamp, err
	}
}
