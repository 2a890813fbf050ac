package nimbus

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/topo/topo/internal/exporter"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// serveMetrics serves Config.Metrics until ctx ends. A standby gives the same as the leader.
func (s *server) serveMetrics(ctx context.Context, cfg Config) error {
	if cfg.Metrics == "" {
		return nil
	}
	metrics, err := exporter.Listen(cfg.Metrics, s.creds, cfg.Insecure, s.log)
	if err != nil {
		return err
	}
	return metrics.Serve(ctx, s.allStatuses)
}

// allStatuses goes by the mirror, so that metrics go on, as topologies do, while etcd is away. It asks all at once, so
// that silent hosts cost one askTimeout in all, which is less than Prometheus waits.
func (s *server) allStatuses(ctx context.Context) ([]*topov1.TopologyStatus, error) {
	snap, _ := s.mirror.Latest()
	if snap == nil {
		return nil, errors.New("this nimbus has not reached etcd yet")
	}
	statuses := make([]*topov1.TopologyStatus, len(snap.Topologies))
	var asking sync.WaitGroup
	for i, name := range slices.Sorted(maps.Keys(snap.Topologies)) {
		asking.Go(func() { statuses[i] = s.statusOf(ctx, snap, snap.Topologies[name]) })
	}
	asking.Wait()
	return statuses, nil
}
