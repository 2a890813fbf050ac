package topology_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/topology"
)

// The last flush emits across workers, and its acks must get back before any stream closes.
func TestDrainFlushesInGraphOrderAndCollectsTheAcks(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture) {
		src := &source{n: 100, endless: true}
		first := f.script("first", f.spout("source", src).Shuffle(), gather, topology.Tasks(3))
		got := f.collect("leaf", f.script("second", first.Global(), gather).Shuffle())
		f.start()
		poll.Until(t, "all to be held", func() bool { return f.status("first").Pending == 100 })
		f.drain()
		wantInts(t, "sums", got.all(), []int{4950})
		wantInts(t, "acks at Close", src.closed.all(), []int{100})
		wantEqual(t, "replays", f.status("source").Replayed, 0)
	})
}

func TestDrainDeliversWhatAFlushEmitsWithoutAnchors(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture) {
		src := &source{endless: true}
		last := f.script("last", f.spout("source", src).Shuffle(), func() scripted {
			return scripted{flush: func(c call, out ints) error {
				for v := range 20_000 {
					out.Emit(c, v)
				}
				return nil
			}}
		})
		got := f.collect("leaf", last.Shuffle())
		f.start()
		f.drain() // perhaps before the workers have found each other
		wantInts(t, "values", got.all(), upTo(20_000))
	})
}

func TestDrainSaysWhatItLeftAtItsDeadline(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		src := &source{n: 10, endless: true}
		f.bolt("store", f.spout("source", src).Shuffle(), func(_ call, v int, _ ints) error {
			if v >= 7 {
				return topology.Unavailable(errors.New("the store is down"))
			}
			return nil
		})
		f.start()
		synctest.Wait()
		began := time.Now()
		f.cancel()
		wantError(t, <-f.result, "within 5s", "source[0] left 3 unacked", "store[0]", "the store is down")
		wantEqual(t, "time taken", time.Since(began), 5*time.Second)
		wantInts(t, "acks at Close", src.closed.all(), []int{7})
		_, letters := f.letters()
		wantInts(t, "dead letters", letters, nil)
	}, topology.DrainTimeout(5*time.Second))
}

func TestCallThatIgnoresItsContextIsNamed(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		release := make(chan struct{})
		defer close(release)
		f.bolt("deaf", f.spout("source", &source{n: 1}).Shuffle(), func(call, int, ints) error { <-release; return nil })
		f.start()
		synctest.Wait()
		f.cancel()
		wantError(t, <-f.result, "deaf[0] is still in a call")
	})
}

func TestCuttingShortDeadLettersNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		src := &source{n: 1}
		f.bolt("wait", f.spout("source", src, topology.MaxTries(1)).Shuffle(), func(c call, _ int, _ ints) error {
			<-c.Context().Done()
			return topology.Permanent(c.Context().Err())
		})
		f.start()
		synctest.Wait()
		f.cancel()
		wantError(t, <-f.result, "left 1 unacked")
		_, letters := f.letters()
		wantEqual(t, "dead letters and acks", len(letters)+src.acked.len(), 0)
	})
}

func TestFlushWaitsOutAnOutageAndOtherErrorsAreTheRuns(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		src, over := &source{n: 2}, time.Now().Add(time.Minute)
		f.script("store", f.spout("source", src).Shuffle(), func() scripted {
			s := gather()
			s.flush = func(call, ints) error {
				if time.Now().Before(over) {
					return topology.Unavailable(errors.New("down"))
				}
				return topology.Permanent(errors.New("rejected"))
			}
			s.close = func() error { return errors.New("short write") }
			return s
		})
		f.start()
		synctest.Wait()
		wantText(t, f.problems("store"), "Flush: down")
		wantError(t, <-f.result, "store[0]: Flush: rejected", "closing store[0]: short write")
		_, letters := f.letters()
		wantInts(t, "dead letters", letters, upTo(2))
	})
}

func TestDrainDoesNotWaitForATaskThatNeverStarted(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		refused := topology.Unavailable(errors.New("refused"))
		s := topology.AddSpout(f.Topology, "source", func(context.Context, topology.Task) (*sourceInstance, error) { return nil, refused })
		topology.AddBolt(f.Topology, "store", s.Shuffle(), func(context.Context, topology.Task) (*scripted, error) { return nil, refused })
		f.start()
		time.Sleep(time.Minute)
		f.drain()
	})
}

func TestBoltThatHoldsItsLimitIsFlushedInADrain(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.script("window", f.spout("source", &source{n: 100_000}).Shuffle(), gather, topology.MaxPendingBytes(10_000))
		f.start()
		synctest.Wait()
		f.drain()
		s := f.status("source")
		wantEqual(t, "acked", s.Acked, s.Emitted)
	})
}
