package engine

import (
	"cmp"

	"github.com/cespare/xxhash/v2"

	"github.com/topo/topo/internal/dataplane/acker"
)

// An origin is a number that a tuple has again whenever its record is processed again, and that no other tuple has.
//
// It costs no room, since it is the tuple's edge id. A root's edge ids are drawn from a generator that starts at a hash
// of the record's position, and a child's from one that starts at its parent's edge id. Ids need only differ within one
// tree. Those that enter several trees are random, or two trees of one record could bring the same id into a third.

// origins hashes the positions of one spout.
type origins struct {
	partition string
	hash      uint64
}

// originAt returns the origin of a root, or zero if the spout gives it no position.
func (s *spoutTask[T, ID]) originAt(at Position, id *ID) uint64 {
	if at == (Position{}) {
		return 0
	}
	o := &s.origins
	if o.hash == 0 || at.Partition != o.partition {
		name := at.Partition
		if stable, ok := s.component.stableName.(func(*ID) string); ok {
			name = cmp.Or(stable(id), name)
		}
		o.partition, o.hash = at.Partition, xxhash.Sum64String(name)*31+xxhash.Sum64String(s.component.Name)
	}
	mixer := acker.Edges(o.hash + uint64(at.Next)*0x9e3779b97f4a7c15)
	return mixer.Next()
}

// originOf returns the origin of a tuple with these anchors, or zero if it has none.
func (b *Bolt) originOf(anchors []acker.Anchor) uint64 {
	if len(anchors) != 1 || b.spoutOf(anchors[0]).locate == nil {
		return 0
	}
	return anchors[0].Edges
}

// origin returns that of the input which is being executed.
func (b *Bolt) origin() uint64 {
	if b.retrying != nil {
		return b.retrying.origin
	}
	return b.originOf(b.inputAnchors())
}

// renew puts new edge ids in place of those of an input that is to be executed again while its children stand. With the
// old ones it would give the next children the same ids, which would cancel.
func (b *Bolt) renewEdges(anchors []acker.Anchor, children uint64) {
	if children == 0 {
		return
	}
	mixer := acker.Edges(children)
	change := mixer.Next()
	for i, a := range anchors {
		b.outbox.ack(a.Root, children^change)
		anchors[i].Edges ^= change
	}
}
