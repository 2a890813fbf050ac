package search

// A record can be in one of several indices, its chain: the series' outliers, and then its period's own, each in the
// order of their parts. It is written to the last of them, its home. A chain only grows at its end, when a period earns an
// index or a part is full, and every writer sees it in the same order.
//
// So a record that is written again may have a new home, and write.go then removes it from the earlier indices. That is
// how a replay leaves one document, although which indices exist depends on the clock and on the other records.

import "slices"

// A view is a series' indices as they were once read, in the order of their addresses. It does not change.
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

// chain returns the indices that can hold a record of the period, even those that lack the sink's mark.
func (v *view) chain(p Period) []Index {
	switch {
	case !p.dated():
		return v.parts(p.Name)
	case p.ancient(): // an index of such a period is deleted for its age, so it must not be the home
		return append(v.parts(p.Name), v.parts(outliers)...)
	}
	return append(v.parts(outliers), v.parts(p.Name)...)
}
