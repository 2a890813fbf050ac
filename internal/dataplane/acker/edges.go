package acker

import (
	"cmp"
	"math/bits"
	"slices"
)

// Edges makes edge ids. Its value is the state of a wyrand generator, and should start at a random number.
type Edges uint64

// Next returns a new id, which is not zero.
func (e *Edges) Next() uint64 {
	for {
		*e += 0xa0761d6478bd642f
		if high, low := bits.Mul64(uint64(*e), uint64(*e)^0xe7037ed1a0b428db); high != low {
			return high ^ low
		}
	}
}

// Anchor ties a tuple to one tree. It also serves as an ack: the XOR of edge ids to fold into that tree.
type Anchor struct {
	Root  Root
	Edges uint64
}

// Parent is an input that a new tuple is anchored to.
type Parent struct {
	Anchors []Anchor
	// Children is the XOR of the edge ids given to the parent's children. The parent's ack folds it into each tree.
	Children *uint64
}

// Join appends the anchors of one delivery of a child of the given parents.
//
// The child gets an edge of its own from each parent, and one anchor for each tree. With two anchors in one tree,
// its ack would fold its children's ids in twice, and they would cancel.
func (e *Edges) Join(dst []Anchor, parents []Parent) []Anchor {
	start := len(dst)
	for _, p := range parents {
		edge := e.Next()
		*p.Children ^= edge
		for _, a := range p.Anchors {
			dst = append(dst, Anchor{a.Root, edge})
		}
	}
	if len(parents) < 2 {
		return dst
	}
	joined := dst[start:]
	slices.SortFunc(joined, func(a, b Anchor) int { return cmp.Compare(a.Root, b.Root) })
	dst = dst[:start]
	for _, a := range joined {
		if last := len(dst) - 1; last >= start && dst[last].Root == a.Root {
			dst[last].Edges ^= a.Edges
		} else {
			dst = append(dst, a)
		}
	}
	return dst
}
