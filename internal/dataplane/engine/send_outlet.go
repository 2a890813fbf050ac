package engine

import (
	"fmt"
	"slices"

	"github.com/topo/topo/internal/dataplane/acker"
	"github.com/topo/topo/internal/encoding/codec"
)

// outlet collects the tuples that one task sends to one input of another task. It collects plain values for a task in
// this worker, and encoded values for a remote task.
type outlet[T any] struct {
	sender *Task
	gate   *gate
	to     int // task id
	input  int
	limit  int  // tuples in a full batch
	listed bool // see fanOut

	openBatch[T]
	sealed []openBatch[T] // batches that have filled up during the present call: see send_journal.go

	local   *receiverOf[T]
	chained bool

	peer  *Peer
	codec *codec.Codec[T]
}

// openBatch is a batch that has not been sent yet. It has either values, in batch, or their encoding.
type openBatch[T any] struct {
	load    load
	batch   *batch[T]
	encoded []byte
	// unanchored counts the encoded tuples that are in no tree. Only a topology without state, which withdraws none, uses it.
	unanchored int
}

// reset turns an outlet that has sent all its tuples into a spare outlet. Only its buffer is kept.
func (o *outlet[T]) reset() { *o = outlet[T]{openBatch: openBatch[T]{encoded: o.encoded}} }

// put adds one delivery of v, anchored by the sender's lineage.
func (o *outlet[T]) put(v *T, size int) {
	var from, to int
	if o.local == nil {
		from = len(o.encoded)
		size += o.encode(v)
		to = len(o.encoded)
	} else {
		if o.batch == nil {
			o.batch = o.local.newBatch()
		}
		var anchor acker.Anchor
		if l := &o.sender.lineage; l.root != 0 {
			anchor = l.child()
		} else {
			anchors := l.childOfParents()
			anchor, size = o.batch.keep(anchors), size+anchorBytes*len(anchors) // many anchors can outweigh the value
		}
		from, to = len(o.batch.tuples), len(o.batch.tuples)+1
		o.batch.tuples = append(o.batch.tuples, tuple[T]{*v, anchor})
	}
	o.load.tuples++
	o.load.bytes += size
	j := &o.sender.journal
	if j.open && !j.exempt {
		j.entries = append(j.entries, journalEntry{o, int32(len(o.sealed)), int32(size), span{int32(from), int32(to)}})
	}
	switch {
	case o.load.tuples < o.limit && o.load.bytes < maxBatchBytes:
	case j.open:
		full := o.openBatch
		o.sealed, o.openBatch = append(o.sealed, full), openBatch[T]{}
		j.seal(o, full.load)
	default:
		o.send()
	}
}

// encode appends a delivery of v. If the delivery is not in exactly one tree, it returns the size of its anchors.
func (o *outlet[T]) encode(v *T) int {
	buf, err := appendValue(o.encoded, o.codec, v)
	if err != nil {
		panic(fmt.Errorf("the emitted value cannot be encoded: %w", err))
	}
	l := &o.sender.lineage
	if l.root != 0 {
		o.encoded = appendAnchor(buf, l.child())
		return 0
	}
	anchors := l.childOfParents()
	o.encoded = appendAnchors(buf, anchors)
	if len(anchors) == 0 {
		o.unanchored++
	}
	return anchorBytes * len(anchors)
}

func (o *outlet[T]) withdraw(e journalEntry) {
	p := &o.openBatch
	if int(e.batch) < len(o.sealed) {
		p = &o.sealed[e.batch]
	}
	if o.local == nil {
		p.encoded = slices.Delete(p.encoded, int(e.at.from), int(e.at.to))
	} else {
		p.batch.tuples = slices.Delete(p.batch.tuples, int(e.at.from), int(e.at.to))
	}
	p.load.tuples--
	p.load.bytes -= int(e.load)
}

func (o *outlet[T]) sendSealed() {
	for i := range o.sealed {
		p := &o.sealed[i]
		if p.load.tuples > 0 {
			o.sendBatch(p)
		}
		if o.encoded == nil {
			o.encoded = p.encoded
		}
	}
	clear(o.sealed)
	o.sealed = o.sealed[:0]
}

// send passes the open batch on. It does not wait, unless it executes a chained bolt.
func (o *outlet[T]) send() { o.sendBatch(&o.openBatch) }

func (o *outlet[T]) sendBatch(p *openBatch[T]) {
	if o.local == nil {
		o.limit = o.peer.sendBatch(o.sender, o.to, o.input, p.load, p.unanchored, p.encoded)
		p.encoded, p.load, p.unanchored = Recycle(p.encoded), load{}, 0
		return
	}
	d := delivery{input: o.input, batch: p.batch, load: p.load}
	o.limit, p.batch, p.load = o.gate.charge(o.sender, p.load), nil, load{}
	if b := o.local.bolt; !o.chained || !b.takeFrom(o.sender, d) {
		b.inbox.push(d)
	}
}
