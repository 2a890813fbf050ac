package engine

import "github.com/topo/topo/internal/observe/metrics"

// Without state, a tuple that has no anchor is in no tree, so nothing replays it after a stream between workers has
// broken. This file counts the tuples that may have been lost in that way. Each end counts what it knows, since the
// other end may be dead. The sender counts the tuples whose credit had not come back, and the receiver counts the
// tuples that it drops from its queue.

// unconfirmed tracks the unanchored tuples that were sent to a remote task and whose credit has not come back. Credit
// comes back in the order of the batches. It is guarded by its gate's lock.
type unconfirmed struct {
	refunded int // a running count of the tuples whose credit has come back
	batches  []unconfirmedBatch
}

type unconfirmedBatch struct {
	sender *Task
	tuples int
	due    int // the value of refunded at which the batch is confirmed
}

// noteUnanchored records the number of unanchored tuples in the batch that was charged last.
func (g *gate) noteUnanchored(sender *Task, tuples int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	u := &g.unconfirmed
	u.batches = append(u.batches, unconfirmedBatch{sender, tuples, u.refunded + g.queued.tuples})
}

func (u *unconfirmed) refund(tuples int) {
	u.refunded += tuples
	for len(u.batches) > 0 && u.batches[0].due <= u.refunded {
		u.batches = u.batches[1:]
	}
}

// possibleLoss counts, for each task, the unanchored tuples that a break may have lost.
type possibleLoss map[*Task]int

// takeUnconfirmed moves a gate's unconfirmed tuples to the loss.
func (loss possibleLoss) takeUnconfirmed(g *gate) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, b := range g.unconfirmed.batches {
		loss[b.sender] += b.tuples
	}
	g.unconfirmed = unconfirmed{}
}

func (loss possibleLoss) report(peer int) {
	for t, tuples := range loss {
		if tuples > 0 {
			t.Counter(metrics.UnanchoredLost).Add(uint64(tuples))
			t.log.Warn("a stream between workers broke, and tuples with no anchor may be lost; keep state, or use EmitAnchored",
				"tuples", tuples, "peer", peer)
		}
	}
}

func (b *batch[T]) unanchored() (n int) {
	for i := range b.tuples {
		if a := b.tuples[i].anchor; a.Root == 0 && len(b.kept(a)) == 0 {
			n++
		}
	}
	return n
}
