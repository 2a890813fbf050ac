package nimbus

// A survey combines a snapshot with the supervisors' reports. Workers' metrics reach nimbus only this way, never
// through etcd.

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/leader"
	"github.com/topo/topo/internal/cluster/scheduler"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// askTimeout is how long a supervisor has to answer. A supervisor allows its workers less time than this.
	askTimeout = 8 * time.Second
	// allTopologies is the topology name with which a privatepb.WorkersRequest asks for every worker.
	allTopologies = "*"
)

// survey collects fresh reports from the topologies' running and staged workers. It calls each host once.
func (s *server) survey(ctx context.Context, snap *etcdstate.Snapshot, topologies []string) *leader.Survey {
	byHost := map[string][]string{}
	for _, name := range topologies {
		for _, host := range leader.HostsOf(snap, name) {
			byHost[host] = append(byHost[host], name)
		}
	}
	var mu sync.Mutex
	f := leader.NewSurvey(snap, s.plans.blocked(snap))
	f.Silent = s.fanOut(snap, slices.Collect(maps.Keys(byHost)), func(host string, conn peerConn) error {
		if _, hung := s.hung.Load(conn.to); hung {
			return errHung
		}
		ctx, done := s.whileListed(ctx, snap, host)
		defer done()
		workers, err := askHost(ctx, conn, byHost[host])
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

// askHost returns the status and full report of a host's workers of the given topologies. It may return other
// topologies' workers too.
func askHost(ctx context.Context, conn peerConn, topologies []string) ([]*topov1.WorkerStatus, error) {
	if len(topologies) > 1 {
		// A supervisor of an earlier release treats allTopologies as a name, and returns no workers. It must be asked
		// for each topology separately.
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

// planCache holds the scheduler's plan for the latest snapshot that was used for a status. A standby, which does not
// schedule, needs the plan too.
type planCache struct {
	mu   sync.Mutex
	snap *etcdstate.Snapshot
	plan scheduler.Plan
}

// blocked returns the Blocked field of the plan for snap. The caller must not modify the map.
func (c *planCache) blocked(snap *etcdstate.Snapshot) map[string]string {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if snap != c.snap || !c.plan.Wake.IsZero() && !now.Before(c.plan.Wake) {
		c.snap, c.plan = snap, scheduler.Next(snap, now, nil)
	}
	return c.plan.Blocked
}

const (
	// recheckEvery is the pause between two calls that check whether a hung supervisor answers again.
	recheckEvery = 250 * time.Millisecond
	// noTopology is a name that no topology can have. Asking for its workers checks that a supervisor answers, without
	// making any worker report.
	noTopology = "-"
)

var errHung = errors.New("it has its lease, but has left a call unanswered for " + askTimeout.String())

// noteHung marks a supervisor that has let askTimeout pass without an answer. Surveys skip it until it answers a call
// in the background, so one hung host delays one survey and not every list and sample after it.
func (s *server) noteHung(host string, conn peerConn) {
	if _, known := s.hung.LoadOrStore(conn.to, nil); known {
		return
	}
	s.spawn(func(ctx context.Context) {
		defer s.hung.Delete(conn.to)
		for wait.Sleep(ctx, recheckEvery) {
			if snap, _ := s.mirror.Latest(); supervisorOf(snap, host) != conn.to { // that run of the supervisor has gone
				return
			}
			s.pool.drop(conn.to) // the connection itself may be the part that hangs
			if _, err := askWorkers(ctx, conn, noTopology); !errors.Is(err, errHung) {
				return
			}
		}
	})
}

var errGone = errors.New("it has lost its lease")

// whileListed returns a context that is cancelled with errGone once the host has lost the lease that it has in snap.
// Nimbus detects a dead host sooner than a call to that host would fail.
func (s *server) whileListed(ctx context.Context, snap *etcdstate.Snapshot, host string) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	slow := time.AfterFunc(recheckEvery, func() { // nearly every call is over by then
		_, _ = s.mirror.Await(ctx, func(latest *etcdstate.Snapshot) bool { return hasGone(snap, latest, host) })
		cancel(errGone)
	})
	return ctx, func() {
		slow.Stop()
		cancel(nil)
	}
}

// hasGone reports whether a host that is live in before has lost that lease in after.
func hasGone(before, after *etcdstate.Snapshot, host string) bool {
	return after.Revision > before.Revision && before.Hosts[host] != nil && after.HostLease(host) != before.HostLease(host)
}

// askWorkers asks a supervisor for the status of a topology's workers. It returns errHung if there is no answer in
// time.
func askWorkers(ctx context.Context, conn peerConn, topology string) ([]*topov1.WorkerStatus, error) {
	// A deadline would be sent to the server, which could end the call just before this side knows the reason. So this
	// uses a timer.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(askTimeout, func() { cancel(errHung) }).Stop()
	resp, err := privatepb.NewSupervisorClient(conn).Workers(ctx, &privatepb.WorkersRequest{Topology: topology})
	if cause := context.Cause(ctx); err != nil && (errors.Is(cause, errHung) || errors.Is(cause, errGone)) {
		return nil, cause
	}
	return resp.GetWorkers(), err
}
