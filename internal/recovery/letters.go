package recovery

import (
	"slices"

	"github.com/topo/topo/internal/checkpoint"
	"github.com/topo/topo/internal/deadletter"
)

// startTimeline returns the timeline of a new attempt, by which each worker undoes the dead letters since the checkpoint.
func (l *leader) startTimeline(from *checkpoint.Checkpoint) deadletter.Timeline {
	var spouts []string
	for _, c := range l.engine.Components {
		if c.IsSpout() {
			spouts = append(spouts, c.Name)
		}
	}
	l.timeline = l.log.Timeline(from, l.attempts, spouts)
	return l.timeline
}

// cutTimeline moves the timeline on to the barrier that the notes tell of. It reports whether a task has written or replayed
// a dead letter before it. The checkpoint must then be committed, even if nothing else has changed.
func (l *leader) cutTimeline(notes []note) bool {
	l.timeline.Now.Barriers++
	return slices.ContainsFunc(notes, func(n note) bool { return n.Cut.Letters })
}
