package engine

import (
	"sync"

	"github.com/topo/topo/internal/encoding/codec"
)

// fewTasks is the most senders, or receivers, for which it is affordable to keep something for each pair of the two.
const fewTasks = 32

// fanOut is one sender's outlets to the tasks of one subscriber.
//
// If the senders in this worker are few, or the receivers are, it keeps an outlet for each receiver. If both are many,
// it borrows outlets from its first value until its next flush, or memory would grow with their product. In either
// case a flush visits few outlets besides those that have had a value.
type fanOut[T any] struct {
	sender  *Task
	targets []placement // shared with the other senders
	input   int
	codec   *codec.Codec[T]
	chained bool

	kept   []*outlet[T] // by task; nil if they are borrowed
	listed []*outlet[T] // those of them that the next flush visits

	borrowed *outletSet[T]
	pool     *sync.Pool // of *outletSet[T], shared by all who send on the stream
}

// outletSet is the outlets that a sender has borrowed.
type outletSet[T any] struct {
	byID map[int]*outlet[T] // by the id of the receiving task
	// The first len(byID) of these are in use, and the others are spare.
	outlets []*outlet[T]
}

// init makes the outlets that are kept.
func (f *fanOut[T]) init() {
	t := f.sender
	t.maxBlocks += 2 * int32(len(f.targets)) // a spout can fill each outlet once with one root, and then flush it
	if len(f.targets) > fewTasks && len(t.worker.tasksOf[t.vertex.number]) > fewTasks {
		return
	}
	for task := range f.targets {
		o := new(outlet[T])
		f.connect(o, task)
		f.kept = append(f.kept, o)
		if len(f.targets) <= fewTasks { // these stay listed
			f.open(task)
		}
	}
}

// connect has a new or spare outlet lead to one of the tasks.
func (f *fanOut[T]) connect(o *outlet[T], task int) {
	w, to := f.sender.worker, &f.targets[task]
	gate := w.gates[to.id]
	o.sender, o.input, o.chained, o.codec = f.sender, f.input, f.chained, f.codec
	o.to, o.gate, o.limit = to.id, gate, gate.nextBatchSize()
	if t := w.tasks[to.id]; t != nil {
		o.local = t.executor.(*Bolt).receivers[f.input].(*receiverOf[T])
	} else {
		o.peer = w.peers[to.worker]
	}
}

// outlet returns the outlet to one of the tasks. It is valid until the next flush.
func (f *fanOut[T]) outlet(task int) *outlet[T] {
	if task < len(f.kept) && f.kept[task].listed {
		return f.kept[task]
	}
	return f.open(task)
}

func (f *fanOut[T]) open(task int) *outlet[T] {
	if f.kept != nil {
		o := f.kept[task]
		o.listed = true
		f.listed = append(f.listed, o)
		return o
	}
	if f.borrowed == nil {
		f.borrowed = f.pool.Get().(*outletSet[T])
	}
	set, id := f.borrowed, f.targets[task].id
	o := set.byID[id]
	if o == nil {
		if len(set.byID) == len(set.outlets) {
			set.outlets = append(set.outlets, new(outlet[T]))
		}
		o = set.outlets[len(set.byID)]
		f.connect(o, task)
		set.byID[id] = o
	}
	return o
}

// flush sends the batches that are not full. No call may be under way, since its journal points to outlets.
func (f *fanOut[T]) flush() {
	sendAll(f.listed)
	if len(f.kept) > fewTasks {
		for _, o := range f.listed {
			o.listed = false
		}
		f.listed = f.listed[:0]
	}
	if set := f.borrowed; set != nil {
		used := set.outlets[:len(set.byID)]
		sendAll(used)
		for _, o := range used {
			delete(set.byID, o.to) // since clear takes as long as the map has ever been large
			o.reset()
		}
		f.borrowed = nil
		f.pool.Put(set)
	}
}

func sendAll[T any](outlets []*outlet[T]) {
	for _, o := range outlets {
		if o.load.tuples > 0 {
			o.send()
		}
	}
}
