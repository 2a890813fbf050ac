// Package acker tracks the tuple trees of one spout task, by Storm's XOR method.
//
// Every delivery of a tuple has a random, non-zero edge id. The id enters its tree's checksum twice: once when the
// parent is acked (for a root, when it is emitted) and once when the tuple itself is. The checksum is therefore zero
// when the tree is complete, in whatever order the acks arrive, and before that with a probability of 2⁻⁶⁴.
//
// A parent's ack must carry its children's ids in the same value as its own. Sent apart, its own id could arrive
// first and take the checksum through a false zero.
//
// The package does no I/O and reads no clock. A Slab belongs to one goroutine.
package acker

import (
	"iter"
	"math"
	"math/bits"
)

const (
	slotBits  = 20
	stampBits = 32

	// MaxSpouts is the number of spout tasks that a Root can tell apart.
	MaxSpouts = 1<<(64-slotBits-stampBits) - 1
	// MaxSlots is the number of roots that one Slab can keep.
	MaxSlots = 1 << slotBits
)

// Root names one attempt at one tree: the spout task, the slot in its slab, and the slot's stamp. It is never zero.
//
// A slot's stamp starts at the task's incarnation, a random number, and grows with each attempt. So a late ack, for
// an earlier attempt or an earlier process, finds another stamp and is ignored.
type Root uint64

// Spout is the number of the spout task that keeps the tree.
func (r Root) Spout() int { return int(r>>(slotBits+stampBits)) - 1 }

// Slot is the tree's place in the slab. Slots are dense, so the spout keeps its values in a parallel slice.
func (r Root) Slot() int { return int(r>>stampBits) & (MaxSlots - 1) }

type tree struct {
	sum   uint64
	stamp uint32
	live  bool // an attempt is under way
}

// Slab holds the trees of one spout task.
//
// A slot is taken by Reserve and given back by Release. In between it sees one or more attempts: each starts with
// Begin, and ends when Ack reports it complete or when Fail accepts it.
//
// Reserve sweeps the slots in order, so that roots which follow each other lie side by side in memory. A list of free
// slots is simpler, but is shuffled within seconds, and then each root misses the cache.
type Slab struct {
	prefix      Root
	incarnation uint32
	trees       []tree
	free        []uint64 // a bit for each slot
	sweep       int      // the index of the word of free that Reserve is taking slots from
	reserved    int
}

// New returns the empty slab of a spout task, whose number is below MaxSpouts.
func New(spout int, incarnation uint32) *Slab {
	s := &Slab{prefix: Root(spout+1) << (slotBits + stampBits), incarnation: incarnation}
	s.grow()
	return s
}

// Len is the number of slots that are reserved. The caller keeps it within MaxSlots.
func (s *Slab) Len() int { return s.reserved }

// Reserve takes a free slot. A slot that has never been used is taken only after all lower slots have been used.
func (s *Slab) Reserve() int {
	if s.free[s.sweep] == 0 {
		s.sweepOn()
	}
	word := s.free[s.sweep]
	s.free[s.sweep] = word & (word - 1)
	s.reserved++
	return s.sweep*64 + bits.TrailingZeros64(word)
}

// sweepOn finds a word with a free slot. It keeps an eighth of the slots free, which makes the search short.
func (s *Slab) sweepOn() {
	if slots := len(s.trees); s.reserved > slots-slots/8 && slots < MaxSlots {
		s.grow()
	}
	for s.free[s.sweep] == 0 {
		s.sweep = (s.sweep + 1) % len(s.free)
	}
}

func (s *Slab) grow() {
	s.sweep, s.free = len(s.free), append(s.free, math.MaxUint64)
	for range 64 {
		s.trees = append(s.trees, tree{stamp: s.incarnation})
	}
}

// Release gives back a slot that has no attempt under way.
func (s *Slab) Release(slot int) {
	s.free[uint(slot)/64] |= 1 << (uint(slot) % 64)
	s.reserved--
}

// Begin starts an attempt. The caller emits the root, and then passes the XOR of its edge ids to Ack.
func (s *Slab) Begin(slot int) Root {
	t := &s.trees[slot]
	*t = tree{stamp: t.stamp + 1, live: true}
	return s.root(slot)
}

// Ack folds edge ids into a tree, and reports whether that completed it.
func (s *Slab) Ack(r Root, edges uint64) bool {
	t := s.find(r)
	if t == nil {
		return false
	}
	t.sum ^= edges
	t.live = t.sum != 0
	return !t.live
}

// Fail ends an attempt, and reports whether it was still under way.
func (s *Slab) Fail(r Root) bool {
	t := s.find(r)
	if t == nil {
		return false
	}
	t.live = false
	return true
}

// Live yields the attempts that are under way. The loop may end them.
func (s *Slab) Live() iter.Seq[Root] {
	return func(yield func(Root) bool) {
		for slot := range s.trees {
			if s.trees[slot].live && !yield(s.root(slot)) {
				return
			}
		}
	}
}

func (s *Slab) root(slot int) Root {
	return s.prefix | Root(slot)<<stampBits | Root(s.trees[slot].stamp)
}

func (s *Slab) find(r Root) *tree {
	if slot := r.Slot(); slot < len(s.trees) {
		if t := &s.trees[slot]; t.live && t.stamp == uint32(r) {
			return t
		}
	}
	return nil
}
