package nimbus

import (
	"context"
	"errors"

	"github.com/topo/topo/internal/observe/exporter"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// serveMetrics serves Config.Metrics until ctx ends. A standby serves the same metrics as the leader.
func (s *server) serveMetrics(ctx context.Context, cfg Config) error {
	if cfg.Metrics == "" {
		return nil
	}
	metrics, err := exporter.Listen(cfg.Metrics, s.trust.Credentials(), cfg.Insecure, s.log)
	if err != nil {
		return err
	}
	return metrics.Serve(ctx, s.allStatuses)
}

// allStatuses returns the status of every topology from the mirror's latest snapshot. It does not ask etcd, so metrics
// and samples continue during an outage of etcd, as the topologies do.
func (s *server) allStatuses(ctx context.Context) ([]*topov1.TopologyStatus, error) {
	snap, _ := s.mirror.Latest()
	if snap == nil {
		return nil, errors.New("this nimbus has not reached etcd yet")
	}
	return s.statusesOfAll(ctx, snap), nil
}
