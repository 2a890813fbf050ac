package engine

import (
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/internal/dataplane/acker"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// wideWorker is a checkpointed worker that has not been started. It has a spout with watermarks and a bolt that reads
// it, of so many tasks each.
func wideWorker(tb testing.TB, tasks int, route Route[int]) (w *Worker, spouts []*Task, bolts []*Bolt) {
	spout, bolt := &Component{Name: "spout", TimeOf: func(int) time.Time { return time.Time{} }}, &Component{Name: "bolt"}
	var err error
	if route.From, err = AddStream[int](spout, "default"); err != nil {
		tb.Fatal(err)
	}
	SetSpout[int, int](spout, nil)
	SetLocate[int, int](spout, nil)
	AddInput(bolt, route)
	SetBolt(bolt, nil)
	w, err = New(Config{
		Components: []*Component{spout, bolt}, Tasks: map[string][]int{"spout": make([]int, tasks), "bolt": make([]int, tasks)},
		Workers: 1, Log: slog.New(slog.DiscardHandler), Attempt: new(Attempt),
	})
	if err != nil {
		tb.Fatal(err)
	}
	for _, t := range w.tasksOf[1] {
		bolts = append(bolts, t.executor.(*Bolt))
	}
	return w, w.tasksOf[0], bolts
}

var shuffled = Route[int]{Grouping: topov1.Grouping_GROUPING_SHUFFLE}

func popAll(b *Bolt) (all []delivery) {
	for d, ok := b.inbox.pop(); ok; d, ok = b.inbox.pop() {
		all = append(all, d)
	}
	return all
}

func TestABoltGetsFewMarkersHoweverManySendersItHas(t *testing.T) {
	const tasks, rounds = 500, 10
	synctest.Test(t, func(t *testing.T) {
		w, spouts, bolts := wideWorker(t, tasks, shuffled)
		var got []delivery
		for at := range tasks * rounds { // each sender in turn is the slowest, so each watermark moves the merged one
			spouts[at%tasks].sendWatermark(watermark{at: int64(at)})
			time.Sleep(watermarkEvery / tasks)
			got = append(got, popAll(bolts[0])...)
		}
		time.Sleep(watermarkEvery)
		got = append(got, popAll(bolts[0])...)
		if len(got) < rounds || len(got) > 4*rounds {
			t.Fatalf("%d rounds of watermarks made %d deliveries", rounds, len(got))
		}
		if at := got[len(got)-1].watermark.at; at != tasks*(rounds-1) {
			t.Errorf("the last watermark is %d", at)
		}
		if waiting := popAll(bolts[1]); len(waiting) != 1 || waiting[0] != got[len(got)-1] {
			t.Errorf("a bolt that took nothing has %d deliveries waiting", len(waiting))
		}

		for _, sender := range slices.Concat(spouts, w.tasksOf[2]) {
			sender.sendBarrier()
			sender.announce(ended)
		}
		if got := popAll(bolts[0]); len(got) > 3 {
			t.Errorf("a barrier and an end made %d deliveries", len(got))
		}
	})
}

func TestABarrierFollowsAWatermarkThatWasWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, spouts, bolts := wideWorker(t, 100, shuffled)
		for _, s := range spouts[1:] {
			s.sendWatermark(watermark{at: 9})
		}
		spouts[0].sendWatermark(watermark{at: 1})
		spouts[0].sendWatermark(watermark{at: 2})
		for _, s := range spouts {
			s.sendBarrier()
		}
		if got := popAll(bolts[0]); len(got) != 1 || got[0].watermark.at != 1 || !spouts[0].aligning() {
			t.Fatalf("before the last barrier, got %+v, and aligning is %t", got, spouts[0].aligning())
		}
		w.tasksOf[2][0].sendBarrier()
		want := []delivery{{kind: deliversWatermark, watermark: watermark{at: 2}}, {kind: deliversBarrier}}
		if got := popAll(bolts[0]); !slices.Equal(got, want) || spouts[0].aligning() {
			t.Errorf("after it, got %+v, and aligning is %t", got, spouts[0].aligning())
		}
	})
}

func TestAQuietSenderIsSkippedWhenItsTimeIsUp(t *testing.T) {
	for _, draining := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			w, spouts, bolts := wideWorker(t, 2, shuffled)
			spouts[0].sendWatermark(watermark{at: 1, state: sourceQuiet})
			spouts[1].sendWatermark(watermark{at: 2, state: sourceQuiet})
			spouts[1].sendWatermark(watermark{at: 3})
			time.Sleep(defaultIdleAfter - time.Second)
			if got := popAll(bolts[0]); got[len(got)-1].watermark.at != 1 {
				t.Fatalf("it was skipped too soon: %+v", got)
			}
			w.stopping.Store(draining)
			time.Sleep(2 * time.Second)
			if got := popAll(bolts[0]); (len(got) == 1 && got[0].watermark.at == 3) == draining {
				t.Errorf("with draining %t, got %+v", draining, got)
			}
		})
	}
}

func TestOutcomesReachEachOfManySpouts(t *testing.T) {
	w, spouts, bolts := wideWorker(t, 3*maxBuckets, shuffled)
	out, roots := &bolts[0].outbox, make([]acker.Root, len(spouts))
	for i := range spouts {
		slab := acker.New(i, 1)
		roots[i] = slab.Begin(slab.Reserve())
		out.fail(failure{root: roots[i]})
	}
	for edges := range uint64(2) {
		for _, root := range roots {
			out.ack(root, edges)
		}
	}
	out.flush()
	for i, root := range roots {
		got := w.mailboxes[i].mail
		if !slices.Equal(got.acks, []acker.Anchor{{Root: root}, {Root: root, Edges: 1}}) ||
			!slices.Equal(got.failures, []failure{{root: root}}) {
			t.Fatalf("spout %d got %+v", i, got)
		}
	}
}
