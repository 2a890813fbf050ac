package engine

import (
	"cmp"

	"github.com/cespare/xxhash/v2"

	"github.com/topo/topo/internal/dataplane/acker"
)

// An origin is a number that identifies a tuple, and is the same each time the tuple's record is processed. A dead
// letter's id is derived from it.
//
// An origin takes no space, because it is the tuple's edge id. A root's edge ids come from a generator that is seeded
// with a hash of the record's position, and a child's from a generator that is seeded with its parent's edge id. Ids
// only need to differ within one tree. Edge ids that enter several trees are random, or two trees of one record could
// bring the same id into a third tree.

// origins caches the hash of the partition that a spout has read last.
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

// origin returns the origin of the input that is being executed.
func (b *Bolt) origin() uint64 {
	if b.retrying != nil {
		return b.retrying.origin
	}
	return b.originOf(b.inputAnchors())
}
