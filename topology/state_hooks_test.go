package topology_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/topo/topo/topology"
)

var unsent = topology.NewState[int, bool]("unsent")

func keepUnsent(c call, v int, _ ints) error {
	unsent.Put(c, v, true)
	return nil
}

func byValue(s ints) topology.Input[int] { return topology.Fields(s, func(v int) int { return v }) }

// A hook moves values from the state to a tally, and fails once between taking a value out and emitting it.
func TestAFailedTickIdleOrFlushHasItsWritesUndone(t *testing.T) {
	for _, method := range []string{"Tick", "Idle", "Flush"} {
		for _, emitsFirst := range []int{0, 3} {
			t.Run(fmt.Sprint(method, " after ", emitsFirst), func(t *testing.T) {
				inBubble(t, func(t *testing.T, f *fixture) {
					const n = 10
					j, moved, failed := newJournal(n, false), 0, false
					move := func(c call, out ints) error {
						for v := range unsent.All(c) {
							unsent.Delete(c, v)
							if moved == emitsFirst && !failed {
								failed = true
								return topology.Unavailable(errors.New("down"))
							}
							out.Emit(c, v)
							moved++
						}
						return nil
					}
					s := scripted{execute: keepUnsent, flush: move}
					switch method {
					case "Tick":
						s.tick = move
					case "Idle":
						s.idle = move
					}
					out := f.script("move", byValue(f.read(j)), func() scripted { return s },
						topology.Keep(unsent), topology.TickEvery(time.Millisecond))
					k, _ := f.tally(out, nil)
					f.start()
					time.Sleep(20 * time.Second)
					f.drain()
					wantEqual(t, "the hook has failed", failed, true)
					k.want(t, n)
				})
			})
		}
	}
}

func TestWhatATickTakesFromTheStateIsFlushedBeforeTheNextCheckpoint(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		var gathered []int
		flushed := new(list[int])
		f.script("move", byValue(f.read(newJournal(3, false))), func() scripted {
			return scripted{
				execute: keepUnsent,
				tick: func(c call, _ ints) error {
					for v := range unsent.All(c) {
						unsent.Delete(c, v)
						gathered = append(gathered, v)
					}
					return nil
				},
				flush: func(call, ints) error {
					for _, v := range gathered {
						flushed.add(v)
					}
					gathered = nil
					return nil
				},
			}
		}, topology.Keep(unsent), topology.TickEvery(time.Minute))
		f.start()
		time.Sleep(90 * time.Second)
		wantInts(t, "values flushed", sorted(flushed.all()), upTo(3))
		f.drain()
	})
}
