package checkpoint

// A restore undoes the dead letters that were written or replayed after its checkpoint. Each record says for that where
// it lies in its timeline: see deadletter.Timeline.

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/encoding/stored"
	"github.com/topo/topo/internal/storage/objects"
)

// attemptBits is the room in an attempt's number for the count of one owner's attempts. Above it is the owner's claim.
const attemptBits = 24

// letterPartBytes is the size at which a part takes no more of a savepoint's dead letters.
const letterPartBytes = 4 << 20

// Timeline returns the timeline of the owner's nth attempt, which starts from the given checkpoint, or from none, and
// has the given spouts.
func (l *Log) Timeline(from *Checkpoint, n int, spouts []string) deadletter.Timeline {
	t := deadletter.Timeline{ID: l.firstTimeline}
	if from != nil {
		t = from.timeline()
	}
	return t.Restored(uint64(l.claim)<<attemptBits+uint64(n), spouts)
}

// timeline returns c's own, or starts one at a checkpoint or a savepoint from a release that kept none.
func (c *Checkpoint) timeline() deadletter.Timeline {
	if c.Letters != nil {
		return *c.Letters
	}
	return deadletter.Timeline{ID: fmt.Sprintf("%016x", xxhash.Sum64String(fmt.Sprint(c.Owner.Run, c.Number)))}
}

// Oldest returns the moment of a timeline's oldest checkpoint that a restore may still go back to, or that a
// savepoint is being made of.
func (l *Log) Oldest(timeline string) (oldest deadletter.Moment) {
	for _, c := range l.kept {
		if t := c.timeline(); t.ID == timeline {
			oldest = t.Now
			break
		}
	}
	for _, c := range l.pinnedCheckpoints() {
		if t := c.timeline(); t.ID == timeline && t.Now.Before(oldest) {
			oldest = t.Now
		}
	}
	return oldest
}

// inheritTimeline takes the newest record of the store. A claim passes its timeline on to the next, since the letters of
// an owner that committed nothing are undone too. After a checkpoint that is then lost or undone, they may not be.
func (l *Log) inheritTimeline(newest *Checkpoint) {
	if newest.Claim && newest.Letters != nil {
		l.firstTimeline = newest.Letters.ID
	}
}

// Interlude returns the stamp for a revision without state that runs after the checkpoints in store, or nil if there are
// none. Its moment lies after all attempts so far and before the next owner's first, so the next restore undoes it.
func Interlude(ctx context.Context, store objects.Store, owner Owner) (*deadletter.Stamp, error) {
	from, err := Peek(ctx, store, owner)
	if _, refused := errors.AsType[Refusal](err); refused || errors.Is(err, ErrDamaged) {
		return nil, nil // nothing will be restored from there
	}
	if err != nil || from == nil {
		return nil, err
	}
	names, err := store.List(ctx)
	if err != nil {
		return nil, err
	}
	last := cmp.Or(highest(names), from.Number)
	return &deadletter.Stamp{Timeline: from.timeline().ID, Moment: deadletter.Moment{Attempt: uint64(last+1) << attemptBits}}, nil
}

// Letters calls take with each dead letter that is outstanding at a checkpoint with the timeline t.
type Letters func(t deadletter.Timeline, take func(deadletter.Letter) error) error

// saveLetters writes the outstanding letters of a savepoint as parts, and names those in its record.
func (l *Log) saveLetters(ctx context.Context, c *Checkpoint, to objects.Store, letters Letters) error {
	if letters == nil {
		c.Letters = nil // a start from it must then undo none
		return nil
	}
	var run []deadletter.Letter
	size := 0
	flush := func() error {
		data, err := stored.Marshal(run)
		if err != nil || len(run) == 0 {
			return err
		}
		p := NewPart(l.claim, data)
		c.Outstanding, run, size = append(c.Outstanding, p), nil, 0
		return to.Put(ctx, p.Name, data)
	}
	c.Letters = new(c.timeline())
	err := letters(*c.Letters, func(letter deadletter.Letter) error {
		const overhead = 256
		run, size = append(run, letter), size+len(letter.Value)+len(letter.Error)+overhead
		if size < letterPartBytes {
			return nil
		}
		return flush()
	})
	if err != nil {
		return fmt.Errorf("its dead letters: %w", err)
	}
	return flush()
}

// forkTimeline gives a savepoint that is being adopted a timeline of its own, which is the same in each try.
func (l *Log) forkTimeline(c *Checkpoint, lineage string, spouts []string) {
	if c.Letters == nil {
		return
	}
	var displaced []deadletter.Timeline
	if latest, _ := l.Latest(); latest != nil && latest.StateID == c.StateID {
		displaced = append(displaced, latest.timeline())
	}
	c.Letters = new(c.Letters.Fork(fmt.Sprintf("%016x", xxhash.Sum64String(lineage)), spouts, displaced...))
}

// EachOutstanding calls take with the dead letters of each part of Outstanding, which it reads from the savepoint.
func (c *Checkpoint) EachOutstanding(ctx context.Context, savepoint objects.Store, take func([]deadletter.Letter) error) error {
	for _, p := range c.Outstanding {
		data, err := p.Read(ctx, savepoint)
		if errors.Is(err, ErrDamaged) {
			return refusef("the savepoint %s: %w", savepoint, err)
		} else if err != nil {
			return err
		}
		var letters []deadletter.Letter
		if err := stored.Unmarshal(data, &letters); err != nil {
			return refusef("the savepoint %s: its part %s: %w", savepoint, p.Name, err)
		}
		if err := take(letters); err != nil {
			return err
		}
	}
	return nil
}
