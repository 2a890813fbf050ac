package topology_test

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/topology"
)

// With a shared edge id, two deliveries would cancel, and the root would be acked while they are held.
func TestRootWaitsForEveryDelivery(t *testing.T) {
	shapes := map[string]func(*fixture, ints) []*list[topology.Held]{
		"all grouping": func(f *fixture, s ints) []*list[topology.Held] {
			return []*list[topology.Held]{f.holdAll("leaf", s.All(), topology.Tasks(2))}
		},
		"two subscribers": func(f *fixture, s ints) []*list[topology.Held] {
			return []*list[topology.Held]{f.holdAll("left", s.Shuffle()), f.holdAll("right", s.Shuffle())}
		},
		"children that outlive their parent": func(f *fixture, s ints) []*list[topology.Held] {
			return []*list[topology.Held]{f.holdAll("leaf", f.bolt("pass", s.Shuffle(), pass).All(), topology.Tasks(2))}
		},
		"two anchors in one tree": func(f *fixture, s ints) []*list[topology.Held] {
			joined := f.script("join", topology.Merge(s.Shuffle(), s.Shuffle()), gather)
			return []*list[topology.Held]{f.holdAll("leaf", f.bolt("pass", joined.Shuffle(), pass).All(), topology.Tasks(2))}
		},
	}
	for name, shape := range shapes {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, f *fixture) {
				src := &source{n: 1}
				leaves := shape(f, f.spout("source", src))
				f.start()
				synctest.Wait()
				var held []topology.Held
				for _, l := range leaves {
					held = append(held, l.all()...)
				}
				wantEqual(t, "held", len(held), 2)
				for _, h := range held {
					wantEqual(t, "acks while a leaf is held", src.acked.len(), 0)
					h.Done(nil)
					synctest.Wait()
				}
				f.finish()
				wantInts(t, "acks", src.acked.all(), []int{0})
			})
		})
	}
}

func TestNoRootIsAckedBeforeItsLeaves(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture) {
		const roots, leavesEach = 3000, 3 * 2 * 2
		leaves := make([]atomic.Int32, roots)
		src := &source{n: roots, onAck: func(v int) { wantEqual(t, "leaves done at the ack", leaves[v].Load(), leavesEach) }}
		fanned := f.bolt("fan", f.spout("source", src).Shuffle(), func(c call, v int, out ints) error {
			for range 3 {
				out.Emit(c, v)
			}
			return nil
		}, topology.Tasks(2))
		later := f.bolt("later", fanned.All(), func(c call, v int, out ints) error {
			h := c.Hold()
			out.Emit(c, v)
			out.EmitAnchored(c, v, h, h)
			go h.Done(nil)
			return nil
		}, topology.Tasks(2))
		f.bolt("leaf", later.Shuffle(), func(_ call, v int, _ ints) error { leaves[v].Add(1); return nil }, topology.Tasks(3))
		f.run(src)
		wantInts(t, "acks", sorted(src.acked.all()), upTo(roots))
		wantEqual(t, "emitted", f.status("later").Emitted, roots*leavesEach)
		wantEqual(t, "acked", f.status("leaf").Acked, roots*leavesEach)
		wantEqual(t, "replayed", f.status("source").Replayed, 0)
	})
}

func TestEmitWithNoSubscriberCompletesAtOnce(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture) {
		alone, read := &source{n: 5}, &source{n: 5}
		f.spout("alone", alone)
		f.bolt("unread", f.spout("read", read).Shuffle(), pass)
		f.run(alone, read)
		wantInts(t, "acks", alone.acked.all(), upTo(5))
		wantInts(t, "acks", read.acked.all(), upTo(5))
	})
}

func TestFailureOfAJoinReplaysEveryRootInIt(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture) {
		a, b := &source{n: 3}, &source{n: 4}
		sums := f.script("sum", topology.Merge(f.spout("a", a).Shuffle(), f.spout("b", b).Shuffle()), gather)
		total, failed := 0, false
		f.bolt("store", f.bolt("pass", sums.Shuffle(), pass).Shuffle(), func(_ call, v int, _ ints) error {
			if !failed {
				failed = true
				return errors.New("not yet")
			}
			total += v
			return nil
		})
		f.run(a, b)
		wantEqual(t, "total", total, 3+6)
		wantEqual(t, "replays", f.status("a").Replayed+f.status("b").Replayed, 7)
		wantInts(t, "acks", sorted(b.acked.all()), upTo(4))
	})
}

func TestLateAckOfAReplayedRootIsIgnored(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		src := &source{n: 1}
		held := f.holdAll("hold", f.spout("source", src, topology.MessageTimeout(time.Minute), topology.MaxTries(1)).Shuffle())
		f.start()
		time.Sleep(80 * time.Second)
		wantEqual(t, "deliveries", held.len(), 2)
		held.all()[0].Done(nil)
		synctest.Wait()
		wantEqual(t, "acks after the late one", src.acked.len(), 0)
		held.all()[1].Done(nil)
		f.finish()
		wantInts(t, "acks", src.acked.all(), []int{0})
	})
}

func TestSlowIsNotLost(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		held := f.holdAll("hold", f.spout("source", &source{n: 1}).Shuffle())
		f.start()
		time.Sleep(time.Hour + time.Second)
		wantEqual(t, "deliveries", held.len(), 1)
		wantText(t, f.problems("hold"), "has held 1 of its inputs for over", "1h0m0s")
		held.all()[0].Done(nil)
		f.finish()
	})
}

func TestMisuseOfAHeldInputIsReportedAndHarmless(t *testing.T) {
	misuses := map[string]struct {
		do   func(c call, out ints, earlier topology.Held) error
		want string
	}{
		"settled twice": {func(_ call, _ ints, earlier topology.Held) error {
			earlier.Done(errors.New("too late"))
			return nil
		}, "settled twice"},
		"anchored to a settled input": {func(c call, out ints, earlier topology.Held) error {
			out.EmitAnchored(c, 1, earlier)
			return nil
		}, "already settled"},
		"emitted after Done": {func(c call, out ints, _ topology.Held) error {
			c.Hold().Done(nil)
			out.Emit(c, 1)
			return nil
		}, "already settled"},
		"anchored to nothing held": {func(c call, out ints, _ topology.Held) error {
			out.EmitAnchored(c, 1, topology.Held{})
			return nil
		}, "does not hold"},
	}
	for name, misuse := range misuses {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, f *fixture) {
				src := &source{n: 3}
				var first, second topology.Held
				out := f.bolt("misuse", f.spout("source", src, topology.MaxPending(2)).Shuffle(), func(c call, v int, out ints) error {
					switch v {
					case 0:
						first = c.Hold()
						first.Done(nil)
					case 1:
						second = c.Hold()
					default: // the first's hold has been recycled by now
						return misuse.do(c, out, first)
					}
					return nil
				})
				f.collect("leaf", out.Shuffle())
				f.start()
				synctest.Wait()
				wantText(t, f.status("misuse").LastError, misuse.want)
				wantInts(t, "acks", src.acked.all(), []int{0, 2})
				second.Done(nil)
				f.finish()
				wantEqual(t, "replays", f.status("source").Replayed, 0)
			})
		})
	}
}
