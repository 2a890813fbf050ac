package engine

import "github.com/topo/topo/internal/dataplane/acker"

// tuple is a value on its way to one task.
//
// Most tuples are in one tree, and anchor says which. A zero Root means any other number of trees: Edges is then the
// offset (high half) and the number (low half) of the tuple's anchors in its batch.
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

// garbled is a tuple that arrived but could not be decoded.
type undecodable struct {
	anchors []acker.Anchor
	encoded []byte
	err     error
}

// keep stores anchors in the batch, and returns what their tuple should carry.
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

// lineage is what a task's emits are anchored to: the one tree root, or else parents, which may be empty.
type lineage struct {
	root     acker.Root
	children uint64 // the XOR of the edge ids that the present input has given out
	parents  []acker.Parent
	edges    acker.Edges // for the children of the present input: see deadletter_origin.go
	random   acker.Edges
	joined   []acker.Anchor
	// given, if it has a root, is the anchor of the one delivery that is about to be made: see deadletter_replay.go.
	given acker.Anchor
}

// child returns the anchor of a new delivery, where root is set.
func (l *lineage) child() acker.Anchor {
	edge := l.edges.Next()
	l.children ^= edge
	return acker.Anchor{Root: l.root, Edges: edge}
}

// childOfParents returns the anchors of a new delivery, where root is not set. The next call overwrites them.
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
