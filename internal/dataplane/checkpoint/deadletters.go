package checkpoint

// A restore undoes the dead letters that were written or replayed after its checkpoint. For that, each record stores
// its position in a deadletter.Timeline.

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

// attemptBits is the number of low bits in an attempt's number that count one owner's attempts. The high bits hold the
// number of the owner's claim.
const attemptBits = 24

// letterPartBytes is the size at which a part of a savepoint's dead letters is full.
const letterPartBytes = 4 << 20

// Timeline returns the timeline of the owner's nth attempt, which has the given spouts and starts from the given
// checkpoint. from is nil for a start without state.
func (l *Log) Timeline(from *Checkpoint, n int, spouts []string) deadletter.Timeline {
	t := deadletter.Timeline{ID: l.firstTimeline}
	if from != nil {
		t = from.timeline()
	}
	return t.Restored(uint64(l.claim)<<attemptBits+uint64(n), spouts)
}

// timeline returns c's timeline. If an older release wrote c without one, it derives an id from the record.
func (c *Checkpoint) timeline() deadletter.Timeline {
	if c.Letters != nil {
		return *c.Letters
	}
	return deadletter.Timeline{ID: fmt.Sprintf("%016x", xxhash.Sum64String(fmt.Sprint(c.Owner.Run, c.Number)))}
}

// Oldest returns the moment of the oldest checkpoint of a timeline that a restore may still go back to, or that is
// being copied to a savepoint.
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

// inheritTimeline continues the timeline of the store's newest record, if that is a claim, so that the dead letters of
// an owner that committed nothing are undone too. If the newest record is a checkpoint that is then lost or undone, the
// timeline is not inherited, and its dead letters may stay.
func (l *Log) inheritTimeline(newest *Checkpoint) {
	if newest.Claim && newest.Letters != nil {
		l.firstTimeline = newest.Letters.ID
	}
}

// TrialStamp returns the stamp for the dead letters of a revision without state that runs after the checkpoints in
// store. It returns nil if there are no checkpoints. The stamp's moment lies after all attempts so far and before the
// next owner's first, so the next restore undoes those dead letters.
func TrialStamp(ctx context.Context, store objects.Store, owner Owner) (*deadletter.Stamp, error) {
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

// Letters is a function that calls take with each dead letter that is outstanding at a checkpoint with the timeline t.
type Letters func(t deadletter.Timeline, take func(deadletter.Letter) error) error

// saveLetters writes a savepoint's outstanding dead letters as parts, and lists the parts in c.
func (l *Log) saveLetters(ctx context.Context, c *Checkpoint, to objects.Store, letters Letters) error {
	if letters == nil {
		c.Letters = nil // a start from this savepoint must then undo no dead letters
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

// forkTimeline gives a savepoint that is being adopted its own timeline. The id is derived from the lineage, so a retry
// gets the same one.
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
