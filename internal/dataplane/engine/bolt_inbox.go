package engine

import (
	"slices"
	"sync"

	"github.com/topo/topo/internal/base/wait"
)

// What a delivery is: a batch, or one of the markers.
const (
	deliversBatch = iota
	deliversFlow
	deliversBarrier
	deliversWatermark
)

// delivery is one item in a bolt's inbox.
type delivery struct {
	kind  uint8
	input int
	batch any // *batch[T]
	load  load

	// A marker speaks for all the bolt's senders.
	flow      flow
	watermark watermark

	peer    *Peer // nil from a task in this worker
	session uint64
}

// supersedes reports whether a watermark says all that the delivery right before it does.
func (d *delivery) supersedes(before *delivery) bool {
	return before.kind == deliversWatermark && before.watermark.state == d.watermark.state
}

// inbox is the queue of a bolt task. Gates bound it, so a push never waits. Watermarks take no credit, but a run of
// them takes one place.
type inbox struct {
	wake chan struct{}

	mu    sync.Mutex
	items []delivery
	head  int
}

func (in *inbox) push(d delivery) {
	in.mu.Lock()
	if last := len(in.items) - 1; d.kind == deliversWatermark && last >= in.head && d.supersedes(&in.items[last]) {
		in.items = in.items[:last]
	}
	if in.head > len(in.items)/2 && len(in.items) == cap(in.items) {
		in.items, in.head = slices.Delete(in.items, 0, in.head), 0
	}
	in.items = append(in.items, d)
	in.mu.Unlock()
	wait.Wake(in.wake)
}

func (in *inbox) pop() (d delivery, ok bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.head == len(in.items) {
		return d, false
	}
	d, in.items[in.head] = in.items[in.head], delivery{}
	in.head++
	return d, true
}

func (in *inbox) empty() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.head == len(in.items)
}

// load is what waits in the queue.
func (in *inbox) load() (l load) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for i := in.head; i < len(in.items); i++ {
		l.tuples += in.items[i].load.tuples
		l.bytes += in.items[i].load.bytes
	}
	return l
}

// dropFrom discards the batches of a peer whose stream has broken. Their trees are replayed, and the peer's credit
// starts anew: if they stayed, each reconnection would add a window to the queue of a stalled task. It returns the
// number of tuples that were in no tree.
func (in *inbox) dropFrom(p *Peer) (unanchored int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	kept := slices.DeleteFunc(in.items[in.head:], func(d delivery) bool {
		if d.peer != p || d.batch == nil {
			return false
		}
		unanchored += d.batch.(interface{ unanchored() int }).unanchored()
		return true
	})
	in.items = in.items[:in.head+len(kept)]
	return unanchored
}
