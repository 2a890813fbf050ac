package worker

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/topo/topo/internal/dataplane/recovery"
	"github.com/topo/topo/internal/rpc/privatepb"
	"github.com/topo/topo/internal/storage/objects"
)

// checkpointing completes the topology's checkpoint settings with those in the supervisor's orders. There is no default
// store, because the topology would lose a folder on this host as soon as it moved.
func checkpointing(cfg recovery.Config, orders *privatepb.Orders) (recovery.Config, error) {
	given := orders.GetCheckpoints()
	cfg.Cluster, cfg.Epoch, cfg.Deployment = orders.GetClusterId(), orders.GetEpoch(), orders.GetDeployment()
	cfg.Savepoint, cfg.Revision, cfg.Accepted = given.GetSavepoint(), given.GetRevision(), given.GetAccepted()
	cfg.Checkpointed, cfg.Forget = given.GetCheckpointed(), slices.Concat(cfg.Forget, given.GetForget())
	if cfg.Store = cmp.Or(cfg.Store, given.GetStore()); cfg.Store == "" {
		return cfg, errors.New("the topology has state and nowhere to keep it: " +
			"start the supervisors with --checkpoints URL, or give it the setting topology.Checkpoints")
	}
	if err := objects.CheckShared(cfg.Store); err != nil {
		return cfg, fmt.Errorf("topology.Checkpoints: %w", err)
	}
	return cfg, nil
}
