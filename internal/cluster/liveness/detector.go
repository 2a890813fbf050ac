// Package liveness detects that a host or the leading nimbus is dead, seconds before its lease in etcd ends.
//
// A late renewal alone proves little: the lease's holder may be starved of CPU, frozen or restarting, or etcd may be
// slow. In all of these cases the holder's kernel still accepts TCP connections, for the daemon or for its workers. So
// a late renewal only starts a probe. The holder is dead if none of its ports can be reached and the lease is still not
// renewed afterwards.
package liveness

import (
	"context"
	"time"

	"github.com/topo/topo/internal/base/wait"
)

const (
	// HostSuspectAfter is how long a host's lease may go without renewal before the host is probed.
	HostSuspectAfter = 2 * time.Second
	// LeaderSuspectAfter is the same limit for the leader. It is shorter because a needless election is harmless, while
	// a needless failover repeats tuples.
	LeaderSuspectAfter = time.Second

	// resolution is the precision with which etcd reports a lease's remaining time.
	resolution = time.Second
	// pollEvery is the time between two reads of a lease that could become suspect at any moment.
	pollEvery = 150 * time.Millisecond
	// probeAgainAfter is the pause after a probe that has not shown the holder to be dead.
	probeAgainAfter = 500 * time.Millisecond
	// restartBonus is how long every lease appears to have been renewed after etcd starts, because etcd extends all
	// leases then.
	restartBonus = 2 * time.Second
)

// Detector watches one lease.
type Detector struct {
	// Unrenewed returns how long ago the lease was last renewed, rounded down to whole seconds.
	Unrenewed func(context.Context) (time.Duration, error)
	// Unreachable probes the lease's holder for up to [ProbeTime].
	Unreachable  func(context.Context) bool
	SuspectAfter time.Duration
	// Before CautiousUntil, a holder can be found dead only if it has been seen to renew its lease. After a power cut,
	// etcd lists hosts that are still booting.
	CautiousUntil time.Time
}

// Wait returns true when the lease's holder is dead, or false when ctx ends.
func (d Detector) Wait(ctx context.Context) bool {
	began, seenAlive := time.Now(), false
	for {
		pause := probeAgainAfter
		switch late, err := d.Unrenewed(ctx); {
		case err != nil:
			pause = pollEvery
		case late < d.SuspectAfter:
			seenAlive = seenAlive || time.Since(began)-late >= restartBonus
			pause = max(pollEvery, d.SuspectAfter-late-resolution)
		case (seenAlive || !time.Now().Before(d.CautiousUntil)) && d.Unreachable(ctx) && d.stillUnrenewed(ctx):
			return true
		}
		if !wait.Sleep(ctx, pause) {
			return false
		}
	}
}

// stillUnrenewed reports whether the lease was not renewed during a probe. It retries if etcd does not answer, because
// one of etcd's members may have been on the lost machine.
func (d Detector) stillUnrenewed(ctx context.Context) bool {
	for range 3 {
		if late, err := d.Unrenewed(ctx); err == nil {
			return late >= d.SuspectAfter
		}
	}
	return false
}
