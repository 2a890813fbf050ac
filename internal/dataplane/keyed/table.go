package keyed

import (
	"fmt"
	"iter"

	"github.com/topo/topo/internal/encoding/codec"
	"github.com/topo/topo/internal/encoding/keygroup"
	"github.com/topo/topo/internal/encoding/stored"
)

// pageSize is small, since each of thousands of tasks may have only a few keys. It is a multiple of 64.
const pageSize = 256

// These values of entry.written mean that the entry has no value.
const (
	deleted = 0  // the key keeps its slot until a snapshot has recorded that it is gone
	vacant  = -1 // the slot is free
)

// Table is a map that knows what has changed since its last snapshot, and can undo the writes of one call.
//
// Entries lie in pages, so that a snapshot reads memory in order and nothing moves as the table grows.
type Table[K comparable, V any] struct {
	spec   *Spec
	scope  *Scope
	hash   func(*K) uint64
	detach func(*K)
	rows   *stored.Rows[K, V]
	flat   bool             // V shares no mutable memory, so a plain copy is enough to undo a change
	moved  func(slot int32) // if not nil, called after an entry has changed

	slots map[K]int32
	pages []*page[K, V]
	used  int32 // the number of slots that have ever been given out
	free  []int32
	last  int32 // the slot of the latest look-up, since a Put tends to follow a Get; or -1
	live  int

	call    uint64
	undo    []undoRecord[V]
	wrote   bool
	deletes bool // the present call has deleted an entry
	lent    bool // the present call has read a value that is not flat, and no copy was made

	copyInTimers, copyInOthers bool
	copies                     []byte // the encoded values that the undo log refers to
	copyEnds                   []int
	wire                       *codec.Codec[V] // encodes the copies

	deltas, deltaRows int // the snapshots of changes since the last whole snapshot, and their rows
	sweptTo           int // the last page that was scanned for expired values
}

type page[K comparable, V any] struct {
	entries [pageSize]entry[K, V]
	dirty   [pageSize / 64]uint64 // a bit for each entry that has changed since the last snapshot
	saved   [pageSize / 64]uint64 // a bit for each entry whose key has a value in the snapshots so far
}

type entry[K comparable, V any] struct {
	key     K
	value   V
	written int64 // Scope.Now at the last write, or deleted, or vacant
}

func (t *Table[K, V]) at(slot int32) *entry[K, V] {
	return &t.pages[uint32(slot)/pageSize].entries[uint32(slot)%pageSize]
}

// bit locates a slot in a page's bit sets.
func (t *Table[K, V]) bit(slot int32) (p *page[K, V], word uint32, mask uint64) {
	return t.pages[uint32(slot)/pageSize], uint32(slot) % pageSize / 64, 1 << (uint32(slot) % 64)
}

// find returns a key's slot, or -1.
func (t *Table[K, V]) find(key K) int32 {
	if t.last >= 0 && t.at(t.last).key == key {
		return t.last
	}
	slot, ok := t.slots[key]
	if !ok {
		return -1
	}
	t.last = slot
	return slot
}

func (t *Table[K, V]) isLive(e *entry[K, V]) bool {
	return e.written > deleted && (t.spec.TTL == 0 || t.scope.Now-e.written < int64(t.spec.TTL))
}

// Len implements Store.
func (t *Table[K, V]) Len() int { return t.live }

// Get returns a key's value.
func (t *Table[K, V]) Get(key K) (value V, ok bool) {
	if slot := t.find(key); slot >= 0 {
		if e := t.at(slot); t.isLive(e) {
			if !t.flat {
				t.lend(slot)
			}
			return e.value, true
		}
	}
	return value, false
}

// Put sets a key's value. It panics if the task does not own the key.
func (t *Table[K, V]) Put(key K, value V) {
	slot := t.openForWrite(key)
	t.set(slot, value, t.scope.Now)
}

// Update returns a pointer to a key's value, which is the zero value for a new key. The pointer is valid during the
// present call.
func (t *Table[K, V]) Update(key K) *V {
	if !t.flat {
		t.Get(key) // so that a copy comes first in the undo log
	}
	slot := t.openForWrite(key)
	var value V
	e := t.at(slot)
	if t.isLive(e) {
		value = e.value
	}
	t.set(slot, value, t.scope.Now)
	return &e.value
}

// Delete removes a key, if it is there.
func (t *Table[K, V]) Delete(key K) {
	if slot := t.find(key); slot >= 0 && t.at(slot).written > deleted {
		var none V
		t.set(t.openForWrite(key), none, deleted)
	}
}

// All yields every key and value, in no set order. The loop may write; a key that it adds may or may not be yielded.
func (t *Table[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for slot := range t.used {
			e := t.at(slot)
			if !t.isLive(e) {
				continue
			}
			if !t.flat {
				t.lend(slot)
			}
			if !yield(e.key, e.value) {
				return
			}
		}
	}
}

// openForWrite returns the slot of a key that is about to be written, and adds the slot's contents to the undo log.
func (t *Table[K, V]) openForWrite(key K) int32 {
	if t.call != t.scope.Call {
		t.endCall()
	}
	slot := t.find(key)
	if slot < 0 {
		if slot = t.insert(key); slot < 0 {
			panic(fmt.Errorf("state %q was written under a key that another task owns: "+
				"use the key by which the bolt's input is grouped", t.spec.Name))
		}
	}
	e := t.at(slot)
	t.undo = append(t.undo, undoRecord[V]{slot, 0, e.value, e.written})
	t.wrote = true
	return slot
}

// insert gives a key a slot with no value. It returns -1 if the task does not own the key.
func (t *Table[K, V]) insert(key K) int32 {
	if len(t.free) == 0 {
		if t.used%pageSize == 0 {
			t.pages = append(t.pages, new(page[K, V]))
		}
		t.free = append(t.free, t.used)
		t.used++
	}
	slot := t.free[len(t.free)-1]
	e := t.at(slot)
	e.key = key
	if group := keygroup.Of(t.hash(&e.key)); group < t.scope.From || group >= t.scope.To {
		*e = entry[K, V]{written: vacant}
		return -1
	}
	t.detach(&e.key)
	e.written, t.free = deleted, t.free[:len(t.free)-1]
	t.slots[e.key], t.last = slot, slot
	return slot
}

func (t *Table[K, V]) set(slot int32, value V, written int64) {
	p, word, mask := t.bit(slot)
	p.dirty[word] |= mask
	e := &p.entries[uint32(slot)%pageSize]
	if e.written == deleted {
		t.live++
	}
	if written == deleted {
		t.live--
		t.deletes = true
	}
	e.value, e.written = value, written
	if t.moved != nil {
		t.moved(slot)
	}
}

// release frees the slot of an entry that has no value.
func (t *Table[K, V]) release(slot int32) {
	p, word, mask := t.bit(slot)
	p.dirty[word] &^= mask
	p.saved[word] &^= mask
	e := t.at(slot)
	delete(t.slots, e.key)
	*e = entry[K, V]{written: vacant}
	t.free, t.last = append(t.free, slot), -1
}
