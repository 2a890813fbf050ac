package engine

import (
	"slices"
	"sync"

	"github.com/topo/topo/internal/base/wait"
)

// These are the kinds of delivery: a batch, or one of the markers.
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

	// A marker has already been merged over all the bolt's senders.
	flow      flow
	watermark watermark

	peer    *Peer // nil if the sender is in this worker
	session uint64
}

// supersedes reports whether the watermark d makes the delivery right before it redundant.
func (d *delivery) supersedes(before *delivery) bool {
	return before.kind == deliversWatermark && before.watermark.state == d.watermark.state
}

// inbox is the queue of a bolt task. Credit bounds it, so a push never waits. Watermarks take no credit, but
// consecutive watermarks collapse into one item.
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

// load returns the amount of data in the queue.
func (in *inbox) load() (l load) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for i := in.head; i < len(in.items); i++ {
		l.tuples += in.items[i].load.tuples
		l.bytes += in.items[i].load.bytes
	}
	return l
}

// dropFrom discards the batches of a peer whose stream has broken, and returns how many of their tuples were in no
// tree. The spouts replay the trees, and the peer starts with fresh credit. If the batches stayed, each reconnection
// would add another window of tuples to the queue of a stalled task.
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
