package scheduler

import (
	"cmp"
	"maps"
	"sync"
	"time"

	"github.com/topo/topo/internal/cluster/etcdstate"
)

const (
	// DefaultFailoverAfter is how long a host may be without a lease before it is lost.
	DefaultFailoverAfter = 4 * time.Second
	// rejoinTime is how long all hosts get to register again after an outage that may have kept all of them from etcd.
	rejoinTime = 15 * time.Second
)

// HostTracker decides when a host whose lease has ended counts as lost. The leader keeps one for each term, and it uses
// only that leader's clock.
//
// A missing lease is weak evidence: after an outage of etcd, all leases can end together although every host is
// healthy. So no host is lost until the leader has itself been connected to etcd for rejoinTime, nor within rejoinTime
// of the first host's return to an empty cluster. The exception is a host that a probe has shown to be dead, which is
// lost as soon as its lease has ended.
type HostTracker struct {
	grace    time.Duration
	rejoinBy time.Time            // no host is lost before this
	missed   map[string]time.Time // when each absent host was first missed
	noHosts  bool                 // the last snapshot had workers to run and no live host

	mu   sync.Mutex
	dead map[string]etcdstate.Lease // by host, the lease that it held when it died
}

// NewHostTracker returns a tracker for a leader that has been connected to etcd since connectedSince. A host is lost
// once it has been absent for grace.
func NewHostTracker(connectedSince time.Time, grace time.Duration) *HostTracker {
	return &HostTracker{grace: grace, rejoinBy: RejoinDeadline(connectedSince), dead: map[string]etcdstate.Lease{}}
}

// RejoinDeadline returns the time until which a leader that connected to etcd at connectedSince waits for hosts to
// register again.
func RejoinDeadline(connectedSince time.Time) time.Time { return connectedSince.Add(rejoinTime) }

// AllowRejoin gives all hosts time to register again, after an outage that has lasted until now.
func (r *HostTracker) AllowRejoin(now time.Time) { r.rejoinBy = RejoinDeadline(now) }

// MarkDead records that a host has died while it held the lease, and returns a function that undoes this. Both are safe
// to call from any goroutine.
func (r *HostTracker) MarkDead(host string, lease etcdstate.Lease) (retract func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dead[host] = lease
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.dead, host)
	}
}

// Observe records which hosts are absent from snap. For each absent host that has workers, it returns the time from
// which the host counts as lost.
func (r *HostTracker) Observe(snap *etcdstate.Snapshot, now time.Time) (lostAt map[string]time.Time) {
	if r.noHosts && len(snap.Hosts) > 0 {
		r.rejoinBy = now.Add(rejoinTime)
	}
	missed, lostAt := map[string]time.Time{}, map[string]time.Time{}
	for _, present := range snap.Assignments {
		for _, a := range etcdstate.Epochs(present) {
			for _, id := range a.GetHosts() {
				if snap.Hosts[id] != nil {
					continue
				}
				missed[id] = cmp.Or(r.missed[id], now)
				lostAt[id] = missed[id].Add(r.grace)
				if lostAt[id].Before(r.rejoinBy) {
					lostAt[id] = r.rejoinBy
				}
			}
		}
	}
	r.missed, r.noHosts = missed, len(missed) > 0 && len(snap.Hosts) == 0
	r.loseDead(snap, lostAt)
	return lostAt
}

// loseDead makes the absent hosts that are known to be dead lost at once. It forgets dead hosts that have come back or
// have no workers left.
func (r *HostTracker) loseDead(snap *etcdstate.Snapshot, lostAt map[string]time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.dead, func(id string, lease etcdstate.Lease) bool {
		since, missed := r.missed[id]
		if missed {
			lostAt[id] = since
		}
		return !missed && snap.HostLease(id) != lease
	})
}
