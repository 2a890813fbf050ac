package keyed

import (
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/topo/topo/internal/encoding/keygroup"
)

func wholeScope() *Scope { return &Scope{To: keygroup.Count, Now: int64(time.Hour)} }

// chain is the runs that a restore would read.
type chain [][]byte

func (c *chain) extend(t rapid.TB, store Store) Snapshot {
	s, err := store.Snapshot()
	if err != nil {
		t.Fatal(err)
	}
	if s.Whole {
		*c = nil
	}
	*c = append(*c, s.Runs...)
	return s
}

func (c chain) restore(t rapid.TB, spec *Spec, scope *Scope) Store {
	store := spec.NewStore(scope)
	for _, run := range c {
		if err := store.Load(run); err != nil {
			t.Fatal(err)
		}
	}
	return store
}

func TestTableIsAMapThatCanBeUndoneAndRestored(t *testing.T) {
	type written struct {
		value int
		at    int64
	}
	rapid.Check(t, func(t *rapid.T) {
		spec, scope := Declare[string, int]("s"), wholeScope()
		spec.TTL = rapid.SampledFrom([]time.Duration{0, 5 * time.Second}).Draw(t, "ttl")
		table := spec.NewStore(scope).(*Table[string, int])
		model, beforeCall := map[string]written{}, map[string]written{}
		live := func() map[string]int {
			values := map[string]int{}
			for k, w := range model {
				if spec.TTL == 0 || scope.Now-w.at < int64(spec.TTL) {
					values[k] = w.value
				}
			}
			return values
		}
		nextCall := func() { scope.Call++; beforeCall = maps.Clone(model) }
		key := rapid.Map(rapid.IntRange(0, 12), strconv.Itoa)
		var saved chain
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				k, v := key.Draw(t, "key"), rapid.Int().Draw(t, "value")
				table.Put(k, v)
				model[k] = written{v, scope.Now}
			},
			"update": func(t *rapid.T) {
				k := key.Draw(t, "key")
				*table.Update(k)++
				model[k] = written{live()[k] + 1, scope.Now}
			},
			"delete": func(t *rapid.T) {
				k := key.Draw(t, "key")
				table.Delete(k)
				delete(model, k)
			},
			"succeed": func(*rapid.T) { nextCall(); scope.Now += int64(time.Second) },
			"fail": func(t *rapid.T) {
				if !table.Rollback() {
					t.Fatal("integers cannot be undone")
				}
				model = beforeCall
				nextCall()
			},
			"checkpoint": func(t *rapid.T) {
				nextCall()
				saved.extend(t, table)
				got, tasks := map[string]int{}, rapid.IntRange(1, 4).Draw(t, "tasks")
				for task := range tasks {
					part := &Scope{Now: scope.Now}
					part.From, part.To = keygroup.Range(task, tasks)
					for k, v := range saved.restore(t, spec, part).(*Table[string, int]).All() {
						if keygroup.Owner(keygroup.Of(table.hash(&k)), tasks) != task {
							t.Fatalf("task %d of %d has key %s", task, tasks, k)
						}
						got[k] = v
					}
				}
				if !maps.Equal(got, live()) {
					t.Fatalf("restored %v, want %v", got, live())
				}
			},
			"restart": func(t *rapid.T) {
				nextCall()
				saved.extend(t, table)
				table = saved.restore(t, spec, scope).(*Table[string, int])
			},
			"": func(t *rapid.T) {
				want := live()
				if got := maps.Collect(table.All()); !maps.Equal(got, want) || spec.TTL == 0 && table.Len() != len(want) {
					t.Fatalf("the table has %d: %v, want %v", table.Len(), got, want)
				}
				for i := range 13 {
					wanted, present := want[strconv.Itoa(i)]
					if got, ok := table.Get(strconv.Itoa(i)); got != wanted || ok != present {
						t.Fatalf("key %d has %d, %t", i, got, ok)
					}
				}
			},
		})
	})
}

func TestTimersFireInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spec, scope := DeclareTimers[int]("t", EventTimers), wholeScope()
		timers := spec.NewStore(scope).(*Timers[int])
		model, beforeCall := map[int]int64{}, map[int]int64{}
		nextCall := func() { scope.Call++; beforeCall = maps.Clone(model) }
		key := rapid.IntRange(0, 20)
		var saved chain
		t.Repeat(map[string]func(*rapid.T){
			"set": func(t *rapid.T) {
				k, at := key.Draw(t, "key"), rapid.Int64Range(-50, 50).Draw(t, "at")
				timers.Put(k, at)
				model[k] = at
			},
			"cancel":  func(t *rapid.T) { k := key.Draw(t, "key"); timers.Delete(k); delete(model, k) },
			"succeed": func(*rapid.T) { nextCall() },
			"fail":    func(*rapid.T) { timers.Rollback(); model = beforeCall; nextCall() },
			"restart": func(t *rapid.T) {
				nextCall()
				saved.extend(t, timers)
				timers = saved.restore(t, spec, scope).(*Timers[int])
			},
			"fire": func(t *rapid.T) {
				at, ok := timers.Earliest()
				if ok != (len(model) > 0) {
					t.Fatalf("Earliest gives %t for %v", ok, model)
				}
				if ok {
					k := timers.Pop()
					if own, set := model[k]; !set || own != at || at != slices.Min(slices.Collect(maps.Values(model))) {
						t.Fatalf("key %d fired at %d, of %v", k, at, model)
					}
					delete(model, k)
				}
			},
		})
	})
}

func TestSnapshotsCostWhatHasChangedAndChainsStayShort(t *testing.T) {
	const keys = 500_000
	spec, scope := Declare[string, int]("s"), wholeScope()
	table := spec.NewStore(scope).(*Table[string, int])
	for i := range keys {
		scope.Call++
		table.Put(strconv.Itoa(i), i)
	}
	var saved chain
	if s := saved.extend(t, table); !s.Whole || len(s.Runs) < 2 {
		t.Fatalf("the first snapshot has %d runs, and whole is %t", len(s.Runs), s.Whole)
	}
	for range 2 * maxDeltas {
		if s := saved.extend(t, table); s.Whole || len(s.Runs) > 0 {
			t.Fatal("an idle table wrote something")
		}
	}
	for round := range maxDeltas + 1 {
		table.Put("7", round)
		if s := saved.extend(t, table); s.Whole != (round == maxDeltas) || !s.Whole && len(s.Runs[0]) > 16 {
			t.Fatalf("snapshot %d of one change: %d bytes, and whole is %t", round, len(s.Runs[0]), s.Whole)
		}
	}
	if n := saved.restore(t, spec, scope).Len(); n != keys {
		t.Errorf("%d keys were restored", n)
	}
}

func TestKeysThatComeAndGoTakeNoMemory(t *testing.T) {
	scope := wholeScope()
	table := Declare[int, int]("s").NewStore(scope).(*Table[int, int])
	for i := range 10 * pageSize {
		scope.Call++
		table.Put(i, i)
		table.Delete(i - 1)
	}
	if table.used > 3 || len(table.slots) > 3 {
		t.Errorf("one key has %d slots", table.used)
	}
}

func TestUpdatingAKeyAllocatesNothing(t *testing.T) {
	scope := wholeScope()
	table := Declare[string, int]("s").NewStore(scope).(*Table[string, int])
	if allocs := testing.AllocsPerRun(100, func() { scope.Call++; *table.Update("a")++; *table.Update("b")++ }); allocs > 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func FuzzLoad(f *testing.F) {
	type value struct {
		N    int
		Tags map[string][]byte
	}
	spec := Declare[string, value]("s")
	table := spec.NewStore(wholeScope()).(*Table[string, value])
	table.Put("a", value{1, map[string][]byte{"b": {2}}})
	var seed chain
	f.Add(seed.extend(f, table).Runs[0])
	f.Fuzz(func(t *testing.T, run []byte) {
		store := spec.NewStore(wholeScope())
		if store.Load(run) != nil {
			return
		}
		var saved chain
		saved.extend(t, store)
		if n := saved.restore(t, spec, wholeScope()).Len(); n != store.Len() {
			t.Errorf("%d keys came back as %d", store.Len(), n)
		}
	})
}
