package nimbus

import (
	"context"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/topo/topo/internal/diagnosis"
	"github.com/topo/topo/internal/leader"
	"github.com/topo/topo/internal/state"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Status implements topov1.NimbusServer.
func (s *server) Status(ctx context.Context, req *topov1.StatusRequest) (*topov1.TopologyStatus, error) {
	snap, err := s.read(ctx)
	if err != nil {
		return nil, err
	}
	t, err := leader.Find(snap, req.GetName())
	if err != nil {
		return nil, err
	}
	return s.statusOf(ctx, snap, t), nil
}

func (s *server) statusOf(ctx context.Context, snap *state.Snapshot, t *topov1.Topology) *topov1.TopologyStatus {
	return s.statuses(ctx, snap, []string{t.GetName()})[0]
}

// statuses returns the complete status of each of the topologies, which snap must have. A status, a list, a scrape and
// the page's samples all come from here, so they give the same verdict.
func (s *server) statuses(ctx context.Context, snap *state.Snapshot, topologies []string) []*topov1.TopologyStatus {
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

func topologyNames(snap *state.Snapshot) []string { return slices.Sorted(maps.Keys(snap.Topologies)) }

func distinct(hosts []string) []string { return slices.Compact(slices.Sorted(slices.Values(hosts))) }
