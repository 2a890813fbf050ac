// Package liveness finds out that a host or the leading nimbus is dead, seconds before its lease in etcd ends.
//
// A late lease alone proves little: the holder may be starved of CPU, frozen or restarting, or etcd may be slow. In all
// of those cases the holder's kernel still accepts TCP connections, for the daemon or for its workers. So a late lease
// only starts a probe, and the holder is dead if nothing on it can be reached and the lease is still not renewed.
package liveness

import (
	"context"
	"time"

	"github.com/topo/topo/internal/base/wait"
)

const (
	// HostSuspectAfter is how long a host's lease may go without renewal before the host is probed.
	HostSuspectAfter = 2 * time.Second
	// LeaderSuspectAfter is the same for the leader. It is shorter, since a failover repeats tuples and an election does not.
	LeaderSuspectAfter = time.Second

	// resolution is that of a lease's remaining time, as etcd reports it.
	resolution = time.Second
	// pollEvery is the time between two reads of a lease that could become suspect at any moment.
	pollEvery = 150 * time.Millisecond
	// probeAgainAfter is the pause after a probe that has not shown the holder to be dead.
	probeAgainAfter = 500 * time.Millisecond
	// restartBonus is how long a lease looks renewed after a start of etcd, which extends every lease.
	restartBonus = 2 * time.Second
)

// Detector watches one lease.
type Detector struct {
	// Unrenewed returns how long ago the lease was last renewed, rounded down to whole seconds.
	Unrenewed func(context.Context) (time.Duration, error)
	// Unreachable probes the lease's holder for up to [ProbeTime].
	Unreachable  func(context.Context) bool
	SuspectAfter time.Duration
	// Until CautiousUntil, only a holder that has been seen to renew its lease can be found dead. After a power cut,
	// etcd lists hosts that are still booting.
	CautiousUntil time.Time
}

// Wait returns true when the lease's holder is dead, or false when ctx ends.
func (d Detector) Wait(ctx context.Context) bool {
	began, seenAlive := time.Now(), false
	for {
		var pause time.Duration
		switch late, err := d.Unrenewed(ctx); {
		case err != nil:
			pause = pollEvery
		case late < d.SuspectAfter:
			seenAlive = seenAlive || time.Since(began)-late >= restartBonus
			pause = max(pollEvery, d.SuspectAfter-late-resolution)
		case (seenAlive || !time.Now().Before(d.CautiousUntil)) && d.Unreachable(ctx) && d.stillUnrenewed(ctx):
			return true
		default:
			pause = probeAgainAfter
		}
		if !wait.Sleep(ctx, pause) {
			return false
		}
	}
}

// stillUnrenewed reports whether no renewal has arrived during a probe. It asks again if etcd does not answer, since one
// of etcd's members may have been on the lost machine.
func (d Detector) stillUnrenewed(ctx context.Context) bool {
	for range 3 {
		if late, err := d.Unrenewed(ctx); err == nil {
			return late >= d.SuspectAfter
		}
	}
	return false
}
