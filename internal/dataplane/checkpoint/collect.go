package checkpoint

import (
	"context"
	"errors"
	"slices"
)

// keptLatest is how many of the latest checkpoints are kept.
const keptLatest = 3

// Collect deletes the records that are no longer kept, and then the parts that no kept record names. It must be called
// after a Commit, and before any part of the next checkpoint is written.
//
// It does not touch objects that a later owner may have written, because this owner may just have been superseded.
func (l *Log) Collect(ctx context.Context) error {
	l.kept = l.owner.withRollbackPoint(retain(l.kept), l.kept)
	needed := l.needed()
	for _, wantRecords := range []bool{true, false} {
		var errs []error
		for _, name := range l.names {
			number, ours := numberOf(name)
			if ours && number <= l.last && !needed[name] && (name == recordName(number)) == wantRecords {
				errs = append(errs, l.store.Delete(ctx, name))
			}
		}
		if err := errors.Join(errs...); err != nil {
			return err
		}
	}
	if marker := l.LastRecord().replacement(); slices.Contains(l.names, marker) { // the store now has a record of this run
		return l.store.Delete(ctx, marker)
	}
	return nil
}

// needed returns the names of the kept records, and of the parts that are kept or pinned.
func (l *Log) needed() map[string]bool {
	needed := map[string]bool{}
	for _, c := range l.kept {
		needed[recordName(c.Number)] = true
	}
	for _, c := range append(l.pinnedCheckpoints(), l.kept...) {
		for _, p := range c.Parts() {
			needed[p.Name] = true
		}
	}
	return needed
}

func (l *Log) pinnedCheckpoints() (pinned []*Checkpoint) {
	for pin := range l.pinned.Range {
		pinned = append(pinned, *pin.(**Checkpoint))
	}
	return pinned
}

// Pin keeps the parts of a checkpoint from collection, until release is called.
func (l *Log) Pin(c *Checkpoint) (release func()) {
	l.pinned.Store(&c, nil)
	return func() { l.pinned.Delete(&c) }
}

// retain chooses the checkpoints to keep. The latest few share most of their parts, so one damaged part could spoil
// them all. It therefore also keeps a fallback: the newest checkpoint that shares no part with the latest. And it keeps
// the oldest that does share a part, which becomes the next fallback.
func retain(all []*Checkpoint) []*Checkpoint {
	if len(all) <= keptLatest {
		return all
	}
	inLatest := map[string]bool{}
	for _, p := range all[len(all)-1].Parts() {
		inLatest[p.Name] = true
	}
	shares := func(c *Checkpoint) bool {
		return slices.ContainsFunc(c.Parts(), func(p Part) bool { return inLatest[p.Name] })
	}
	oldestSharing := slices.IndexFunc(all, shares)
	var kept []*Checkpoint
	for i, c := range all {
		if i >= len(all)-keptLatest || i == oldestSharing || i == oldestSharing-1 {
			kept = append(kept, c)
		}
	}
	return kept
}
