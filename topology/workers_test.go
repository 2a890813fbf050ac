package topology_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/internal/rpc/privatepb"
	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/rig"
	topov1 "github.com/topo/topo/proto/topo/v1"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

func TestLostWorkersTuplesAreReplayedWithoutUsingUpTries(t *testing.T) {
	f, src := newFixture(t, 2), &source{n: 500}
	var holding atomic.Bool
	holding.Store(true)
	f.bolt("leaf", f.spout("source", src, topology.MaxTries(1)).Shuffle(), func(c call, _ int, _ ints) error {
		if holding.Load() {
			c.Hold()
		}
		return nil
	})
	f.start()
	poll.Until(t, "all to be held", func() bool { return f.status("leaf").Pending == 500 })
	f.rig.Kill(1)
	poll.Until(t, "the problem", func() bool { return strings.Contains(fmt.Sprint(f.rig.Reports()[0].Problems), "worker 1") })
	holding.Store(false)
	f.rig.Restart(1)
	poll.Until(t, "the acks", func() bool { return src.acked.len() == src.n })
	s := f.status("source")
	wantEqual(t, "replayed, failed and dead-lettered", [...]uint64{s.Replayed, s.Failed, s.DeadLettered}, [...]uint64{500, 0, 0})
	wantEqual(t, "problems", len(f.rig.Reports()[0].Problems), 0)
	f.drain()
}

// The spout's own streams stay up, so it can learn of the loss only from the others.
func TestBreakBetweenTwoOtherWorkersReachesTheSpout(t *testing.T) {
	f, src, bystander := newFixture(t, 3), &source{n: 100}, &source{n: 1}
	resume := make(chan struct{})
	passed := f.bolt("pass", f.spout("source", src).Shuffle(), pass)
	var arrived atomic.Bool
	f.bolt("leaf", passed.Shuffle(), func(call, int, ints) error { arrived.Store(true); <-resume; return nil })
	held := f.holdAll("hold", f.spout("bystander", bystander).Shuffle())
	f.startRig(rig.Config{Proxied: true, Place: func(component string, _ int) int {
		return map[string]int{"pass": 0, "leaf": 1, "source": 2, "bystander": 2, "hold": 0}[component]
	}})
	poll.Until(t, "tuples in flight", func() bool { return arrived.Load() && held.len() == 1 })
	f.rig.Cut(1)
	poll.Until(t, "replays", func() bool { return f.status("source").Replayed > 0 })
	close(resume)
	poll.Until(t, "the acks", func() bool { return src.acked.len() == src.n })
	wantEqual(t, "replays of a spout that does not use that stream", f.status("bystander").Replayed, 0)
	held.all()[0].Done(nil)
	f.drain()
}

// Streams break and workers die at random under load. Credits must be rebuilt each time, or the run stalls.
func TestNothingIsLostOrAckedEarlyUnderFaults(t *testing.T) {
	for _, workers := range []int{2, 4} {
		t.Run(fmt.Sprint(workers, " workers"), func(t *testing.T) {
			t.Parallel()
			seed := rand.Uint64()
			t.Log("seed", seed)
			random := rand.New(rand.NewPCG(seed, 0))

			const n, faults = 30_000, 30
			f, arrived := newFixture(t, workers), make([]atomic.Bool, 2*n)
			var highest, allowed atomic.Int64
			src := &source{n: n, onAck: func(v int) {
				if !arrived[2*v].Load() || !arrived[2*v+1].Load() {
					t.Errorf("%d was acked before both its leaves arrived", v)
				}
			}}
			halves := f.bolt("halve", f.spout("source", src, topology.MaxTries(1), topology.MaxPending(2000)).Shuffle(),
				func(c call, v int, out ints) error {
					out.Emit(c, 2*v)
					out.Emit(c, 2*v+1)
					return nil
				}, topology.Tasks(3))
			keyed := f.bolt("pass", topology.Fields(halves, func(v int) int { return v }), pass, topology.Tasks(3))
			f.bolt("leaf", keyed.Shuffle(), func(c call, v int, _ ints) error {
				for int64(v/2) >= allowed.Load() { // so that every fault finds tuples in flight
					if err := c.Context().Err(); err != nil {
						return err
					}
					time.Sleep(time.Millisecond)
				}
				arrived[v].Store(true)
				highest.Store(int64(v / 2))
				return nil
			}, topology.Tasks(3))
			f.startRig(rig.Config{Proxied: true})

			for i := range faults {
				allowed.Store(n)
				before := src.acked.len()
				poll.Until(t, "progress", func() bool { return src.acked.len() > before || src.acked.len() >= n })
				allowed.Store(highest.Load() + 200)
				if victim := random.IntN(workers); i%3 == 0 {
					f.rig.Kill(victim)
					f.rig.Restart(victim)
				} else {
					f.rig.Cut(max(victim, 1))
				}
			}
			allowed.Store(n)
			poll.Until(t, "the acks", func() bool { return src.acked.len() >= n && len(distinct(src.acked.all())) == n })
			f.drain()
			_, letters := f.letters()
			wantInts(t, "dead letters", letters, nil)
		})
	}
}

func TestDeactivateStopsNewInputOnly(t *testing.T) {
	f, feed := newFixture(t, 2), make(chan int, 10)
	held := f.holdAll("hold", topology.AddSpout(f.Topology, "source", spout.Chan(feed)).Shuffle())
	f.start()
	feed <- 0
	poll.Until(t, "the first value", func() bool { return held.len() == 1 })
	f.rig.Order(topov1.Activity_ACTIVITY_INACTIVE)
	f.rig.Reports() // they come after the order has been obeyed
	feed <- 1
	held.all()[0].Done(nil)
	poll.Until(t, "its ack", func() bool { return f.status("source").Acked == 1 })
	wantEqual(t, "emitted while inactive", f.status("source").Emitted, 1)
	f.rig.Order(topov1.Activity_ACTIVITY_ACTIVE)
	poll.Until(t, "the second value", func() bool { return held.len() == 2 })
	held.all()[1].Done(nil)
	f.drain()
}

func TestWorkerThatLeavesGetsItsAcksAndCanComeBack(t *testing.T) {
	f, src := newFixture(t, 2), &source{n: 10, endless: true}
	got := f.collect("leaf", f.script("sum", f.spout("source", src).Shuffle(), gather).Shuffle())
	f.start()
	poll.Until(t, "all to be held", func() bool { return f.status("sum").Pending == 10 })
	f.rig.Leave(0)
	if err := f.rig.Wait(0); err != nil {
		t.Fatal(err)
	}
	wantInts(t, "acks at Close", src.closed.all(), []int{10})

	src.n = 12
	f.rig.Restart(0)
	poll.Until(t, "the new values to be held", func() bool { return f.status("sum").Pending == 2 })
	f.drain()
	wantInts(t, "sums", got.all(), []int{45, 21})
}

func TestWorkersGoOnWithoutTheirSupervisor(t *testing.T) {
	f, feed := newFixture(t, 2), make(chan int)
	got := f.collect("leaf", topology.AddSpout(f.Topology, "source", spout.Chan(feed)).Shuffle())
	f.startRig(rig.Config{Proxied: true})
	feed <- 0
	poll.Until(t, "the first ack", func() bool { return f.status("source").Acked == 1 })
	f.rig.StopSupervising()
	f.rig.Cut(1)
	feed <- 1
	poll.Until(t, "the second value", func() bool { return got.len() >= 2 })
}

func TestWorkerRefusesAnotherGraph(t *testing.T) {
	f := newFixture(t, 1)
	f.spout("source", &source{})
	f.startRig(rig.Config{Amend: func(o *privatepb.Orders) { o.Fingerprint = "another" }})
	wantError(t, f.rig.Wait(0), "built another graph")
	wantEqual(t, "phase", f.rig.Reports()[0].Phase, topov1.WorkerPhase_WORKER_PHASE_FAILED)
}

func TestPeersRefuseAnotherDeploymentOrEpoch(t *testing.T) {
	amendments := map[string]func(*privatepb.Orders){
		"different deployments": func(o *privatepb.Orders) { o.Deployment = fmt.Sprint(o.Worker) },
		"that of epoch 1":       func(o *privatepb.Orders) { o.Epoch += uint64(o.Worker) },
	}
	for want, amend := range amendments {
		f := newFixture(t, 2)
		got := f.collect("leaf", f.spout("source", &source{n: 1}).Shuffle())
		f.startRig(rig.Config{Amend: amend})
		poll.Until(t, want, func() bool {
			problems := f.rig.Reports()[0].Problems
			return len(problems) == 1 && strings.Contains(problems[0].Error, want)
		})
		wantEqual(t, "values", got.len(), 0)
	}
}

// touchy is a number that cannot be encoded if it is 1, nor decoded if it is 2.
type touchy int

func (v touchy) MarshalBinary() ([]byte, error) {
	if v == 1 {
		return nil, errors.New("will not leave")
	}
	return []byte{byte(v)}, nil
}

func (v *touchy) UnmarshalBinary(data []byte) error {
	if *v = touchy(data[0]); *v == 2 {
		return errors.New("will not arrive")
	}
	return nil
}

func TestValueThatFailsOnTheWireSparesItsNeighbours(t *testing.T) {
	f, src := newFixture(t, 3), &source{n: 4}
	var got []int
	values := topology.AddBolt(f.Topology, "send", f.spout("source", src, topology.MaxTries(1)).Shuffle(),
		bolt.Func(func(c call, v int, out topology.Stream[touchy]) error { out.Emit(c, touchy(v)); return nil }))
	topology.AddBolt(f.Topology, "leaf", values.Shuffle(), bolt.Sink(func(_ call, v touchy) error { got = append(got, int(v)); return nil }))
	f.run(src)
	wantInts(t, "neighbours", got, []int{0, 3})
	letters, dead := f.letters()
	wantInts(t, "dead letters", sorted(dead), []int{1, 2})
	wantText(t, letters[0].Error+letters[1].Error, "send[0]", "will not leave", "leaf[0]", "will not arrive")
}

func TestLargeValuesCrossTheWire(t *testing.T) {
	f := newFixture(t, 2)
	var sizes list[int]
	s := topology.AddSpout(f.Topology, "source", spout.Values([]byte{1}, make([]byte, 40<<20), []byte{1, 2}))
	topology.AddBolt(f.Topology, "leaf", s.Shuffle(), bolt.Sink(func(_ call, v []byte) error { sizes.add(len(v)); return nil }))
	f.start()
	poll.Until(t, "the values", func() bool { return sizes.len() == 3 })
	f.drain()
	wantInts(t, "sizes", sizes.all(), []int{1, 40 << 20, 2})
}
