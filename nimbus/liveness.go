package nimbus

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/liveness"
	"github.com/topo/topo/internal/cluster/scheduler"
	"github.com/topo/topo/internal/rpc/privatepb"
)

const (
	// probeTimeout is how long other hosts have to probe a suspect and answer.
	probeTimeout = liveness.ProbeTime + 600*time.Millisecond
	// relistAfter limits how often the watched leases are compared with the snapshot, however often that changes.
	relistAfter = 100 * time.Millisecond
)

// watchLeader ends the lease of a leader that is dead, which starts an election. It runs until ctx ends.
func (s *server) watchLeader(ctx context.Context) {
	leases := func(snap *etcdstate.Snapshot) map[etcdstate.Lease]string {
		if snap.Leader == nil || snap.Leader.GetId() == s.self.GetId() {
			return nil
		}
		return map[etcdstate.Lease]string{snap.LeaderLease(): snap.Leader.GetAddress()}
	}
	s.watchLeases(ctx, leases, func(ctx context.Context, lease etcdstate.Lease, address string) {
		detector := s.detector(lease, liveness.LeaderSuspectAfter, func(ctx context.Context) bool {
			return liveness.Unreachable(ctx, new(net.Dialer).DialContext, address)
		})
		for detector.Wait(ctx) {
			s.log.Warn("the leader has stopped renewing its lease and cannot be reached; calling an election", "leader", address)
			if s.revoke(ctx, lease) {
				return
			}
		}
	})
}

// watchHosts ends the leases of hosts that are dead, and has the scheduler move their workers at once. It runs until
// ctx ends.
func (s *server) watchHosts(ctx context.Context, tracker *scheduler.HostTracker, cautiousUntil time.Time) {
	leases := func(snap *etcdstate.Snapshot) map[etcdstate.Lease]string {
		if len(snap.Hosts) < 2 { // nothing could move
			return nil
		}
		return hostsByLease(snap)
	}
	s.watchLeases(ctx, leases, func(ctx context.Context, lease etcdstate.Lease, host string) {
		detector := s.detector(lease, liveness.HostSuspectAfter, func(ctx context.Context) bool {
			return s.hostUnreachable(ctx, host)
		})
		detector.CautiousUntil = cautiousUntil
		for detector.Wait(ctx) {
			s.log.Warn("a host has stopped renewing its lease, and neither nimbus nor other hosts can reach it", "host", host)
			retract := tracker.MarkDead(host, lease)
			if s.revoke(ctx, lease) {
				return
			}
			retract()
		}
	})
}

func hostsByLease(snap *etcdstate.Snapshot) map[etcdstate.Lease]string {
	hosts := make(map[etcdstate.Lease]string, len(snap.Hosts))
	for id := range snap.Hosts {
		hosts[snap.HostLease(id)] = id
	}
	return hosts
}

func (s *server) detector(lease etcdstate.Lease, after time.Duration, unreachable func(context.Context) bool) liveness.Detector {
	return liveness.Detector{
		SuspectAfter: after, Unreachable: unreachable,
		Unrenewed: func(ctx context.Context) (time.Duration, error) { return s.store.Unrenewed(ctx, lease) },
	}
}

// revoke ends a lease and reports whether it succeeded. It ignores the cancellation of ctx, which the end of the lease
// itself causes.
func (s *server) revoke(ctx context.Context, lease etcdstate.Lease) bool {
	err := s.store.Revoke(context.WithoutCancel(ctx), lease)
	if err != nil {
		s.log.Warn("cannot end a lease early", "error", err)
	}
	return err == nil
}

// watchLeases keeps one goroutine running watch for each lease that list returns for the latest snapshot. list maps
// each lease to its holder. A goroutine's context ends when its lease is no longer listed.
func (s *server) watchLeases(ctx context.Context, list func(*etcdstate.Snapshot) map[etcdstate.Lease]string,
	watch func(ctx context.Context, lease etcdstate.Lease, holder string),
) {
	var watchers sync.WaitGroup
	defer watchers.Wait()
	watched := map[etcdstate.Lease]context.CancelFunc{}
	s.mirror.Loop(ctx, nil, func(snap *etcdstate.Snapshot) time.Duration {
		listed := list(snap)
		for lease, stop := range watched {
			if _, still := listed[lease]; !still {
				stop()
				delete(watched, lease)
			}
		}
		for lease, holder := range listed {
			if lease != 0 && watched[lease] == nil {
				ctx, stop := context.WithCancel(ctx)
				watched[lease] = stop
				watchers.Go(func() { watch(ctx, lease, holder) })
			}
		}
		wait.Sleep(ctx, relistAfter)
		return 0
	})
}

// hostUnreachable probes a host from this nimbus and from other hosts concurrently, and reports whether they agree that
// it is dead.
func (s *server) hostUnreachable(ctx context.Context, host string) bool {
	snap, _ := s.mirror.Latest()
	if snap.Hosts[host] == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var asking sync.WaitGroup
	var unreachable, reachable atomic.Int32
	probers := liveness.Probers(snap, host)
	for _, id := range probers {
		asking.Go(func() {
			resp, err := privatepb.NewSupervisorClient(s.supervisor(snap, id)).Probe(ctx, &privatepb.ProbeRequest{Host: host})
			switch {
			case err != nil: // the prober counts as not having answered
			case resp.GetUnreachable():
				unreachable.Add(1)
			default:
				reachable.Add(1)
			}
		})
	}
	fromHere := liveness.Unreachable(ctx, new(net.Dialer).DialContext, liveness.Addresses(snap, host)...)
	if !fromHere {
		cancel()
	}
	asking.Wait()
	return fromHere && liveness.Confirmed(len(probers), int(unreachable.Load()), int(reachable.Load()))
}
