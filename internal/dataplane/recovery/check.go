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
	// freshWithin is how long a check waits for a new checkpoint. The wait is bounded because no checkpoint completes
	// while a sink is down.
	freshWithin = 3 * time.Second
	// checkTries is how often a check starts over because its checkpoint was garbage-collected while it read the parts.
	checkTries = 3
)

// Check reports whether the program could start from the latest checkpoint, and changes nothing. dropped describes the
// data that the start would leave out. A checkpoint.Refusal means that the start would be refused. Any other error
// means that the check could not be made.
func (d *Declaration) Check(ctx context.Context, cfg Config, topology, host string) (dropped []string, err error) {
	root, err := objects.Open(cfg.Store)
	if err != nil {
		return nil, err
	}
	return d.check(ctx, cfg, root.Below(topology, "checkpoints"), host)
}

// CheckStart is Declaration.Check for the worker's own program. It is called before Run.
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

// lineage identifies this deployment's use of its savepoint, so that the savepoint is adopted only once.
func (cfg Config) lineage() string { return cfg.Savepoint + " for " + cfg.Deployment }

func titleOf(c *checkpoint.Checkpoint, store objects.Store) string {
	return fmt.Sprintf("checkpoint %d in %s", c.Number, store)
}

// Refresh makes worker 0 try for a checkpoint now, so that a check sees the state that the workers currently hold.
func (w *Worker) Refresh(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, freshWithin)
	defer cancel()
	if w.leader != nil {
		_ = w.leader.awaitCheckpoint(ctx) // on failure, the check uses the previous checkpoint
	}
}
