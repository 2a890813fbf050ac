package engine

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/topo/topo/internal/dataplane/acker"
	"github.com/topo/topo/internal/deadletter"
)

// A task does not wait for its dead letters to be written. It collects them in a group, submits the group to the
// worker's letterStore, and fills the next group meanwhile. The failed inputs are acked when their group is durable.
//
// A task does not wait at a barrier either, or an outage of the checkpoint store would stop the stream. It submits the
// group that it is filling, and its cut is reported once that group is durable.

const (
	// maxGroupBytes is how much a task may collect while its previous group is being written. The task then waits, so an
	// outage of the store becomes back-pressure.
	maxGroupBytes = 1 << 20
	// maxSubmittedGroups is how many groups of one task can be unfinished: one, and another that a barrier has cut off.
	// The next barrier follows only when both are durable.
	maxSubmittedGroups = 2
	// letterOverhead is the memory that a dead letter takes beside its value and its error.
	letterOverhead = 256
)

// letterGroup has dead letters of one task that are written together, and the inputs or roots to ack once they are
// durable.
type letterGroup struct {
	task              *Task
	letters, outcomes []deadletter.Letter
	count, bytes      int
	done              chan struct{}

	acks  []acker.Anchor // set by a bolt
	slots []int          // set by a spout
}

// pendingLetters has the dead letters of a task that are not durable yet.
type pendingLetters struct {
	filling   *letterGroup   // or nil
	submitted []*letterGroup // oldest first, which is also the order in which they become durable

	barriers uint64 // the number of barriers that the task has passed
	stamped  bool   // the task has stamped a dead letter since the last barrier
}

func (u *pendingLetters) pending() bool { return u.filling != nil || len(u.submitted) > 0 }

// stamp returns the stamp that lets a restore undo a dead letter or a replay made now. It returns nil if no restore can
// undo it. spout is the source of the record, or nil if that is unknown.
func (t *Task) stamp(spout *Component) *deadletter.Stamp {
	var s *deadletter.Stamp
	switch cfg := &t.worker.cfg; {
	case cfg.Attempt != nil:
		s = cfg.Attempt.Timeline.Stamp(t.letters.barriers)
	case cfg.TrialStamp != nil:
		s = new(deadletter.Stamp) // letterStore.completeStamps fills it in
	default:
		return nil
	}
	switch {
	case spout == nil || spout.Name == deadletter.QueueSpout:
	case spout.Replays: // no checkpoint has this spout's position, so it may never deliver the dead letter again
		return nil
	default:
		s.Spout = spout.Name
	}
	t.letters.stamped = true
	return s
}

// reportCut adds to a cut whether the task has stamped a dead letter, starts the next barrier period, and hands the cut
// over together with the last dead letters that it has to wait for.
func (t *Task) reportCut(cut Cut) {
	u := &t.letters
	cut.Letters, u.stamped = u.stamped, false
	u.barriers++
	if u.filling != nil {
		t.submitLetters()
	}
	var stored <-chan struct{}
	if n := len(u.submitted); n > 0 {
		stored = u.submitted[n-1].done
	}
	t.worker.cfg.Attempt.Cut(cut, stored)
}

func (t *Task) submitLetters() {
	u := &t.letters
	t.awaitedGroups.Add(1)
	t.worker.letters.submitted <- u.filling
	u.submitted, u.filling = append(u.submitted, u.filling), nil
}

func (t *Task) openGroup() *letterGroup {
	if t.letters.filling == nil {
		t.letters.filling = &letterGroup{task: t, done: make(chan struct{})}
	}
	return t.letters.filling
}

// keepLetter adds a dead letter to the group that is being filled, and returns that group.
func (t *Task) keepLetter(l deadletter.Letter, spout *Component) *letterGroup {
	g := t.openGroup()
	l.Written, l.Replayed = t.stamp(spout), nil
	g.letters, g.count = append(g.letters, l), g.count+1
	g.bytes += len(l.Value) + len(l.Error) + letterOverhead
	return g
}

// noteOutcome records that the replayed dead letter with the given root was late or, if late is false, has failed
// again.
func (t *Task) noteOutcome(root uint64, late bool) {
	g, note := t.openGroup(), deadletter.Outcome(root, late)
	note.Written = t.stamp(nil)
	g.outcomes, g.bytes = append(g.outcomes, note), g.bytes+letterOverhead
}

// storeLetters submits the next group when the previous groups are written, and calls ack for each durable group. It
// waits only when the task has collected maxGroupBytes, and then until the run is cut short at the latest.
func (t *Task) storeLetters(ack func(*letterGroup)) {
	for u := &t.letters; u.pending(); {
		if len(u.submitted) == 0 {
			t.submitLetters()
		}
		g := u.submitted[0]
		select {
		case <-g.done:
		default:
			if u.filling == nil || u.filling.bytes < maxGroupBytes || !t.awaitInRuntime(g.done) {
				return
			}
		}
		t.count.deadLettered += uint64(g.count)
		ack(g)
		u.submitted = slices.Delete(u.submitted, 0, 1)
	}
}

// awaitInRuntime waits for done without being reported as stuck. It returns false if the run is cut short first.
func (t *Task) awaitInRuntime(done <-chan struct{}) bool {
	defer t.inRuntime.Store(t.inRuntime.Swap(true))
	select {
	case <-done:
		return true
	case <-t.worker.ctx.Done():
		return false
	}
}

// deadLetter disposes of a failed input. If a bolt subscribes to dead letters, l is emitted as the input's last child.
// Otherwise it goes to the local store.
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

// countRepeatedFailure must be called for each failed try and each dead letter. It counts the failures of replays and
// retries separately, so that an upgrade's trial can leave them out: they say nothing new about the program.
func (b *Bolt) countRepeatedFailure(anchors []acker.Anchor, retried bool) {
	switch {
	case slices.ContainsFunc(anchors, b.isReplayed):
		b.count.replayFailures++
	case retried:
		b.count.retryFailures++
	}
}

// noteReplayed records an outcome for each replayed dead letter from the host's queue that an input with these anchors
// descends from.
func (b *Bolt) noteReplayed(anchors []acker.Anchor, late bool) {
	for _, a := range anchors {
		if b.spoutOf(a).Name == deadletter.QueueSpout {
			b.noteOutcome(uint64(a.Root), late)
		}
	}
}

type boltKey struct{}

// NoteLate is for a bolt that finds its input late and does not dead-letter it. If the input comes from a replay, the
// replay then reports it as late. ctx must be the bolt's own context.
func NoteLate(ctx context.Context) {
	if b, ok := ctx.Value(boltKey{}).(*Bolt); ok && b.executing {
		b.noteReplayed(b.inputAnchors(), true)
	}
}

// DiscountLate must precede the count of a late input. It keeps a replayed dead letter, which is nearly always late, from
// being diagnosed as a fault of the live stream. ctx must be the bolt's own context.
func DiscountLate(ctx context.Context) {
	if b, ok := ctx.Value(boltKey{}).(*Bolt); ok && b.executing && slices.ContainsFunc(b.inputAnchors(), b.isReplayed) {
		b.lateReplays.Add(1)
	}
}

// ackDeadLettered acks the inputs whose dead letters are durable: see storeLetters.
func (b *Bolt) ackDeadLettered() {
	b.storeLetters(func(g *letterGroup) {
		b.ack(g.acks, 0)
		b.publish(b.clock)
		b.outbox.flush()
	})
}

// keepRoot queues a root's dead letter for the local store. The root is acked once the dead letter is durable.
func (s *spoutTask[T, ID]) keepRoot(slot int, l deadletter.Letter) {
	if s.component.Name == deadletter.QueueSpout {
		s.noteOutcome(rand.Uint64(), false)
	}
	g := s.keepLetter(l, s.component)
	g.slots = append(g.slots, slot)
}

// ackDeadLettered acks the roots whose dead letters are durable: see storeLetters.
func (s *spoutTask[T, ID]) ackDeadLettered() {
	s.storeLetters(func(g *letterGroup) {
		for _, slot := range g.slots {
			s.release(slot)
		}
	})
}
