package engine

import "github.com/topo/topo/internal/observe/metrics"

// Without state, a tuple that has no anchor is in no tree, so nothing replays it after a stream between workers has
// broken. This file counts those that may have been lost in that way. Each end counts what it knows of, since the other
// may be dead: the sender those whose credit had not come back, and the receiver those that it drops from its queue.

// unconfirmed is the unanchored tuples that a remote task has been sent, and has not returned the credit for. Credit
// comes back in the order of the batches. It is guarded by its gate's lock.
type unconfirmed struct {
	refunded int // tuples, for as long as there have been batches here
	batches  []unconfirmedBatch
}

type unconfirmedBatch struct {
	sender *Task
	tuples int
	due    int // the value of refunded at which it is confirmed
}

// noteUnanchored says that the batch which was charged last has so many unanchored tuples.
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

// possibleLoss is the unanchored tuples of each task that a break has put in doubt.
type possibleLoss map[*Task]int

// takeUnconfirmed moves what a gate has not had confirmed to the loss.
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
