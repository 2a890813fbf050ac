package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"syscall"
	"time"

	"github.com/topo/topo/internal/objects"
)

// savepointName is the name of a savepoint's record.
const savepointName = "savepoint"

// Save copies a checkpoint of the log, with all its parts, to a store of its own.
func (l *Log) Save(ctx context.Context, c *Checkpoint, to objects.Store) error {
	saved, err := l.copyParts(ctx, c, l.store, to)
	if err != nil {
		return err
	}
	data, err := saved.encode()
	if err != nil {
		return err
	}
	return to.Create(ctx, savepointName, data)
}

// Adopt reads a savepoint into the log's store, and returns the checkpoint to commit for it. The checkpoints before are
// never restored again. It returns nil if the log already has the lineage, which names this use of the savepoint.
//
// A deployment that has checkpointed has adopted its savepoint before, and is refused: it would lose all it has done.
func (l *Log) Adopt(ctx context.Context, from objects.Store, lineage string) (*Checkpoint, error) {
	if l.lineage == lineage {
		return nil, nil
	}
	if l.owner.Checkpointed {
		l.kept = nil // they are from before the savepoint
		_, damaged := l.Latest()
		return nil, cmp.Or(damaged, l.missing())
	}
	data, err := from.Get(ctx, savepointName)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, refusef("there is no savepoint at %s: give the URL that `topo savepoint` printed", from)
	} else if err != nil {
		return nil, err
	}
	c, err := decode(data)
	if err == nil {
		c, err = l.copyParts(ctx, c, from, l.store)
	}
	if errors.Is(err, ErrDamaged) {
		err = Refusal{err}
	}
	if err != nil {
		return nil, fmt.Errorf("the savepoint %s: %w", from, err)
	}
	l.kept, l.damage, l.lineage = nil, nil, lineage
	c.Time = time.Now().UTC()
	return c, nil
}

// copyParts returns a checkpoint like c, whose parts are checked copies under new names.
func (l *Log) copyParts(ctx context.Context, c *Checkpoint, from, to objects.Store) (*Checkpoint, error) {
	copied := *c
	copied.Shards = slices.Clone(c.Shards)
	for i, shard := range c.Shards {
		copied.Shards[i].Parts = nil
		for _, p := range shard.Parts {
			data, err := p.Read(ctx, from)
			if err != nil {
				return nil, err
			}
			p = NewPart(l.claim, data)
			if err := to.Put(ctx, p.Name, data); err != nil {
				return nil, err
			}
			copied.Shards[i].Parts = append(copied.Shards[i].Parts, p)
		}
	}
	return &copied, nil
}
