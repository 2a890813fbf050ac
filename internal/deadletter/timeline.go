package deadletter

import (
	"cmp"
	"path/filepath"
	"slices"
)

// maxGaps bounds the size of a timeline. A host that misses more restores than this keeps its oldest void letters,
// which loses no data.
const maxGaps = 64

// A Moment is the time between two barriers of a topology with state.
type Moment struct {
	// Attempt grows with each restore.
	Attempt uint64 `json:"attempt"`
	// Barriers is the number of barriers that the task has passed in that attempt.
	Barriers uint64 `json:"barriers"`
}

// Before reports whether m is earlier than other.
func (m Moment) Before(other Moment) bool {
	return cmp.Or(cmp.Compare(m.Attempt, other.Attempt), cmp.Compare(m.Barriers, other.Barriers)) < 0
}

// A Stamp is a moment of one timeline.
type Stamp struct {
	Timeline string
	Moment   Moment
	// Spout names the spout that emitted the letter's input, if that is known.
	Spout string
}

// A Timeline is the history of the checkpoints that descend from one start. A start is an empty store, a savepoint, or
// a checkpoint without a timeline. A restore reads the same inputs again only within one timeline, so gaps do not
// apply to the stamps of other timelines.
//
// In a checkpoint, Now is the first moment that the checkpoint does not cover. In a running attempt, Now is the first
// moment of that attempt.
type Timeline struct {
	ID  string `json:"id"`
	Now Moment `json:"now"`
	// Gaps are the times that restores have undone, in order.
	Gaps []Gap `json:"gaps,omitempty"`
	// Ends is set if the timeline starts from a savepoint. It lists the earlier timelines of the same state, latest
	// first.
	Ends []End `json:"ends,omitempty"`
}

// An End records that a start from a savepoint has undone the letters that the timeline ID wrote at or after At.
type End struct {
	ID string `json:"id"`
	At Moment `json:"at"`
	// Spouts are as in a Gap.
	Spouts []string `json:"spouts"`
}

// Fork returns the timeline for a start from a savepoint whose timeline is t, by a program with the given spouts.
// displaced are the timelines of the same state whose checkpoints the savepoint replaces. Those of them that t does
// not descend from are undone entirely.
func (t Timeline) Fork(id string, spouts []string, displaced ...Timeline) Timeline {
	ends := append([]End{{t.ID, t.Now, spouts}}, t.Ends...)
	for _, other := range displaced {
		for _, e := range append([]End{{ID: other.ID}}, other.Ends...) {
			if !slices.ContainsFunc(ends, func(known End) bool { return known.ID == e.ID }) {
				ends = append(ends, End{ID: e.ID, Spouts: spouts})
			}
		}
	}
	// The savepoint's own letters are written at the zero moment, which no restore undoes.
	return Timeline{ID: id, Now: Moment{Barriers: 1}, Ends: ends[:min(len(ends), maxGaps)]}
}

// A Gap is the moments that one restore has undone: from From up to, but not including, To.
type Gap struct {
	From Moment `json:"from"`
	To   Moment `json:"to"`
	// Spouts names the spouts of the program that restored. The inputs of any other spout are not read again, so their
	// letters stay valid.
	Spouts []string `json:"spouts"`
}

// Restored returns the timeline of an attempt that restores a checkpoint whose timeline is t.
func (t Timeline) Restored(attempt uint64, spouts []string) Timeline {
	start := Moment{Attempt: attempt}
	recent := t.Gaps[max(len(t.Gaps)+1-maxGaps, 0):]
	return Timeline{ID: t.ID, Now: start, Gaps: append(slices.Clip(recent), Gap{t.Now, start, spouts}), Ends: t.Ends}
}

// Stamp returns the stamp for a task that has passed the given number of barriers in t's attempt.
func (t Timeline) Stamp(barriers uint64) *Stamp {
	return &Stamp{Timeline: t.ID, Moment: Moment{t.Now.Attempt, barriers}}
}

// Void reports whether a restore, or the start from a savepoint, has undone a letter that was written at s, which may be nil.
func (t Timeline) Void(s *Stamp) bool {
	return t.undoes(s) || s != nil && slices.ContainsFunc(t.Ends, func(e End) bool {
		return s.Timeline == e.ID && !s.Moment.Before(e.At) && s.readBy(e.Spouts)
	})
}

// undoes reports whether a restore within t has undone what was done at s, which may be nil.
func (t Timeline) undoes(s *Stamp) bool {
	return t.has(s) && slices.ContainsFunc(t.Gaps, func(g Gap) bool {
		return !s.Moment.Before(g.From) && s.Moment.Before(g.To) && s.readBy(g.Spouts)
	})
}

// readBy reports whether a program with the given spouts reads the stamped input again.
func (s *Stamp) readBy(spouts []string) bool {
	return s.Spout == "" || slices.Contains(spouts, s.Spout)
}

// Covers reports whether the state has the effect of what was done at s, which may be nil.
func (t Timeline) Covers(s *Stamp) bool { return t.has(s) && s.Moment.Before(t.Now) && !t.Void(s) }

func (t Timeline) has(s *Stamp) bool { return s != nil && s.Timeline == t.ID }

// timelines holds, by id, the latest attempt of each timeline that a store knows.
type timelines map[string]Timeline

func timelinesPath(dir string) string { return filepath.Join(dir, "timelines.json") }

func loadTimelines(dir string) (timelines, error) {
	known := timelines{}
	if err := readJSON(timelinesPath(dir), &known); err != nil || known == nil {
		return timelines{}, err
	}
	return known, nil
}

// Void reports whether any of the timelines has undone a letter that was written at s, which may be nil.
func (ts timelines) Void(s *Stamp) bool {
	if s == nil {
		return false
	}
	for _, t := range ts {
		if t.Void(s) {
			return true
		}
	}
	return false
}

// undoesReplay reports whether a restore has undone the replay at s, which may be nil. A start from a savepoint undoes
// no replay, because the savepoint has its own copy of the letters that were outstanding.
func (ts timelines) undoesReplay(s *Stamp) bool { return s != nil && ts[s.Timeline].undoes(s) }

// isNew reports whether attempt is later than every known attempt of the timeline id.
func (ts timelines) isNew(id string, attempt uint64) bool { return attempt > ts[id].Now.Attempt }
