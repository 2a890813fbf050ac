package keyed

import (
	"slices"

	"github.com/topo/topo/internal/encoding/codec"
)

// An undo log, or a buffer of copies, that has grown past these sizes is freed instead of reused for the next call.
const (
	keptUndo   = 1024
	keptCopies = 1 << 20
)

// undoRecord is an entry as the present call found it. It must not have more than four fields, or the compiler would
// not build it in registers.
type undoRecord[V any] struct {
	slot int32
	// copy, if it is not zero, is the number of the value's deep copy in Table.copies, counted from 1.
	copy    int32
	value   V
	written int64
}

// KeepCopies implements Store.
func (t *Table[K, V]) KeepCopies(inTimers, inOthers bool) {
	t.copyInTimers, t.copyInOthers = inTimers, inOthers
}

// lend is called before the bolt gets a value that it could change in place. It adds a deep copy to the undo log if
// KeepCopies asks for that.
func (t *Table[K, V]) lend(slot int32) {
	if t.call != t.scope.Call {
		t.endCall()
	}
	if t.scope.Timer && !t.copyInTimers || !t.scope.Timer && !t.copyInOthers {
		t.lent = true
		return
	}
	for _, u := range t.undo[max(len(t.undo)-2, 0):] { // an Update tends to follow a Get, or another Update
		if u.slot == slot && u.copy != 0 {
			return
		}
	}
	e := t.at(slot)
	copies, err := t.wire.Append(t.copies, &e.value)
	if err != nil {
		t.lent = true
		return
	}
	t.copies, t.copyEnds = copies, append(t.copyEnds, len(copies))
	t.undo = append(t.undo, undoRecord[V]{slot, int32(len(t.copyEnds)), e.value, e.written})
}

// copied returns the encoding with the given number.
func (t *Table[K, V]) copied(number int32) []byte {
	start := 0
	if number > 1 {
		start = t.copyEnds[number-2]
	}
	return t.copies[start:t.copyEnds[number-1]]
}

// endCall makes the last call's writes final. A deleted key that no snapshot has seen is forgotten at once, so keys
// that come and go take no memory however long a checkpoint is delayed.
func (t *Table[K, V]) endCall() {
	if t.deletes {
		for _, u := range t.undo {
			if p, word, mask := t.bit(u.slot); t.at(u.slot).written == deleted && p.saved[word]&mask == 0 {
				t.release(u.slot)
			}
		}
	}
	if len(t.copyEnds) > 0 {
		t.copies, t.copyEnds = t.copies[:0], t.copyEnds[:0]
	}
	t.undo = t.undo[:0]
	if cap(t.undo) > keptUndo || cap(t.copies) > keptCopies {
		t.undo, t.copies, t.copyEnds = nil, nil, nil
	}
	t.call, t.wrote, t.deletes, t.lent = t.scope.Call, false, false, false
}

// Written implements Store.
func (t *Table[K, V]) Written() bool { return t.call == t.scope.Call && t.wrote }

// Rollback implements Store. Without copies, it cannot undo a call that has both written, and read a value that
// contains a map, a slice or a pointer.
func (t *Table[K, V]) Rollback() bool {
	if t.call != t.scope.Call {
		return true
	}
	whole := !t.lent || !t.wrote
	for _, u := range slices.Backward(t.undo) {
		if u.copy != 0 {
			var copied V
			err := t.wire.Decode(new(codec.Arena), t.copied(u.copy), &copied)
			u.value, whole = copied, whole && err == nil
		}
		t.set(u.slot, u.value, u.written)
	}
	t.endCall()
	return whole
}
