package engine

import (
	"slices"

	"github.com/topo/topo/internal/base/option"
)

// A sink that stores each value under an id would keep only one of the values that a bolt makes by copying its input.
// Such a sink declares an option.Numbering, and every bolt above it then counts how often it emits each id for one input.
// The first value keeps its id, and the later ones are numbered. A replay of the input counts from the start again, so
// it gives the same ids. The sink could not do this, since it cannot tell a copy from a replay.

// numbering is the part of an emitter that numbers repeated ids.
type numbering struct {
	*option.Numbering
	id    *string // the id in the emitter's value
	group int     // the same for those streams of the bolt whose values can meet in a sink
	// besideInput says that a sink gets the bolt's inputs as well as its values.
	besideInput bool
}

// emittedID is an id on a group of streams.
type emittedID struct {
	id    string
	group int
}

// emitCounts counts the emits of each id for one input, or in one call that has no input.
type emitCounts struct {
	call       uint64 // the value of Bolt.calls that the counts belong to
	first      emittedID
	firstCount int
	others     map[emittedID]int // most inputs need no map
}

// add counts an emit, and returns the count.
func (c *emitCounts) add(id emittedID) int {
	if c.firstCount == 0 || c.first == id {
		c.first = id
		c.firstCount++
		return c.firstCount
	}
	if c.others == nil {
		c.others = map[emittedID]int{}
	}
	c.others[id]++
	return c.others[id]
}

// callCounts returns the counts of the present call.
func (b *Bolt) callCounts() *emitCounts {
	if b.emits == nil {
		b.emits = new(emitCounts)
	}
	if c := b.emits; c.call != b.calls {
		c.call, c.firstCount = b.calls, 0
		if len(c.others) > maxBatch { // a large map is slow to clear
			c.others = nil
		}
		clear(c.others)
	}
	return b.emits
}

// numberingSinks returns the components with a Numbering that the values of s can reach.
func (l *layout) numberingSinks(s *Stream) (sinks []*Component) {
	below := map[*Component]bool{}
	for _, c := range l.components { // components are in topological order
		below[c] = slices.ContainsFunc(c.Inputs, func(in *Input) bool { return in.From == s || below[in.From.Owner] })
		if below[c] && c.Numbering != nil {
			sinks = append(sinks, c)
		}
	}
	return sinks
}

// streamGroup returns the lowest index among the bolt's streams that share a sink with s, directly or through others.
func (l *layout) streamGroup(s *Stream) int {
	group, lowest := []*Stream{s}, s.index
	for i := 0; i < len(group); i++ {
		sinks := l.numberingSinks(group[i])
		isShared := func(c *Component) bool { return slices.Contains(sinks, c) }
		for _, other := range s.Owner.Streams {
			if other.Type == s.Type && !slices.Contains(group, other) && slices.ContainsFunc(l.numberingSinks(other), isShared) {
				group, lowest = append(group, other), min(lowest, other.index)
			}
		}
	}
	return lowest
}

// startNumbering turns numbering on for the bolt's own stream s, if a sink below it asks for that.
func (e *emitterOf[T]) startNumbering(b *Bolt, s *Stream) {
	sinks := b.worker.layout.numberingSinks(s)
	if len(sinks) == 0 || sinks[0].Numbering.ID(&e.value) == nil {
		return
	}
	n := &numbering{Numbering: sinks[0].Numbering, group: b.worker.layout.streamGroup(s)}
	n.id = n.ID(&e.value)
	n.besideInput = slices.ContainsFunc(sinks, func(sink *Component) bool {
		return !slices.ContainsFunc(b.component.Inputs, func(in *Input) bool { return in.From.Type == s.Type && !sink.reads(in.From) })
	})
	e.numbering, b.numbers = n, true
}

func (c *Component) reads(s *Stream) bool {
	return slices.ContainsFunc(c.Inputs, func(in *Input) bool { return in.From == s })
}

// number counts the emitter's value for a held input, or for the present call if h is nil. It changes the value's id if
// that is a repeat.
func (e *emitterOf[T]) number(b *Bolt, h *hold) {
	counts := b.callCounts()
	if h != nil && h != b.holding.hold {
		counts = h.emits
	}
	n := e.numbering
	count := counts.add(emittedID{*n.id, n.group})
	if count == 1 && !n.besideInput {
		return
	}
	input := e.inputWithID(b, h)
	if n.besideInput && input != nil && (count > 1 || n.Overwrites(&e.value, input)) {
		count++ // the input itself is the first
	}
	if count > 1 {
		*n.id = n.Number(*n.id, input != nil, b.component.Name, count)
	}
}

// inputWithID returns a held input, or the present input if h is nil. It returns nil unless that input has the id of the
// emitter's value.
func (e *emitterOf[T]) inputWithID(b *Bolt, h *hold) (input *T) {
	if h != nil && h != b.holding.hold {
		if r, ok := h.receiver.(*receiverOf[T]); ok {
			input = &r.held[h.slot]
		}
	} else if in, ok := b.exposed.(*batch[T]); ok {
		input = &in.tuples[b.cursor].value
	}
	if input == nil || *e.numbering.ID(input) != *e.numbering.id {
		return nil
	}
	return input
}

// madeFrom returns the held input that the emitter's value counts for: its only anchor, or else the anchor whose id it
// has. It returns nil if there is none.
func (e *emitterOf[T]) madeFrom(b *Bolt, anchors []*hold) *hold {
	for _, h := range anchors {
		if len(anchors) == 1 || e.inputWithID(b, h) != nil {
			return h
		}
	}
	return nil
}
