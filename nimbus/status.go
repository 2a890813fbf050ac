package nimbus

import (
	"context"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/leader"
	"github.com/topo/topo/internal/observe/diagnosis"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Status implements topov1.NimbusServer.
func (s *server) Status(ctx context.Context, req *topov1.StatusRequest) (*topov1.TopologyStatus, error) {
	snap, err := s.read(ctx)
	if err != nil {
		return nil, err
	}
	var st *topov1.TopologyStatus
	s.retryIfHostLost(snap, func(snap *etcdstate.Snapshot) {
		var t *privatepb.Topology
		if t, err = leader.Find(snap, req.GetName()); err == nil {
			st = s.statusOf(ctx, snap, t)
		}
	})
	return st, err
}

// retryIfHostLost calls ask with snap, and once more with the latest snapshot if a host was lost meanwhile. In that
// case the first call has waited for the lost host, and its result is out of date.
func (s *server) retryIfHostLost(snap *etcdstate.Snapshot, ask func(*etcdstate.Snapshot)) {
	ask(snap)
	latest, _ := s.mirror.Latest()
	for host := range snap.Hosts {
		if hasGone(snap, latest, host) {
			ask(latest)
			return
		}
	}
}

// statusesOfAll returns the status of every topology.
func (s *server) statusesOfAll(ctx context.Context, snap *etcdstate.Snapshot) (all []*topov1.TopologyStatus) {
	s.retryIfHostLost(snap, func(snap *etcdstate.Snapshot) { all = s.statuses(ctx, snap, topologyNames(snap)) })
	return all
}

func (s *server) statusOf(ctx context.Context, snap *etcdstate.Snapshot, t *privatepb.Topology) *topov1.TopologyStatus {
	return s.statuses(ctx, snap, []string{t.GetName()})[0]
}

// statuses returns the complete status of each topology. All must be in snap. Status, List, the metrics and the web
// page's samples all use it, so they agree on a topology's health.
func (s *server) statuses(ctx context.Context, snap *etcdstate.Snapshot, topologies []string) []*topov1.TopologyStatus {
	found := s.survey(ctx, snap, topologies)
	now, statuses := time.Now(), make([]*topov1.TopologyStatus, len(topologies))
	var completing sync.WaitGroup
	cores := min(runtime.GOMAXPROCS(0), len(topologies))
	for first := range cores {
		completing.Go(func() {
			for i := first; i < len(topologies); i += cores {
				statuses[i] = found.Status(snap.Topologies[topologies[i]])
				diagnosis.Complete(statuses[i], now)
			}
		})
	}
	completing.Wait()
	return statuses
}

func topologyNames(snap *etcdstate.Snapshot) []string {
	return slices.Sorted(maps.Keys(snap.Topologies))
}

func distinct(hosts []string) []string { return slices.Compact(slices.Sorted(slices.Values(hosts))) }
