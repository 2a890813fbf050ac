package search

// A record can be in any index of its chain: the parts of the series' outliers
// index, followed by the parts of the index of the record's period. The record
// is written to the last index of the chain, its destination. A chain grows
// only at its end, when a period gets an index of its own or a part fills up,
// so every writer sees the same order.
//
// A record that is written again may therefore have a new destination, and
// write.go then removes it from the earlier indices. That is why a replay
// leaves one document, although the set of indices depends on the clock and on
// the other records.

import "slices"

// A view is an immutable snapshot of a series' indices, in the order of their
// addresses.
type view []Index

func (v *view) parts(period string) (parts []Index) {
	for _, ix := range *v {
		if ix.Period.Name == period {
			parts = append(parts, ix)
		}
	}
	return parts
}

func (v *view) last(period string) (_ Index, exists bool) {
	if parts := v.parts(period); len(parts) > 0 {
		return parts[len(parts)-1], true
	}
	return Index{}, false
}

// hasIndex reports whether a period's records go to an index of its own.
func (v *view) hasIndex(p Period) bool {
	return !p.ancient() && slices.ContainsFunc(*v, func(ix Index) bool { return ix.Period.Name == p.Name })
}

// chain returns the indices that can hold a record of the period, including any
// that lack the sink's mark.
func (v *view) chain(p Period) []Index {
	switch {
	case !p.dated():
		return v.parts(p.Name)
	case p.ancient(): // such a period's index is deleted for its age, so it must not be the destination
		return append(v.parts(p.Name), v.parts(outliers)...)
	}
	return append(v.parts(outliers), v.parts(p.Name)...)
}
