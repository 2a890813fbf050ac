package engine

import "github.com/topo/topo/internal/dataplane/acker"

// tuple is a value on its way to one task.
//
// Most tuples are in exactly one tree, which anchor names. A zero Root means any other number of trees. Edges then has
// the offset (high half) and the count (low half) of the tuple's anchors in batch.anchors.
type tuple[T any] struct {
	value  T
	anchor acker.Anchor
}

// batch is a run of tuples from one task to another. The receiver owns it, and recycles it.
type batch[T any] struct {
	tuples      []tuple[T]
	anchors     []acker.Anchor
	undecodable []undecodable
}

// undecodable is a tuple that arrived from a peer but could not be decoded.
type undecodable struct {
	anchors []acker.Anchor
	encoded []byte
	err     error
}

// keep stores a tuple's anchors in the batch if necessary, and returns the value for the tuple's anchor field.
func (b *batch[T]) keep(anchors []acker.Anchor) acker.Anchor {
	if len(anchors) == 1 {
		return anchors[0]
	}
	span := uint64(len(b.anchors))<<32 | uint64(len(anchors))
	b.anchors = append(b.anchors, anchors...)
	return acker.Anchor{Edges: span}
}

// kept returns the anchors of a tuple with a zero Root.
func (b *batch[T]) kept(a acker.Anchor) []acker.Anchor {
	return b.anchors[a.Edges>>32:][:uint32(a.Edges)]
}

func (b *batch[T]) reset() {
	clear(b.tuples)
	*b = batch[T]{tuples: b.tuples[:0], anchors: b.anchors[:0]}
}

// lineage says what a task's emits are anchored to: the single tree root if that is not zero, and otherwise parents,
// which may be empty.
type lineage struct {
	root     acker.Root
	children uint64 // the XOR of the edge ids of the present input's children
	parents  []acker.Parent
	edges    acker.Edges // generates the edge ids of those children: see deadletter_origin.go
	random   acker.Edges
	joined   []acker.Anchor
	// given, if its root is not zero, is the anchor to use for the next delivery: see deadletter_replay.go.
	given acker.Anchor
}

// child returns the anchor of a new delivery. root must be set.
func (l *lineage) child() acker.Anchor {
	edge := l.edges.Next()
	l.children ^= edge
	return acker.Anchor{Root: l.root, Edges: edge}
}

// childOfParents returns the anchors of a new delivery when root is not set. The next call overwrites the result.
func (l *lineage) childOfParents() []acker.Anchor {
	if l.given.Root != 0 {
		l.children ^= l.given.Edges
		return append(l.joined[:0], l.given)
	}
	l.joined = l.edges.Join(l.joined[:0], l.parents)
	return l.joined
}

// under calls emit with the given parents in place of the present lineage, and with edge ids drawn from edges.
func (l *lineage) under(parents []acker.Parent, edges *acker.Edges, emit func()) {
	defer func(root acker.Root, parents []acker.Parent, own acker.Edges) {
		drawn := l.edges
		l.root, l.parents, l.edges = root, parents, own
		*edges = drawn
	}(l.root, l.parents, l.edges)
	l.root, l.parents, l.edges = 0, parents, *edges
	emit()
}
