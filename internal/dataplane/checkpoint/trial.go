package checkpoint

// A revision on trial commits checkpoints like any other, but they count only if it is accepted. It may have dropped a
// state or a field, or counted wrongly. So the last checkpoint from before it is kept, and whichever revision follows a
// failed one starts from there, positions and all.

import (
	"cmp"
	"context"
	"slices"
)

// unproven reports whether c was written by a revision of o's deployment that has not been accepted.
func (o Owner) unproven(c *Checkpoint) bool {
	return c.Owner.Deployment == o.Deployment && c.Owner.Revision > o.Accepted
}

// undoes reports whether c was written by a revision that has lost its place to o without being accepted.
func (o Owner) undoes(c *Checkpoint) bool { return o.unproven(c) && c.Owner.Revision != o.Revision }

// withWayBack returns kept, which is a part of all, with the checkpoint that would be restored if o's revision failed.
func (o Owner) withWayBack(kept, all []*Checkpoint) []*Checkpoint {
	first := slices.IndexFunc(all, o.unproven)
	if first <= 0 || slices.Contains(kept, all[first-1]) {
		return kept
	}
	return slices.SortedFunc(slices.Values(append(slices.Clip(kept), all[first-1])),
		func(a, b *Checkpoint) int { return cmp.Compare(a.Number, b.Number) })
}

// discard deletes undone records before their successor runs, since once that is accepted nothing would tell them from
// an earlier revision's. They stay if the way back is damaged, as they are then all that there is.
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
