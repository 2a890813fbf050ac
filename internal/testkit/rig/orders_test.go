package rig_test

// How workers answer the orders by which a cluster switches between epochs.

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/internal/base/fence"
	"github.com/topo/topo/internal/rpc/privatepb"
	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/rig"
	topov1 "github.com/topo/topo/proto/topo/v1"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

// holder returns a topology whose second worker holds the first one's tuple for ever, and a count of what it holds.
func holder() (*topology.Topology, *atomic.Int32) {
	t, held := topology.New("holder", topology.DrainTimeout(time.Hour)), new(atomic.Int32)
	one := topology.AddSpout(t, "one", spout.Values(1))
	topology.AddBolt(t, "hold", one.Shuffle(), bolt.Sink(func(c *topology.Context, _ int) error {
		c.Hold()
		held.Add(1)
		return nil
	}))
	return t, held
}

func TestWorkerBuildsNoTaskWhileItStandsBy(t *testing.T) {
	top, built := topology.New("t"), new(atomic.Int32)
	topology.AddSpout(top, "one", func(ctx context.Context, task topology.Task) (topology.Spout[int, int], error) {
		built.Add(1)
		return nil, topology.Unavailable(errors.New("not yet"))
	})
	var released atomic.Bool
	r := rig.Start(t, top, rig.Config{Workers: 1, Amend: func(o *privatepb.Orders) {
		if !released.Load() {
			o.Activity = topov1.Activity_ACTIVITY_STAND_BY
		}
	}})
	if report := r.Reports()[0]; report.GetPhase() != topov1.WorkerPhase_WORKER_PHASE_STANDING_BY || built.Load() != 0 {
		t.Fatalf("after %d calls of the factory it reports %v", built.Load(), report)
	}
	released.Store(true)
	if phase := r.Reports()[0].GetPhase(); phase != topov1.WorkerPhase_WORKER_PHASE_STARTING {
		t.Errorf("once released it is in %v", phase)
	}
	poll.Until(t, "the factory", func() bool { return built.Load() > 0 })
}

func TestFencedWorkersStopWithoutADrain(t *testing.T) {
	top, held := holder()
	r := rig.Start(t, top, rig.Config{Workers: 2})
	poll.Until(t, "a held tuple", func() bool { return held.Load() > 0 })
	r.Order(topov1.Activity_ACTIVITY_FENCE)
	for i := range 2 {
		if err := r.Wait(i); !errors.Is(err, fence.ErrDisplaced) {
			t.Errorf("worker %d ended with %v", i, err)
		}
	}
}

func TestWorkersThatLeaveTogetherDoNotWaitForEachOther(t *testing.T) {
	top, held := holder()
	r := rig.Start(t, top, rig.Config{Workers: 2})
	poll.Until(t, "a held tuple", func() bool { return held.Load() > 0 })
	r.Order(topov1.Activity_ACTIVITY_LEAVE)
	if err := errors.Join(r.Wait(0), r.Wait(1)); err != nil {
		t.Fatal(err)
	}
	poll.Until(t, "word of what was left", func() bool { return strings.Contains(r.Reports()[0].GetError(), "1 unacked") })
}
