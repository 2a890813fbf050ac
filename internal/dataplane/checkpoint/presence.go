package checkpoint

// A store can vanish under its owner. A lost mount leaves an empty folder, or another host's, which looks just like a
// store that has been deleted. So the owner writes only where it finds a record of its own run. Otherwise it waits
// until the store is back, or until the operator has marked the place as the store's replacement.

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/topo/topo/internal/storage/objects"
)

// replacementSuffix is appended to a run's id to name the operator's marker. The marker lets that run, and no other,
// write to a store that has none of its records.
const replacementSuffix = ".replace"

// LastRecord returns what a worker needs to recognise the log's store.
func (l *Log) LastRecord() LastRecord { return LastRecord{l.last, l.owner.Run} }

// LastRecord identifies the record that a log's owner wrote last.
type LastRecord struct {
	Number int64
	Run    string
}

func (r LastRecord) replacement() string { return r.Run + replacementSuffix }

// CheckShared checks that store is the one that the owner writes to, and not another host's folder of the same name.
func (r LastRecord) CheckShared(ctx context.Context, store objects.Store) error {
	names, err := store.List(ctx)
	if err != nil {
		return err
	}
	return r.findIn(ctx, store, names, fmt.Errorf("%s does not have what worker 0 has written there: "+
		"the checkpoint store must be S3, or a folder that all hosts share", store))
}

// CheckPresent returns an outage if the owner's records are no longer in store. It accepts any store that has a later
// record, so that a superseded owner gets as far as its commit, where it learns that it is fenced.
func (r LastRecord) CheckPresent(ctx context.Context, store objects.Store) error {
	names, err := store.List(ctx)
	if err != nil || highest(names) > r.Number {
		return err
	}
	return r.checkListed(ctx, store, names)
}

func (r LastRecord) checkListed(ctx context.Context, store objects.Store, names []string) error {
	return r.findIn(ctx, store, names, fmt.Errorf(
		"%s no longer has this run's checkpoints, so none is taken and the sources get no acks. "+
			"Mount the store again, or put it back. If it is gone permanently, keep the topology running and create an empty "+
			"file named %s there: the state in memory is then written again", store, r.replacement()))
}

// findIn returns absent unless a store with the given listing has a record of the run, or is marked as the replacement.
func (r LastRecord) findIn(ctx context.Context, store objects.Store, names []string, absent error) error {
	if slices.Contains(names, r.replacement()) {
		return nil
	}
	for _, number := range append([]int64{r.Number}, records(names)...) { // a file server's listing may lack the last
		switch c, err := read(ctx, store, number); {
		case errors.Is(err, ErrDamaged) && number == r.Number: // the record exists, and its content is not needed
			return nil
		case errors.Is(err, ErrDamaged), errors.Is(err, fs.ErrNotExist):
		case err != nil || c.Owner.Run == r.Run:
			return err
		}
	}
	return absent
}

// highest returns the number of the newest record, or zero if there is none.
func highest(names []string) int64 { return slices.Max(append(records(names), 0)) }

// Intact reports whether the store is known to have the latest checkpoint still, with all its parts.
func (l *Log) Intact(ctx context.Context) bool {
	if len(l.kept) == 0 {
		return false
	}
	latest := l.kept[len(l.kept)-1]
	names, err := l.store.List(ctx)
	return err == nil && slices.Contains(names, recordName(latest.Number)) && l.checkParts(ctx, latest, names) == nil
}

// checkBeforeCommit keeps a record out of the wrong store, and out of one that lacks any of its parts.
func (l *Log) checkBeforeCommit(ctx context.Context, c *Checkpoint) error {
	names, err := l.store.List(ctx)
	if err != nil || highest(names) > l.last { // append decides whether the later record is an earlier try's or a successor's
		return err
	}
	if err := l.LastRecord().checkListed(ctx, l.store, names); err != nil {
		return err
	}
	return l.checkParts(ctx, c, names)
}

// withdrawIfStray deletes a new record that is the only one in the store, which happens if the mount is lost just
// before the write. The run would otherwise recognise that wrong store from then on.
func (l *Log) withdrawIfStray(ctx context.Context, number int64) error {
	others := slices.DeleteFunc(slices.Clone(l.names), func(name string) bool { return name == recordName(number) })
	if len(records(others)) > 0 {
		return nil
	}
	if err := l.LastRecord().checkListed(ctx, l.store, others); err != nil {
		return errors.Join(err, l.store.Delete(ctx, recordName(number)))
	}
	return nil
}

// checkParts checks that all of c's parts are in the listing names. It tries to read a part that is not listed, because
// a file server's listing may lag.
func (l *Log) checkParts(ctx context.Context, c *Checkpoint, names []string) error {
	for _, p := range c.Parts() {
		if _, listed := slices.BinarySearch(names, p.Name); listed {
			continue
		}
		if _, err := p.Read(ctx, l.store); err != nil {
			return err
		}
	}
	return nil
}

// Abandon deletes the new parts of a checkpoint that Commit has found damaged. Collect would do so only after a commit.
func (l *Log) Abandon(ctx context.Context, c *Checkpoint) error {
	needed := l.needed()
	var errs []error
	for _, p := range c.Parts() {
		if !needed[p.Name] {
			errs = append(errs, l.store.Delete(ctx, p.Name))
		}
	}
	return errors.Join(errs...)
}
