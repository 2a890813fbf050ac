package checkpoint

// A restore undoes the dead letters that were written or replayed after its checkpoint. Each record says for that where
// it lies in its timeline: see deadletter.Timeline.

import (
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/topo/topo/internal/deadletter"
)

// attemptBits is the room in an attempt's number for the count of one owner's attempts. Above it is the owner's claim.
const attemptBits = 24

// Timeline returns the timeline of the owner's nth attempt, which starts from the given checkpoint, or from none, and
// has the given spouts.
func (l *Log) Timeline(from *Checkpoint, n int, spouts []string) deadletter.Timeline {
	t := deadletter.Timeline{ID: l.firstTimeline}
	if from != nil {
		t = from.timeline()
	}
	return t.Restored(uint64(l.claim)<<attemptBits+uint64(n), spouts)
}

// timeline returns c's own, or starts one at a checkpoint from a savepoint or from a release that kept none.
func (c *Checkpoint) timeline() deadletter.Timeline {
	if c.Letters != nil {
		return *c.Letters
	}
	return deadletter.Timeline{ID: fmt.Sprintf("%016x", xxhash.Sum64String(fmt.Sprint(c.Owner.Run, c.Number)))}
}

// Oldest returns the moment of a timeline's oldest checkpoint that a restore may still go back to.
func (l *Log) Oldest(timeline string) deadletter.Moment {
	for _, c := range l.kept {
		if t := c.timeline(); t.ID == timeline {
			return t.Now
		}
	}
	return deadletter.Moment{}
}

// inheritTimeline takes the newest record of the store. A claim passes its timeline on to the next, since the letters of
// an owner that committed nothing are undone too. After a checkpoint that is then lost or undone, they may not be.
func (l *Log) inheritTimeline(newest *Checkpoint) {
	if newest.Claim && newest.Letters != nil {
		l.firstTimeline = newest.Letters.ID
	}
}
