package engine

import (
	"sync"

	"github.com/topo/topo/internal/encoding/codec"
)

// fewTasks is the most senders, or receivers, for which keeping an outlet for each pair of sender and receiver is
// affordable.
const fewTasks = 32

// fanOut has one sender's outlets to the tasks of one subscriber.
//
// If either the senders in this worker or the receivers are few, it keeps an outlet for each receiver. If both are
// many, memory would grow with their product, so it borrows outlets from a pool until its next flush. In either case a
// flush visits few outlets besides those that have received a value.
type fanOut[T any] struct {
	sender  *Task
	targets []placement // shared with the other senders
	input   int
	codec   *codec.Codec[T]
	chained bool

	kept   []*outlet[T] // indexed like targets; nil if the outlets are borrowed
	listed []*outlet[T] // the kept outlets that the next flush visits

	borrowed *outletSet[T]
	pool     *sync.Pool // of *outletSet[T], shared by all the stream's senders
}

// outletSet has the outlets that a sender has borrowed.
type outletSet[T any] struct {
	byID map[int]*outlet[T] // by the id of the receiving task
	// The first len(byID) outlets are in use, and the others are spare.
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
		if len(f.targets) <= fewTasks { // few outlets stay listed for good
			f.open(task)
		}
	}
}

// connect points a new or spare outlet at one of the tasks.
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

// flush sends the batches that are not full. No call may be under way, because a call's journal points into the
// outlets.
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
			delete(set.byID, o.to) // clear would take time in proportion to the map's largest size ever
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
