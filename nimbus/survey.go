package nimbus

// A survey joins a snapshot with what the supervisors say. Counts travel only this way, and never through etcd.

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/leader"
	"github.com/topo/topo/internal/cluster/scheduler"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// askTimeout is how long a supervisor has to answer. It gives its own workers less.
	askTimeout = 8 * time.Second
	// allTopologies is as in privatepb.WorkersRequest.
	allTopologies = "*"
)

// survey has the topologies' workers, running and staged, report afresh. It asks each of their hosts once.
func (s *server) survey(ctx context.Context, snap *etcdstate.Snapshot, topologies []string) *leader.Survey {
	tenants := map[string][]string{} // by host
	for _, name := range topologies {
		for _, host := range leader.HostsOf(snap, name) {
			tenants[host] = append(tenants[host], name)
		}
	}
	var mu sync.Mutex
	f := leader.NewSurvey(snap, s.plans.blocked(snap))
	f.Silent = s.fanOut(snap, slices.Collect(maps.Keys(tenants)), func(host string, conn peerConn) error {
		if _, hung := s.hung.Load(conn.to); hung {
			return errHung
		}
		ctx, done := s.whileListed(ctx, snap, host)
		defer done()
		workers, err := askHost(ctx, conn, tenants[host])
		if errors.Is(err, errHung) {
			s.noteHung(host, conn)
		}
		mu.Lock()
		defer mu.Unlock()
		f.Add(workers)
		return err
	})
	return f
}

// askHost returns the workers that a host has of the topologies, and perhaps of others, with their whole reports.
func askHost(ctx context.Context, conn peerConn, topologies []string) ([]*topov1.WorkerStatus, error) {
	if len(topologies) > 1 {
		// An older supervisor takes that for a name, and gives no workers. It has whole reports only for one topology.
		if workers, err := askWorkers(ctx, conn, allTopologies); len(workers) > 0 || err != nil {
			return workers, err
		}
	}
	var calls errgroup.Group
	workers := make([][]*topov1.WorkerStatus, len(topologies))
	for i, name := range topologies {
		calls.Go(func() (err error) {
			workers[i], err = askWorkers(ctx, conn, name)
			for _, w := range workers[i] {
				w.Topology = name
			}
			return err
		})
	}
	err := calls.Wait()
	return slices.Concat(workers...), err
}

// planCache keeps the scheduler's plan for the latest snapshot that a status has been asked of. A standby needs one too.
type planCache struct {
	mu   sync.Mutex
	snap *etcdstate.Snapshot
	plan scheduler.Plan
}

// blocked returns why topologies are not placed as they ask. The map is shared.
func (c *planCache) blocked(snap *etcdstate.Snapshot) map[string]string {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if snap != c.snap || !c.plan.Wake.IsZero() && !now.Before(c.plan.Wake) {
		c.snap, c.plan = snap, scheduler.Next(snap, now, nil)
	}
	return c.plan.Blocked
}
