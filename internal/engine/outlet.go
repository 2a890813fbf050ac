package engine

import (
	"fmt"

	"github.com/topo/topo/internal/acker"
	"github.com/topo/topo/internal/codec"
)

// outlet collects what one task sends to one input of another. For a task in this worker it collects the values
// themselves, and for any other their encoding.
type outlet[T any] struct {
	sender *Task
	gate   *gate
	to     int // task id
	input  int
	load   load
	limit  int // tuples in a full batch

	local   *receiverOf[T]
	batch   *batch[T]
	chained bool

	peer    *Peer
	codec   *codec.Codec[T]
	encoded []byte
}

func newOutlet[T any](sender *Task, to seat, input int, wire *codec.Codec[T]) *outlet[T] {
	w := sender.worker
	o := &outlet[T]{
		sender: sender, gate: w.gates[to.id], to: to.id, input: input, limit: batchSize(firstWindow), codec: wire,
	}
	if t := w.tasks[to.id]; t != nil {
		o.local = t.runner.(*Bolt).receivers[input].(*receiverOf[T])
	} else {
		o.peer = w.peers[to.worker]
	}
	sender.maxBlocks += 2 // a spout can fill each outlet once with one root, and then flush it
	return o
}

// put adds one delivery of v, anchored by the sender's lineage.
func (o *outlet[T]) put(v *T, size int) {
	if o.local == nil {
		o.encode(v)
	} else {
		if o.batch == nil {
			o.batch = o.local.newBatch()
		}
		var anchor acker.Anchor
		if l := &o.sender.lineage; l.root != 0 {
			anchor = l.child()
		} else {
			anchor = o.batch.keep(o.manyAnchors())
		}
		o.batch.tuples = append(o.batch.tuples, tuple[T]{*v, anchor})
	}
	o.load.tuples++
	o.load.bytes += size
	if o.load.tuples >= o.limit || o.load.bytes >= maxBatchBytes {
		o.send()
	}
}

func (o *outlet[T]) encode(v *T) {
	buf, err := appendValue(o.encoded, o.codec, v)
	if err != nil {
		panic(fmt.Errorf("the emitted value cannot be encoded: %w", err))
	}
	if l := &o.sender.lineage; l.root != 0 {
		o.encoded = appendAnchor(buf, l.child())
	} else {
		o.encoded = appendAnchors(buf, o.manyAnchors())
	}
}

// manyAnchors returns the anchors of a delivery that is not in exactly one tree. They can outweigh its value.
func (o *outlet[T]) manyAnchors() []acker.Anchor {
	anchors := o.sender.childOfParents()
	o.load.bytes += anchorBytes * len(anchors)
	return anchors
}

// send passes on what has been collected. It does not wait, unless it executes a chained bolt.
func (o *outlet[T]) send() {
	if o.local == nil {
		o.limit = o.peer.sendBatch(o.sender, o.to, o.input, o.load, o.encoded)
		o.encoded, o.load = Recycle(o.encoded), load{}
		return
	}
	d := delivery{input: o.input, batch: o.batch, load: o.load}
	o.limit, o.batch, o.load = o.gate.charge(o.sender, o.load), nil, load{}
	if b := o.local.bolt; !o.chained || !b.takeFrom(o.sender, d) {
		b.inbox.push(d)
	}
}
