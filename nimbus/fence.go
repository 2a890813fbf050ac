package nimbus

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/rpc/privatepb"
)

const (
	fenceEvery   = time.Second
	fenceTimeout = 2 * time.Second
	fencesAtOnce = 64
)

// fenceOrphans tells the workers of past epochs on lost hosts to stop, until ctx ends.
//
// No result of a call is final. Silence may be a partition that will heal, and a worker that has stopped may be
// restarted by a supervisor that cannot reach etcd. So the calls continue until the scheduler forgets the orphan.
func (s *server) fenceOrphans(ctx context.Context) {
	for next := time.Now(); wait.Sleep(ctx, time.Until(next)); {
		snap, err := s.mirror.Await(ctx, func(snap *etcdstate.Snapshot) bool { return len(unsupervised(snap)) > 0 })
		if err != nil {
			return
		}
		next = time.Now().Add(fenceEvery)
		var calls errgroup.Group
		calls.SetLimit(fencesAtOnce)
		for _, o := range unsupervised(snap) {
			calls.Go(func() error { return s.fence(ctx, o) })
		}
		_ = calls.Wait() // most calls fail, since most lost hosts are down
	}
}

// unsupervised returns the orphans whose supervisors are not live, and so cannot stop them.
func unsupervised(snap *etcdstate.Snapshot) (orphans []*privatepb.Orphan) {
	for _, pins := range snap.Pins {
		for _, o := range pins.GetOrphans() {
			if snap.Hosts[o.GetHost()] == nil {
				orphans = append(orphans, o)
			}
		}
	}
	return orphans
}

func (s *server) fence(ctx context.Context, o *privatepb.Orphan) error {
	ctx, cancel := context.WithTimeout(ctx, fenceTimeout)
	defer cancel()
	_, err := s.worker(o.GetAddress()).Fence(ctx, &privatepb.FenceRequest{Deployment: o.GetDeployment(), Epoch: o.GetEpoch()})
	return err
}
