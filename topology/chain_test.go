package topology_test

import (
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/topology"
)

// emitLate waits until the other tasks rest, and then emits.
func emitLate(c call, v int, out ints) error {
	time.Sleep(time.Second)
	return pass(c, v, out)
}

func TestOnlyAChainedBoltRunsOnItsSendersGoroutine(t *testing.T) {
	goroutine := func() string {
		stack := make([]byte, 64)
		return strings.Fields(string(stack[:runtime.Stack(stack, false)]))[1]
	}
	inBubble(t, func(t *testing.T, f *fixture) {
		var sender, chained, queued string
		src := &source{n: 1, endless: true}
		late := f.bolt("late", f.spout("source", src).Shuffle(), func(c call, v int, out ints) error {
			sender = goroutine()
			return emitLate(c, v, out)
		})
		f.bolt("chained", late.Chain(), func(call, int, ints) error { chained = goroutine(); return nil })
		f.bolt("queued", late.Shuffle(), func(call, int, ints) error { queued = goroutine(); return nil })
		f.start()
		time.Sleep(2 * time.Second)
		f.drain()
		wantEqual(t, "the chained bolt's goroutine", chained, sender)
		wantEqual(t, "the other bolt has a goroutine of its own", queued != sender && queued != "", true)
		wantInts(t, "acked", src.acked.all(), []int{0})
	})
}

func TestAChainKeepsItsOrderBesideTicks(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture) {
		const n = 50_000
		src := &source{n: n}
		ticking := f.script("ticking", f.spout("source", src).Chain(), func() scripted {
			calls := 0 // the race detector sees to it that the methods do not overlap
			return scripted{
				execute: func(c call, v int, out ints) error { calls++; return pass(c, v, out) },
				tick:    func(call, ints) error { calls++; return nil },
			}
		}, topology.TickEvery(time.Millisecond))
		got := f.collect("sink", f.bolt("pass", ticking.Chain(), pass).Chain())
		f.run(src)
		wantInts(t, "received", got.all(), upTo(n))
		wantInts(t, "acked", sorted(src.acked.all()), upTo(n))
	})
}

func TestAChainedBoltHasEveryOutcome(t *testing.T) {
	const n, bad = 2000, 1004
	f, src, tried := newFixture(t, 0), &source{n: n}, map[int]bool{}
	passed := f.bolt("moody", f.spout("source", src).Chain(), func(c call, v int, out ints) error {
		again := tried[v]
		tried[v] = true
		switch {
		case v == bad:
			return topology.Permanent(errors.New("malformed"))
		case again:
		case v == 1001:
			return errors.New("not now")
		case v == 1002:
			return topology.Unavailable(errors.New("an outage"))
		case v == 1003:
			panic("a bug")
		}
		return pass(c, v, out)
	})
	got := f.collect("sink", passed.Chain())
	f.script("gather", passed.Chain(), gather)
	f.run(src)

	_, lettered := f.letters()
	wantInts(t, "dead letters", lettered, []int{bad})
	wantInts(t, "received", sorted(got.all()), those(n, func(v int) bool { return v != bad }))
	wantInts(t, "acked", sorted(src.acked.all()), upTo(n))
}

// One call emits far more than the slow sink has credit for, so the chained bolt waits on its sender's goroutine.
func TestAChainedBoltWaitsForCredit(t *testing.T) {
	const roots, fanOut = 20, 5000
	f, src := newFixture(t, 0), &source{n: roots}
	many := f.bolt("many", f.spout("source", src).Chain(), func(c call, v int, out ints) error {
		for i := range fanOut {
			out.Emit(c, v*fanOut+i)
		}
		return nil
	})
	var got []int
	f.bolt("slow", many.Shuffle(), func(_ call, v int, _ ints) error {
		runtime.Gosched()
		got = append(got, v)
		return nil
	})
	f.run(src)
	wantInts(t, "received", got, upTo(roots*fanOut))
}

// The spout must read the failure, so the bolt may not wait for the restore on the spout's goroutine.
func TestAValueThatAlwaysFailsInAChainHasItsTriesCounted(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		j, tries := newJournal(1000, false), 0
		checked := f.bolt("check", f.read(j, topology.MaxTries(2)).Chain(), func(c call, v int, out ints) error {
			if v != 700 {
				return pass(c, v, out)
			}
			tries++
			if tries > 2 {
				return topology.Permanent(errors.New("tried too often"))
			}
			return errors.New("poison")
		})
		k, _ := f.tally(checked, pass)
		f.runThrough(j)
		k.want(t, 1000, 700)
		wantEqual(t, "tries", tries, 2)
	})
}
