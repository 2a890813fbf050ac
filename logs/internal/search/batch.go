package search

import (
	"slices"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/logs/internal/retention"
	"github.com/topo/topo/topology"
)

// A batch holds the items of one call of Write, and their results. Functions
// refer to items by their positions in the batch, in rising order.
type batch struct {
	items []Item
	errs  bolt.ItemErrors // nil until something fails
}

func (b *batch) all() []int {
	at := make([]int, len(b.items))
	for i := range at {
		at[i] = i
	}
	return at
}

// fail records err as the result of the items at the given positions. An error
// that is not marked permanent counts as an outage, so those items are retried.
func (b *batch) fail(err error, at ...int) {
	if err == nil && b.errs == nil {
		return
	}
	if b.errs == nil {
		b.errs = make(bolt.ItemErrors, len(b.items))
	}
	if !topology.IsPermanent(err) {
		err = topology.Unavailable(err)
	}
	for _, i := range at {
		b.errs[i] = err
	}
}

func (b *batch) failed(i int) bool { return b.errs != nil && b.errs[i] != nil }

func (b *batch) anyStored(at []int) bool {
	return slices.ContainsFunc(at, func(i int) bool { return !b.failed(i) })
}

// A periodGroup is the items of a batch that have the same series and period.
type periodGroup struct {
	period Period
	at     []int
	inputs []int
}

func (b *batch) periodsOf(at []int) (groups []periodGroup) {
	for _, group := range groupBy(at, func(i int) string { return b.items[i].period.Name }) {
		var inputs []int
		for _, i := range group {
			inputs = retention.Union(inputs, b.items[i].Inputs)
		}
		groups = append(groups, periodGroup{*b.items[group[0]].period, group, inputs})
	}
	return groups
}

// groupBy returns the groups in the order of their first members.
func groupBy[T any](members []T, key func(T) string) (groups [][]T) {
	if !slices.ContainsFunc(members, func(m T) bool { return key(m) != key(members[0]) }) && len(members) > 0 {
		return [][]T{members}
	}
	places := map[string]int{}
	for _, m := range members {
		place, seen := places[key(m)]
		if !seen {
			place = len(groups)
			places[key(m)], groups = place, append(groups, nil)
		}
		groups[place] = append(groups[place], m)
	}
	return groups
}
