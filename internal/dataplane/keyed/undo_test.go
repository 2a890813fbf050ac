package keyed

import (
	"maps"
	"testing"

	"pgregory.net/rapid"
)

// With copies every change in place is undone. Without, Rollback must say so whenever it has left one.
func TestChangesInPlaceAreUndoneOrReported(t *testing.T) {
	type set = map[int]int
	clone := func(table *Table[int, set]) map[int]set {
		table.scope.Call++
		all := map[int]set{}
		for k, v := range table.All() {
			all[k] = maps.Clone(v)
		}
		table.scope.Call++
		return all
	}
	rapid.Check(t, func(t *rapid.T) {
		scope := wholeScope()
		table := Declare[int, set]("s").NewStore(scope).(*Table[int, set])
		inTimers, inOthers := rapid.Bool().Draw(t, "in timers"), rapid.Bool().Draw(t, "in others")
		table.KeepCopies(inTimers, inOthers)
		for range 20 {
			before := clone(table)
			scope.Timer = rapid.Bool().Draw(t, "timer")
			for _, op := range rapid.SliceOfN(rapid.IntRange(0, 4), 0, 6).Draw(t, "operations") {
				key := rapid.IntRange(0, 2).Draw(t, "key")
				switch op {
				case 0:
					table.Put(key, set{9: 9})
				case 1:
					table.Delete(key)
				case 2:
					if s := table.Update(key); *s == nil {
						*s = set{1: 1}
					} else {
						(*s)[1]++
					}
				case 3:
					if s, ok := table.Get(key); ok {
						s[2]++
						table.Put(key, s)
					}
				case 4:
					for k, s := range table.All() {
						s[3]++
						table.Put(k, s)
					}
				}
			}
			if rapid.Bool().Draw(t, "succeeds") {
				continue
			}
			whole := table.Rollback()
			if copied := scope.Timer && inTimers || !scope.Timer && inOthers; copied && !whole {
				t.Fatal("it has copies, and cannot undo the call")
			}
			if after := clone(table); whole && !maps.EqualFunc(after, before, maps.Equal) {
				t.Fatalf("the state is %v, and was %v", after, before)
			}
		}
	})
}
