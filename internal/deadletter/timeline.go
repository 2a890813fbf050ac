package deadletter

import (
	"cmp"
	"path/filepath"
	"slices"
)

// maxGaps bounds a timeline. A host that stays away for more restores keeps its void letters, which loses nothing.
const maxGaps = 64

// A Moment is the time between two barriers of a topology with state.
type Moment struct {
	// Attempt grows with each restore.
	Attempt uint64 `json:"attempt"`
	// Barriers is how many the task has passed in that attempt.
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
	// Spout is the source of the record that a letter was written for, if it had one.
	Spout string
}

// A Timeline is the history of the checkpoints that descend from one start: an empty store, a savepoint, or a checkpoint
// that had none. Only within it does a restore read the same records again, so it says nothing of other stamps.
//
// In a checkpoint, Now is the first moment that the checkpoint does not cover. In an attempt, it is the attempt's first.
type Timeline struct {
	ID  string `json:"id"`
	Now Moment `json:"now"`
	// Gaps are the times that restores have undone, in order.
	Gaps []Gap `json:"gaps,omitempty"`
}

// A Gap is the moments from From up to, and without, To.
type Gap struct {
	From Moment `json:"from"`
	To   Moment `json:"to"`
	// Spouts are those of the program that restored. The records of any other are not read again.
	Spouts []string `json:"spouts"`
}

// Restored returns the timeline of an attempt that starts from a checkpoint with t.
func (t Timeline) Restored(attempt uint64, spouts []string) Timeline {
	start := Moment{Attempt: attempt}
	recent := t.Gaps[max(len(t.Gaps)+1-maxGaps, 0):]
	return Timeline{ID: t.ID, Now: start, Gaps: append(slices.Clip(recent), Gap{t.Now, start, spouts})}
}

// Stamp returns the stamp of a task that has passed so many barriers in t's attempt.
func (t Timeline) Stamp(barriers uint64) *Stamp {
	return &Stamp{Timeline: t.ID, Moment: Moment{t.Now.Attempt, barriers}}
}

// Void reports whether a restore has undone what was done at s, which may be nil.
func (t Timeline) Void(s *Stamp) bool {
	return t.has(s) && slices.ContainsFunc(t.Gaps, func(g Gap) bool {
		return !s.Moment.Before(g.From) && s.Moment.Before(g.To) && (s.Spout == "" || slices.Contains(g.Spouts, s.Spout))
	})
}

// Covers reports whether the state has the effect of what was done at s, which may be nil.
func (t Timeline) Covers(s *Stamp) bool { return t.has(s) && s.Moment.Before(t.Now) && !t.Void(s) }

func (t Timeline) has(s *Stamp) bool { return s != nil && s.Timeline == t.ID }

// timelines has, by id, the latest attempt of each timeline that a store has heard of.
type timelines map[string]Timeline

func timelinesPath(dir string) string { return filepath.Join(dir, "timelines.json") }

func loadTimelines(dir string) (timelines, error) {
	known := timelines{}
	if err := readJSON(timelinesPath(dir), &known); err != nil || known == nil {
		return timelines{}, err
	}
	return known, nil
}

// Void reports whether a restore has undone what was done at s, which may be nil.
func (ts timelines) Void(s *Stamp) bool { return s != nil && ts[s.Timeline].Void(s) }

// isNew reports whether an attempt of a timeline is later than all that are known.
func (ts timelines) isNew(id string, attempt uint64) bool { return attempt > ts[id].Now.Attempt }
