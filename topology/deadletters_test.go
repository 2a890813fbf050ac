package topology_test

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/internal/base/opaque"
	"github.com/topo/topo/internal/base/option"
	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

// picky refuses 1 and fails on 2, until it is fixed.
type picky struct {
	fixed  atomic.Bool
	stored list[int]
}

func (p *picky) execute(_ call, v int, _ ints) error {
	switch {
	case v == 1 && !p.fixed.Load():
		return topology.Permanent(errors.New("malformed"))
	case v == 2 && !p.fixed.Load():
		return errors.New("flaky")
	}
	p.stored.add(v)
	return nil
}

func (f *fixture) onLetters(execute func(call, topology.DeadLetter) error) {
	topology.AddBolt(f.Topology, "letters", topology.DeadLetters(f.Topology).Shuffle(), bolt.Sink(execute))
}

func (f *fixture) queueAll() int {
	n, err := deadletter.Enqueue(f.t.Context(), deadletter.Dir(f.dir), func(deadletter.Letter) bool { return true })
	if err != nil {
		f.t.Fatal(err)
	}
	return n
}

func (f *fixture) queued() (n int) {
	for _, err := range deadletter.Read(deadletter.QueueDir(deadletter.Dir(f.dir))) {
		if err != nil {
			f.t.Fatal(err)
		}
		n++
	}
	return n
}

func TestQueuedLettersGoBackToWhereTheyFailed(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture) {
		src, p := &source{n: 4, endless: true}, new(picky)
		s := f.spout("source", src, topology.MaxTries(1))
		f.bolt("picky", topology.Fields(s, func(v int) int { return v }), p.execute, topology.Tasks(3))
		bystander := f.collect("bystander", s.Shuffle())
		f.start()
		poll.Until(t, "the acks", func() bool { return src.acked.len() == 4 })

		p.fixed.Store(true)
		wantEqual(t, "queued", f.queueAll(), 2)
		poll.Until(t, "the replay", func() bool { return f.queued() == 0 })
		f.drain()
		wantInts(t, "stored", sorted(p.stored.all()), upTo(4))
		// A bolt's letter goes to that bolt alone. A root's goes to every subscriber.
		wantInts(t, "the bystander's", sorted(bystander.all()), []int{0, 1, 2, 2, 3})
		_, letters := f.letters()
		wantInts(t, "dead letters", letters, nil)
	})
}

func TestRunThatEndsByItselfFirstReplaysItsQueue(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		p := new(picky)
		f.bolt("picky", f.spout("source", &source{n: 4}).Shuffle(), p.execute)
		f.run()
		for range 2 { // not fixed: they fail again, and are there once each
			wantEqual(t, "queued", f.queueAll(), 2)
			f.run()
			_, letters := f.letters()
			wantInts(t, "dead letters", letters, []int{1, 2})
		}
		p.fixed.Store(true)
		f.queueAll()
		f.run()
		wantInts(t, "stored", sorted(p.stored.all()), upTo(4))
		wantEqual(t, "left in the queue", f.queued(), 0)
	})
}

func TestReplayThatIsCutShortKeepsWhatWasNotAcked(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		fixed := false
		f.bolt("store", f.spout("source", &source{n: 3}).Shuffle(), func(_ call, v int, _ ints) error {
			switch {
			case !fixed:
				return topology.Permanent(errors.New("no"))
			case v == 2:
				return topology.Unavailable(errors.New("down"))
			}
			return nil
		})
		f.run()
		fixed = true
		f.queueAll()
		f.start()
		synctest.Wait()
		f.cancel()
		wantError(t, <-f.result, "(replay)[0] left 1 unacked")
		wantEqual(t, "left in the queue", f.queued(), 1)
	})
}

func TestLetterOfOneTaskOfManyGoesToThatTask(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		var tasks list[int]
		f.bolt("each", f.spout("source", &source{n: 1}).All(), func(c call, _ int, _ ints) error {
			tasks.add(c.Task().Index())
			if c.Task().Index() == 1 {
				return topology.Permanent(errors.New("no"))
			}
			return nil
		}, topology.Tasks(3))
		f.run()
		f.queueAll()
		f.run()
		wantInts(t, "tasks", sorted(tasks.all()), []int{0, 1, 1, 2})
	})
}

func TestFullStoreIsBackPressure(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		src := &source{n: 2}
		f.bolt("picky", f.spout("source", src, topology.MaxPending(1)).Shuffle(), func(call, int, ints) error {
			return topology.Permanent(errors.New("no"))
		})
		f.start()
		time.Sleep(time.Minute)
		wantInts(t, "acks", src.acked.all(), []int{0})
		wantText(t, f.problems("picky"), "the store is full", "purged")
		if _, err := deadletter.Purge(t.Context(), deadletter.Dir(f.dir), func(deadletter.Letter) bool { return true }); err != nil {
			t.Fatal(err)
		}
		f.finish()
		_, letters := f.letters()
		wantInts(t, "dead letters", letters, []int{1})
	}, topology.MaxDeadLetterBytes(10))
}

func TestLettersGoToTheirBoltBeforeTheSourceMoves(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture) {
		var routed list[topology.DeadLetter]
		var held list[topology.Held]
		f.onLetters(func(c call, l topology.DeadLetter) error { routed.add(l); held.add(c.Hold()); return nil })
		src := &source{n: 4, endless: true}
		f.bolt("picky", f.spout("source", src, topology.MaxTries(2)).Shuffle(), new(picky).execute)
		f.start()
		poll.Until(t, "the letters", func() bool { return held.len() == 2 && src.acked.len() >= 2 })
		wantInts(t, "acks while the letters are held", sorted(src.acked.all()), []int{0, 3})
		for _, h := range held.all() {
			h.Done(nil)
		}
		f.drain()
		wantInts(t, "acks", sorted(src.acked.all()), upTo(4))
		var places []string
		for _, l := range routed.all() {
			places = append(places, l.Component+" "+l.Input)
		}
		slices.Sort(places)
		wantEqual(t, "places", [2]string(places), [...]string{"picky source/default", "source "})
		wantEqual(t, "counts", [...]uint64{f.status("picky").DeadLettered, f.status("source").DeadLettered}, [...]uint64{1, 1})
		_, local := f.letters()
		wantInts(t, "local letters", local, nil)
	})
}

func TestLetterThatItsBoltRefusesStaysLocal(t *testing.T) {
	for _, refusal := range []error{topology.Permanent(errors.New("too large")), errors.New("too large")} {
		inBubble(t, func(t *testing.T, f *fixture) {
			src := &source{n: 4}
			f.bolt("picky", f.spout("source", src).Shuffle(), new(picky).execute)
			f.onLetters(func(call, topology.DeadLetter) error { return refusal })
			f.run()
			wantInts(t, "acks", sorted(src.acked.all()), upTo(4))
			letters, values := f.letters()
			wantInts(t, "local letters", sorted(values), []int{1, 2})
			wantText(t, letters[slices.Index(values, 2)].Error, "flaky", "letters[0]", "too large")
		})
	}
}

func TestReplaySpoutDeliversWhatFitsAndKeepsTheRest(t *testing.T) {
	var routed list[topology.DeadLetter]
	first := newFixture(t, 0)
	first.bolt("picky", first.spout("source", &source{n: 3}, topology.MaxTries(1)).Shuffle(), new(picky).execute)
	first.onLetters(func(_ call, l topology.DeadLetter) error { routed.add(l); return nil })
	first.run()
	letters := routed.all()
	for _, change := range []func(*topology.DeadLetter){
		func(l *topology.DeadLetter) { l.Component = "gone" },
		func(l *topology.DeadLetter) { l.Input, l.Type = "other/default", "uint8" },
		func(l *topology.DeadLetter) { l.Type = "uint8" },
	} {
		misfit := letters[0]
		change(&misfit)
		letters = append(letters, misfit)
	}

	everywhere(t, func(t *testing.T, f *fixture) {
		topology.AddReplay(f.Topology, "again", spout.Values(letters...))
		got := f.collect("picky", f.spout("source", &source{}).Shuffle())
		f.start()
		poll.Until(t, "the letters", func() bool { s := f.status("again"); return s.Acked+s.DeadLettered == 5 })
		f.drain()
		wantInts(t, "replayed", sorted(got.all()), []int{1, 2})
		kept, _ := f.letters()
		wantEqual(t, "kept", len(kept), 3)
		wantText(t, kept[0].Error+kept[1].Error+kept[2].Error, `no component "gone"`, `no input "other/default"`, "now carries int")
	})
}

func TestAReplayPassesTheGuardsAboveItsBolt(t *testing.T) {
	var routed list[topology.DeadLetter]
	first := newFixture(t, 0)
	first.bolt("sink", first.spout("source", &source{n: 3}).Shuffle(), func(call, int, ints) error {
		return topology.Permanent(errors.New("refused"))
	})
	first.onLetters(func(_ call, l topology.DeadLetter) error { routed.add(l); return nil })
	first.run()

	adding := func(n int) topology.Option {
		return opaque.New[topology.Option](option.Private{NewReplayGuard: func() (func(any) error, error) {
			return func(pointer any) error {
				v := pointer.(*int)
				if *v == 2 {
					return errors.New("2 cannot be guarded")
				}
				*v += n
				return nil
			}, nil
		}})
	}
	pass := bolt.Func(func(c *topology.Context, v int, out topology.Stream[int]) error { out.Emit(c, v); return nil })
	for sender, want := range map[string][]int{"source": {10, 11}, "renamed": {110, 111}} {
		inBubble(t, func(t *testing.T, f *fixture) {
			topology.AddReplay(f.Topology, "again", spout.Values(routed.all()...))
			own := topology.AddBolt(f.Topology, "own", f.spout(sender, &source{}).Shuffle(), pass, adding(10))
			other := topology.AddBolt(f.Topology, "other", f.spout("another", &source{}).Shuffle(), pass, adding(100))
			got := f.collect("sink", topology.Merge(own.Shuffle(), other.Shuffle()))
			f.run()
			wantInts(t, "replayed below "+sender, sorted(got.all()), want)
			kept, _ := f.letters()
			wantEqual(t, "kept", len(kept), 1)
			wantText(t, kept[0].Error, "2 cannot be guarded")
		})
	}
}
