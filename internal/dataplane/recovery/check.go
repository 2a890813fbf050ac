package recovery

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/topo/topo/internal/dataplane/checkpoint"
	"github.com/topo/topo/internal/storage/objects"
)

const (
	// freshWithin is how long a check waits for a new checkpoint. None completes while a sink is down.
	freshWithin = 3 * time.Second
	// checkTries is how many checkpoints a check reads, if each is collected while it does.
	checkTries = 3
)

// Check gives the verdict that a start of the program would get now, and changes nothing. It returns what the start
// would leave out, in words. A checkpoint.Refusal is the verdict against it; any other error means that there is none.
func (d *Declaration) Check(ctx context.Context, cfg Config, topology, host string) (dropped []string, err error) {
	root, err := objects.Open(cfg.Store)
	if err != nil {
		return nil, err
	}
	return d.check(ctx, cfg, root.Below(topology, "checkpoints"), host)
}

// CheckStart is Declaration.Check for the worker's own program, before Run.
func (w *Worker) CheckStart(ctx context.Context) error {
	_, err := w.declared.check(ctx, w.cfg, w.store, w.engine.HostID)
	return err
}

func (d *Declaration) check(ctx context.Context, cfg Config, store objects.Store, host string) (dropped []string, err error) {
	for range checkTries {
		var from *checkpoint.Checkpoint
		from, err = checkpoint.Peek(ctx, store, cfg.owner(host))
		if err != nil || from == nil || cfg.Savepoint != "" && from.Lineage != cfg.lineage() {
			return nil, err
		}
		_, dropped, err = d.fit(ctx, store, from.Content, titleOf(from, store))
		if !errors.Is(err, checkpoint.ErrDamaged) {
			break
		}
	}
	return dropped, err
}

// owner describes this run to the checkpoint log, without the random Run that only a writer needs.
func (cfg Config) owner(host string) checkpoint.Owner {
	return checkpoint.Owner{
		Cluster: cfg.Cluster, Epoch: cfg.Epoch, Host: host,
		Deployment: cfg.Deployment, Revision: cfg.Revision, Accepted: cfg.Accepted, Checkpointed: cfg.Checkpointed,
	}
}

// lineage names this deployment's use of its savepoint.
func (cfg Config) lineage() string { return cfg.Savepoint + " for " + cfg.Deployment }

func titleOf(c *checkpoint.Checkpoint, store objects.Store) string {
	return fmt.Sprintf("checkpoint %d in %s", c.Number, store)
}

// Refresh has worker 0 take a checkpoint now, if it soon can, so that a check sees the state that the workers hold.
func (w *Worker) Refresh(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, freshWithin)
	defer cancel()
	if w.leader != nil {
		_ = w.leader.awaitCheckpoint(ctx) // without one, the last must do
	}
}
