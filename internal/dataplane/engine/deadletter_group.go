package engine

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/topo/topo/internal/dataplane/acker"
	"github.com/topo/topo/internal/deadletter"
)

// A task does not wait for its dead letters. It collects them in a group, has the worker's letterStore write that, and
// fills the next meanwhile. The inputs are acked when their group is durable.

const (
	// maxGroupBytes is how much a task may collect behind the group that is being written. It then stands still, so an
	// outage of the store is back-pressure.
	maxGroupBytes = 1 << 20
	// letterOverhead is the memory that a letter takes beside its value and its error.
	letterOverhead = 256
)

// letterGroup is some dead letters of one task, and what is to be acked once they are durable.
type letterGroup struct {
	task              *Task
	letters, outcomes []deadletter.Letter
	count, bytes      int
	done              chan struct{}

	acks  []acker.Anchor // of a bolt
	slots []int          // of a spout
}

// unstored is the dead letters of a task that are not durable yet.
type pendingLetters struct {
	filling, writing *letterGroup // either may be nil

	barriers uint64 // that the task has passed
	stamped  bool   // since the last, it has stamped a letter
}

func (u *pendingLetters) pending() bool { return u.filling != nil || u.writing != nil }

// stamp returns the stamp for what the task does now, or nil if no restore can undo it. spout is the source of the record,
// if known.
func (t *Task) stamp(spout *Component) *deadletter.Stamp {
	var s *deadletter.Stamp
	switch cfg := &t.worker.cfg; {
	case cfg.Attempt != nil:
		s = cfg.Attempt.Timeline.Stamp(t.letters.barriers)
	case cfg.TrialStamp != nil:
		s = new(deadletter.Stamp) // which the writer completes
	default:
		return nil
	}
	switch {
	case spout == nil || spout.Name == deadletter.QueueSpout:
	case spout.Replays: // no checkpoint has its position, so it may never give the letter again
		return nil
	default:
		s.Spout = spout.Name
	}
	t.letters.stamped = true
	return s
}

// cutLetters ends the task's time between two barriers.
func (t *Task) cutLetters(cut *Cut) {
	cut.Letters, t.letters.stamped = t.letters.stamped, false
	t.letters.barriers++
}

func (t *Task) openGroup() *letterGroup {
	if t.letters.filling == nil {
		t.letters.filling = &letterGroup{task: t, done: make(chan struct{})}
	}
	return t.letters.filling
}

// keepLetter adds a letter to the group that is being filled, and returns that.
func (t *Task) keepLetter(l deadletter.Letter, spout *Component) *letterGroup {
	g := t.openGroup()
	l.Written, l.Replayed = t.stamp(spout), nil
	g.letters, g.count = append(g.letters, l), g.count+1
	g.bytes += len(l.Value) + len(l.Error) + letterOverhead
	return g
}

// noteOutcome leaves word that the replayed letter with the given root was late, or else has failed again.
func (t *Task) noteOutcome(root uint64, late bool) {
	g, note := t.openGroup(), deadletter.Outcome(root, late)
	note.Written = t.stamp(nil)
	g.outcomes, g.bytes = append(g.outcomes, note), g.bytes+letterOverhead
}

// storeLetters hands the next group to the writer if that is free, and calls ack with each group that is durable. It waits
// for them all if all is set, and otherwise only when the task has collected too much. It returns false if the run is cut
// short first.
func (t *Task) storeLetters(all bool, ack func(*letterGroup)) bool {
	for u := &t.letters; u.pending(); u.writing = nil {
		if u.writing == nil {
			u.writing, u.filling = u.filling, nil
			t.worker.letters.submitted <- u.writing
		}
		select {
		case <-u.writing.done:
		default:
			if !all && (u.filling == nil || u.filling.bytes < maxGroupBytes) {
				return true
			}
			if !t.awaitInRuntime(u.writing.done) {
				return false
			}
		}
		t.count.deadLettered += uint64(u.writing.count)
		ack(u.writing)
	}
	return true
}

// awaitExcused waits for done, which is no sign of a stuck task. It returns false if the run is cut short first.
func (t *Task) awaitInRuntime(done <-chan struct{}) bool {
	defer t.inRuntime.Store(t.inRuntime.Swap(true))
	select {
	case <-done:
		return true
	case <-t.worker.ctx.Done():
		return false
	}
}

// giveUp dead-letters an input: as its last child if a bolt takes the letters, and otherwise in the local store.
func (b *Bolt) deadLetter(l deadletter.Letter, anchors []acker.Anchor, children uint64) {
	b.noteReplayed(anchors, l.Late)
	if b.letterOut != nil {
		var err error
		b.journal.exempting(func() {
			b.under([]acker.Parent{{Anchors: anchors, Children: &children}}, &b.random, func() { err = b.routeLetter(l) })
		})
		if err == nil {
			b.count.deadLettered++
			b.ack(anchors, children)
			return
		}
		l = b.amend(l, err)
	}
	var spout *Component
	if len(anchors) > 0 {
		spout = b.spoutOf(anchors[0])
	}
	g := b.keepLetter(l, spout)
	for _, a := range anchors {
		g.acks = append(g.acks, acker.Anchor{Root: a.Root, Edges: a.Edges ^ children})
	}
}

func (b *Bolt) spoutOf(a acker.Anchor) *Component {
	return b.worker.layout.spouts[a.Root.Spout()].component
}

// isReplayed reports whether an anchor belongs to the tree of a replayed dead letter.
func (b *Bolt) isReplayed(a acker.Anchor) bool { return b.spoutOf(a).Replays }

// classifyFailure goes with each count of a failed try or a dead letter. It tells an upgrade's trial which of them say
// nothing new about the program.
func (b *Bolt) classifyFailure(anchors []acker.Anchor, retried bool) {
	switch {
	case slices.ContainsFunc(anchors, b.isReplayed):
		b.count.replayFailures++
	case retried:
		b.count.retryFailures++
	}
}

// noteReplayed notes the outcome of the queued letters, if any, that an input with these anchors comes from.
func (b *Bolt) noteReplayed(anchors []acker.Anchor, late bool) {
	for _, a := range anchors {
		if b.spoutOf(a).Name == deadletter.QueueSpout {
			b.noteOutcome(uint64(a.Root), late)
		}
	}
}

type boltKey struct{}

// NoteLate is for a bolt that finds its input late, and makes no dead letter of it. If the input comes from a replay, that
// then reports it. ctx is the bolt's own.
func NoteLate(ctx context.Context) {
	if b, ok := ctx.Value(boltKey{}).(*Bolt); ok && b.executing {
		b.noteReplayed(b.inputAnchors(), true)
	}
}

// ackLettered acks the inputs whose dead letters are durable: see storeLetters.
func (b *Bolt) ackDeadLettered(all bool) bool {
	return b.storeLetters(all, func(g *letterGroup) {
		b.ack(g.acks, 0)
		b.publish(b.clock)
		b.outbox.flush()
	})
}

// keepRoot has a root's dead letter stored, and the root acked after that.
func (s *spoutTask[T, ID]) keepRoot(slot int, l deadletter.Letter) {
	if s.component.Name == deadletter.QueueSpout {
		s.noteOutcome(rand.Uint64(), false)
	}
	g := s.keepLetter(l, s.component)
	g.slots = append(g.slots, slot)
}

// ackLettered acks the roots whose dead letters are durable: see storeLetters.
func (s *spoutTask[T, ID]) ackDeadLettered(all bool) bool {
	return s.storeLetters(all, func(g *letterGroup) {
		for _, slot := range g.slots {
			s.release(slot)
		}
	})
}
