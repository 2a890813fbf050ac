package checkpoint

// A revision on trial commits checkpoints like any other, but they count only if the revision is accepted, because it
// may have dropped a state or a field, or counted wrongly. So the last checkpoint from before the trial is kept. The
// revision that follows a failed one starts from that checkpoint, including its source positions.

import (
	"cmp"
	"context"
	"slices"
)

// unproven reports whether c was written by a revision of o's deployment that has not been accepted.
func (o Owner) unproven(c *Checkpoint) bool {
	return c.Owner.Deployment == o.Deployment && c.Owner.Revision > o.Accepted
}

// undoes reports whether c was written by a revision that o has replaced before that revision was accepted.
func (o Owner) undoes(c *Checkpoint) bool { return o.unproven(c) && c.Owner.Revision != o.Revision }

// withRollbackPoint returns kept, a subset of all, plus the checkpoint that would be restored if o's revision failed.
func (o Owner) withRollbackPoint(kept, all []*Checkpoint) []*Checkpoint {
	first := slices.IndexFunc(all, o.unproven)
	if first <= 0 || slices.Contains(kept, all[first-1]) {
		return kept
	}
	return slices.SortedFunc(slices.Values(append(slices.Clip(kept), all[first-1])),
		func(a, b *Checkpoint) int { return cmp.Compare(a.Number, b.Number) })
}

// discard deletes the records of a failed revision before its successor runs. Once the successor is accepted, they
// would look like the records of an earlier accepted revision. They stay if the rollback point is damaged, because they
// are then the only data left.
func (l *Log) discard(ctx context.Context, undone []int64) error {
	if len(l.kept) == 0 && len(l.damage) > 0 {
		return nil
	}
	for _, number := range undone {
		if err := l.store.Delete(ctx, recordName(number)); err != nil {
			return err
		}
	}
	return nil
}
