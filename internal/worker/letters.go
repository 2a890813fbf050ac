package worker

import (
	"cmp"
	"fmt"

	"github.com/topo/topo/internal/objects"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// letterBackup returns the checkpoint store, which has a copy of the dead letters with or without state. It is nil if
// neither the topology nor the supervisor names one.
func letterBackup(cfg Config, orders *topov1.Orders) (objects.Store, error) {
	url := cmp.Or(cfg.Store, orders.GetCheckpoints().GetStore())
	if url == "" {
		return nil, nil
	}
	if err := objects.CheckShared(url); err != nil {
		return nil, fmt.Errorf("topology.Checkpoints: %w", err)
	}
	return objects.Open(url)
}
