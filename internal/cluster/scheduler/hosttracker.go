package scheduler

import (
	"maps"
	"sync"
	"time"

	"github.com/topo/topo/internal/cluster/etcdstate"
)

const (
	// DefaultFailoverAfter is how long a host may be without a lease before it is lost.
	DefaultFailoverAfter = 4 * time.Second
	// calmAfter is how long all hosts get to register again, after something that may have kept all of them from it.
	calmAfter = 15 * time.Second
)

// Attendance tells a host that is lost from one that is late. It is a leader's memory for one term, and goes by that
// leader's clock alone.
//
// A missing lease is weak evidence. When etcd has been away, all leases can end together although every host is well.
// So no host is lost until the leader has itself been in touch with etcd for a while, nor soon after the first host
// returns to an empty cluster. A host that has been shown to be dead is lost as soon as its lease has ended.
type Attendance struct {
	grace    time.Duration
	calm     time.Time            // no host is lost before this
	missed   map[string]time.Time // since when each absent host has been
	deserted bool                 // there were workers to run, and no host at all

	mu   sync.Mutex
	dead map[string]etcdstate.Lease // by host, the lease that it held when it died
}

// NewAttendance is for a leader that has reached etcd without a break since inTouch.
func NewAttendance(inTouch time.Time, grace time.Duration) *Attendance {
	return &Attendance{grace: grace, calm: CalmUntil(inTouch), dead: map[string]etcdstate.Lease{}}
}

// CalmUntil returns how long a leader that has reached etcd since inTouch waits for hosts to register again.
func CalmUntil(inTouch time.Time) time.Time { return inTouch.Add(calmAfter) }

// Calm gives all hosts time to register again, after something that has kept them from it until now.
func (r *Attendance) Calm(now time.Time) { r.calm = CalmUntil(now) }

// MarkDead notes that a host has died while it held the lease. Any goroutine may call it, and the function it returns.
func (r *Attendance) MarkDead(host string, lease etcdstate.Lease) (retract func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dead[host] = lease
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.dead, host)
	}
}

// Take notes who is absent from snap. It returns, for each such host that has workers, when it counts as lost.
func (r *Attendance) Take(snap *etcdstate.Snapshot, now time.Time) (lostAt map[string]time.Time) {
	if r.deserted && len(snap.Hosts) > 0 {
		r.calm = now.Add(calmAfter)
	}
	missed, lostAt := map[string]time.Time{}, map[string]time.Time{}
	for _, present := range snap.Assignments {
		for _, a := range etcdstate.Epochs(present) {
			for _, id := range a.GetHosts() {
				if snap.Hosts[id] != nil {
					continue
				}
				since, known := r.missed[id]
				if !known {
					since = now
				}
				if missed[id], lostAt[id] = since, since.Add(r.grace); lostAt[id].Before(r.calm) {
					lostAt[id] = r.calm
				}
			}
		}
	}
	r.missed, r.deserted = missed, len(missed) > 0 && len(snap.Hosts) == 0
	r.loseDead(snap, lostAt)
	return lostAt
}

// loseDead ends the wait for absent hosts that are dead. It forgets those that are back or have no workers left.
func (r *Attendance) loseDead(snap *etcdstate.Snapshot, lostAt map[string]time.Time) {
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
