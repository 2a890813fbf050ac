package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/topo/topo/internal/storage/objects"
)

const (
	// savepointName is the name of a savepoint's record.
	savepointName = "savepoint"
	// markerSuffix ends the name of an empty object that exists beside a savepoint's folder while the savepoint is
	// written.
	markerSuffix = ".unfinished"
	// removeWithin bounds the removal of a copy that has failed.
	removeWithin = time.Minute
)

// Save copies a checkpoint, with all its parts, to a new folder below savepoints, and returns the folder's URL. The
// checkpoint must be pinned if the log is in use meanwhile. If letters is nil, the savepoint records no dead letters.
//
// A copy that fails or is cancelled is removed. If a crash or an outage prevents that, the copy's marker remains, and
// the next Save removes the copy.
func (l *Log) Save(ctx context.Context, c *Checkpoint, savepoints objects.Store, name string, letters Letters) (string, error) {
	select {
	case l.saving <- struct{}{}:
		defer func() { <-l.saving }()
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
	if err := removeUnfinished(ctx, savepoints); err != nil {
		return "", err
	}
	err := l.copyMarked(ctx, c, savepoints, name, letters)
	if err == nil {
		return savepoints.Below(name).String(), nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removeWithin)
	defer cancel()
	if removeSavepoint(ctx, savepoints, name) == nil {
		_ = savepoints.Delete(ctx, name+markerSuffix) // if this fails, the next Save deletes the marker
	}
	return "", err
}

func (l *Log) copyMarked(ctx context.Context, c *Checkpoint, savepoints objects.Store, name string, letters Letters) error {
	to, marker := savepoints.Below(name), name+markerSuffix
	if err := savepoints.Put(ctx, marker, nil); err != nil {
		return err
	}
	saved, err := l.copyParts(ctx, c, l.store, to)
	if err != nil {
		return err
	}
	if err := l.saveLetters(ctx, saved, to, letters); err != nil {
		return err
	}
	data, err := saved.encode()
	if err != nil {
		return err
	}
	if err := to.Create(ctx, savepointName, data); err != nil {
		return err
	}
	if _, err := savepoints.Get(ctx, marker); errors.Is(err, fs.ErrNotExist) {
		return errors.New("a later run of the topology has removed the unfinished copy")
	} else if err != nil {
		return err
	}
	return cmp.Or(savepoints.Delete(ctx, marker), context.Cause(ctx))
}

// removeUnfinished removes each savepoint that has a marker and no record.
//
// A superseded worker may still be writing such a savepoint. That worker checks for its marker after writing the
// record, and this function checks for the record after deleting the marker. So no savepoint is both reported as
// complete and removed.
func removeUnfinished(ctx context.Context, savepoints objects.Store) error {
	names, err := savepoints.List(ctx)
	if err != nil {
		return err
	}
	for _, marker := range names {
		name, isMarker := strings.CutSuffix(marker, markerSuffix)
		if !isMarker || strings.Trim(name, ".") == "" {
			continue
		}
		if err := savepoints.Delete(ctx, marker); err != nil {
			return err
		}
		_, err := savepoints.Below(name).Get(ctx, savepointName)
		if errors.Is(err, fs.ErrNotExist) {
			err = removeSavepoint(ctx, savepoints, name)
		}
		if err != nil {
			return errors.Join(err, savepoints.Put(ctx, marker, nil))
		}
	}
	return nil
}

// removeSavepoint deletes the record first, so that the remains of a failed removal are not mistaken for a savepoint.
func removeSavepoint(ctx context.Context, savepoints objects.Store, name string) error {
	folder := savepoints.Below(name)
	parts, err := folder.List(ctx)
	if err != nil {
		return err
	}
	for _, object := range append([]string{savepointName}, parts...) {
		if err := folder.Delete(ctx, object); err != nil {
			return err
		}
	}
	return savepoints.Delete(ctx, name) // the empty folder, in a store that has folders
}

// Adopt copies a savepoint into the log's store, and returns the checkpoint to commit for it. Earlier checkpoints are
// never restored again. lineage identifies this use of the savepoint, and Adopt returns nil if the log already has that
// lineage. spouts are the program's spouts. The parts in Outstanding are not copied: the caller must import them.
//
// A deployment that has taken checkpoints has adopted its savepoint before. It is refused, because adopting the
// savepoint again would lose all its progress.
func (l *Log) Adopt(ctx context.Context, from objects.Store, lineage string, spouts ...string) (*Checkpoint, error) {
	if l.lineage == lineage {
		return nil, nil
	}
	if l.owner.Checkpointed {
		l.kept = nil // they are from before the savepoint
		_, damaged := l.Latest()
		return nil, cmp.Or(damaged, l.owner.missingFrom(l.store))
	}
	data, err := from.Get(ctx, savepointName)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, refusef("there is no savepoint at %s: give the URL from `topo savepoint`", from)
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
	l.forkTimeline(c, lineage, spouts)
	l.kept, l.damage, l.lineage = nil, nil, lineage
	l.stateID = cmp.Or(c.StateID, l.stateID)
	c.Time, c.StateID = time.Now().UTC(), l.stateID
	return c, nil
}

// copyParts returns a checkpoint like c, whose parts are checked copies under new names.
func (l *Log) copyParts(ctx context.Context, c *Checkpoint, from, to objects.Store) (*Checkpoint, error) {
	copied := *c
	copied.Shards = slices.Clone(c.Shards)
	for i, shard := range c.Shards {
		copied.Shards[i].Parts = nil
		for _, p := range shard.Parts {
			if ctx.Err() != nil { // a store in a folder ignores ctx
				return nil, context.Cause(ctx)
			}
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
