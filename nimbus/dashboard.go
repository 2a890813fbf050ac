package nimbus

import (
	"context"
	"time"

	"github.com/topo/topo/internal/observe/trend"
	"github.com/topo/topo/internal/rpc/endpoint"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// This file serves topov1.Dashboard for the web page. A standby takes its own samples too, so that the charts have no
// gap after an election.

// takeSamples records the status of every topology at regular intervals, until ctx ends.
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
