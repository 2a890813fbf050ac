package deadletter

import (
	"context"
	"os"
	"slices"
)

// Settle applies a restore to the store in dir. Letters whose replay was undone return to the queue. Letters whose
// writing was undone are deleted, since their inputs are read again.
//
// The timeline is saved before any letter is deleted, and readers skip the letters that it makes void. If ctx ends
// early, the only cost is disk space.
func Settle(ctx context.Context, dir string, t Timeline) error {
	if _, err := os.Stat(dir); err != nil {
		return unlessGone(err)
	}
	var settled Moment // earlier calls have handled the gaps up to this moment
	err := locked(dir, func() error {
		known, _ := loadTimelines(dir) // a damaged file is replaced
		settled = known[t.ID].Now
		isNew := known.isNew(t.ID, t.Now.Attempt)
		if isNew {
			known[t.ID] = t
		}
		if err := requeueUndone(dir, known); err != nil || !isNew {
			return err
		}
		return writeJSON(timelinesPath(dir), known)
	})
	if err != nil {
		return err
	}
	if settled != (Moment{}) {
		t.Ends = nil
	}
	t.Gaps = slices.DeleteFunc(slices.Clone(t.Gaps), func(g Gap) bool { return !settled.Before(g.To) })
	return dropVoid(ctx, dir, t)
}

// Resume is Settle for a worker that runs t's attempt. A start from a savepoint, with another checkpoint store, may
// have recorded an End of t. Since t is running after all, Resume removes that End, which would make its new letters
// void.
func Resume(ctx context.Context, dir string, t Timeline) error {
	err := locked(dir, func() error {
		known, _ := loadTimelines(dir) // Settle replaces a damaged file
		ended := false
		for id, other := range known {
			before := len(other.Ends)
			other.Ends = slices.DeleteFunc(other.Ends, func(e End) bool { return e.ID == t.ID })
			known[id], ended = other, ended || len(other.Ends) < before
		}
		if !ended {
			return nil
		}
		return writeJSON(timelinesPath(dir), known)
	})
	if unlessGone(err) != nil {
		return err
	}
	return Settle(ctx, dir, t)
}

// requeueUndone returns to the queue the replayed letters whose effect the state no longer has.
func requeueUndone(dir string, known timelines) error {
	_, err := rewriter{dir: ReplayedDir(dir), moveTo: QueueDir(dir), decide: func(l *Letter) action {
		switch {
		case known.Void(l.Written):
			return drop
		case known.undoesReplay(l.Replayed):
			l.Replayed = nil
			return move
		}
		return keep
	}}.rewriteAll(context.Background())
	return err
}

// dropVoid deletes the stored letters that t has undone. All letters of a segment are from one attempt, so the
// segment's first stamp shows whether any of them can lie in a gap.
func dropVoid(ctx context.Context, dir string, t Timeline) error {
	void := rewriter{dir: dir, decide: dropping(func(l Letter) bool { return t.Void(l.Written) })}
	if len(t.Ends) > 0 {
		_, err := void.rewriteAll(ctx)
		return err
	}
	names, err := segments(dir)
	for i := 0; i < len(names) && len(t.Gaps) > 0 && err == nil && ctx.Err() == nil; i++ {
		s := firstStamp(dir, names[i], func(l Letter) *Stamp { return l.Written })
		inGap := t.has(s) && slices.ContainsFunc(t.Gaps, func(g Gap) bool {
			return g.From.Attempt <= s.Moment.Attempt && s.Moment.Attempt < g.To.Attempt
		})
		if inGap {
			_, err = void.rewrite(names[i])
		}
	}
	return err
}

// firstStamp returns the first stamp that stampOf finds in a segment's leading letters, or nil.
func firstStamp(dir string, name segmentName, stampOf func(Letter) *Stamp) *Stamp {
	const leading = 16
	s, err := openScanner(dir, name)
	if err != nil {
		return nil
	}
	defer s.close()
	for range leading {
		if l, _ := s.next(); stampOf(l) != nil {
			return stampOf(l)
		}
	}
	return nil
}

// ForgetReplayed deletes the replayed letters that no restore can return to the queue, and returns how many. oldest is
// the timeline of the oldest checkpoint that is kept.
func ForgetReplayed(ctx context.Context, dir string, oldest Timeline) (total int, err error) {
	dir = ReplayedDir(dir)
	final := func(s *Stamp) bool { return !oldest.has(s) || oldest.Covers(s) }
	forget := rewriter{dir: dir, decide: dropping(func(l Letter) bool { return final(l.Replayed) })}
	names, err := segments(dir)
	for i := 0; i < len(names) && err == nil && ctx.Err() == nil; i++ {
		if final(firstStamp(dir, names[i], func(l Letter) *Stamp { return l.Replayed })) { // otherwise no later letter is final either
			var n int
			n, err = forget.rewrite(names[i])
			total += n
		}
	}
	return total, err
}
