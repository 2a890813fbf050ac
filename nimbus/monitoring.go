package nimbus

import (
	"context"
	"errors"
	"time"

	"github.com/topo/topo/internal/cluster/daemon"
	"github.com/topo/topo/internal/observe/exporter"
	"github.com/topo/topo/internal/observe/trend"
	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/endpoint"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// This file serves what people and programs watch the cluster with: probes, metrics and the web page's charts.

// answerProbes serves Config.Health until ctx ends. A standby is as ready as the leader.
func (s *server) answerProbes(ctx context.Context, cfg Config) error {
	return daemon.ServeHealth(ctx, daemon.Health{
		Listen: cfg.Health, AllowRemote: cfg.Insecure, Credentials: s.trust.Credentials(), Log: s.log,
		Ready: []daemon.Check{
			{Name: "etcd", Test: s.store.Ping},
			{Name: "space", Test: s.store.CheckSpace},
			{Name: "leader", Test: func(context.Context) error {
				if snap, _ := s.mirror.Latest(); snap == nil || !s.hasLeader(snap) {
					return errors.New("no nimbus has been elected")
				}
				return nil
			}},
		},
	})
}

// serveMetrics serves Config.Metrics until ctx ends. A standby serves the same metrics as the leader.
func (s *server) serveMetrics(ctx context.Context, cfg Config) error {
	if cfg.Metrics == "" {
		return nil
	}
	metrics, err := exporter.Listen(cfg.Metrics, s.trust.Credentials(), cfg.Insecure, s.log)
	if errors.Is(err, exporter.ErrNeedsTLS) {
		return advice.Errorf("%w (see %s, %s and %s)", err, advice.Certs, advice.Metrics, advice.Insecure)
	}
	if err != nil {
		return advice.Errorf("%s: %w", advice.Metrics, err)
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

// takeSamples records the status of every topology at regular intervals for the web page, until ctx ends. A standby
// takes its own samples too, so that the charts have no gap after an election.
func (s *server) takeSamples(ctx context.Context) {
	for tick := time.Tick(trend.Every); ; {
		select {
		case now := <-tick:
			if statuses, err := s.allStatuses(ctx); err == nil { // the mirror logs that it has not reached etcd
				s.trends.Add(now, statuses)
			}
		case <-ctx.Done():
			return
		}
	}
}

// Session implements topov1.DashboardServer.
func (s *server) Session(ctx context.Context, _ *topov1.SessionRequest) (*topov1.SessionResponse, error) {
	caller := endpoint.Caller(ctx)
	resp := &topov1.SessionResponse{Name: caller.Name, Role: string(caller.Role), Leads: s.term.Load() != nil}
	if snap, _ := s.mirror.Latest(); snap != nil {
		resp.Leader = snap.Leader
	}
	return resp, nil
}

// Overview implements topov1.DashboardServer.
func (s *server) Overview(_ context.Context, req *topov1.OverviewRequest) (*topov1.OverviewResponse, error) {
	return trend.Select(s.trends.Overview(), req), nil
}

// Trends implements topov1.DashboardServer.
func (s *server) Trends(_ context.Context, req *topov1.TrendsRequest) (*topov1.TrendsResponse, error) {
	return s.trends.Trends(req.GetName(), req.GetAfter().AsTime()), nil
}
