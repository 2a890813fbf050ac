package nimbus

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/topo/topo/internal/observe/trend"
	"github.com/topo/topo/internal/observe/web"
	"github.com/topo/topo/internal/rpc/endpoint"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// dashboard is the web page's share of a nimbus. A standby has one too, with samples of its own, so that the charts
// have no gap after an election.
type dashboard struct {
	topov1.UnimplementedDashboardServer
	s      *server
	site   *web.Site // nil unless Config.Web is set
	trends trend.Store
}

// openDashboard takes the page's port, and adds its address to what the nimbus will say of itself.
func (s *server) openDashboard(cfg Config) (d *dashboard, err error) {
	d = &dashboard{s: s}
	if cfg.Web == "" {
		return d, nil
	}
	d.site, err = web.Open(web.Config{
		Listen: cfg.Web, Advertise: cfg.Advertise, Insecure: cfg.Insecure, Trust: s.trust,
		Certificate: cfg.WebCert, Hosts: cfg.WebHosts, Log: s.log,
	})
	if err != nil {
		return nil, err
	}
	s.self.Web = d.site.URL()
	return d, nil
}

func (d *dashboard) close() {
	if d.site != nil {
		d.site.Close()
	}
}

// run serves the page and takes its samples until ctx ends.
func (d *dashboard) run(ctx context.Context, api *web.API) error {
	if d.site == nil {
		return nil
	}
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return d.site.Serve(ctx, api) })
	for tick := time.Tick(trend.Every); ; {
		select {
		case now := <-tick:
			d.sample(ctx, now)
		case <-ctx.Done():
			return g.Wait()
		}
	}
}

func (d *dashboard) sample(ctx context.Context, now time.Time) {
	if statuses, err := d.s.allStatuses(ctx); err == nil { // the mirror logs that it has not reached etcd
		d.trends.Add(now, statuses)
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
