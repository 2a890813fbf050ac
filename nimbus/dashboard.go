package nimbus

import (
	"context"
	"time"

	"github.com/topo/topo/internal/observe/trend"
	"github.com/topo/topo/internal/rpc/endpoint"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// dashboard serves topov1.Dashboard for the web page. A standby takes its own samples too, so that the charts have no
// gap after an election.
type dashboard struct {
	topov1.UnimplementedDashboardServer
	s      *server
	trends trend.Store
}

// takeSamples records the status of every topology at regular intervals, until ctx ends.
func (d *dashboard) takeSamples(ctx context.Context) {
	for tick := time.Tick(trend.Every); ; {
		select {
		case now := <-tick:
			if statuses, err := d.s.allStatuses(ctx); err == nil { // the mirror logs that it has not reached etcd
				d.trends.Add(now, statuses)
			}
		case <-ctx.Done():
			return
		}
	}
}

// Session implements topov1.DashboardServer.
func (d *dashboard) Session(ctx context.Context, _ *topov1.SessionRequest) (*topov1.SessionResponse, error) {
	caller := endpoint.Caller(ctx)
	resp := &topov1.SessionResponse{Name: caller.Name, Role: string(caller.Role), Leads: d.s.term.Load() != nil}
	if snap, _ := d.s.mirror.Latest(); snap != nil {
		resp.Leader = snap.Leader
	}
	return resp, nil
}

// Overview implements topov1.DashboardServer.
func (d *dashboard) Overview(_ context.Context, req *topov1.OverviewRequest) (*topov1.OverviewResponse, error) {
	return trend.Select(d.trends.Overview(), req), nil
}

// Trends implements topov1.DashboardServer.
func (d *dashboard) Trends(_ context.Context, req *topov1.TrendsRequest) (*topov1.TrendsResponse, error) {
	return d.trends.Trends(req.GetName(), req.GetAfter().AsTime()), nil
}
