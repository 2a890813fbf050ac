package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/topo/topo/internal/observe/metrics"
)

// cohortBits makes a cohort about a millisecond wide.
const cohortBits = 20

// ages follows what a task has pending, a spout's roots or a bolt's held inputs, to tell how long each was pending and
// which is the oldest. It belongs to the task's goroutine.
//
// Those that enter in one round have one time, and mostly leave together. So each costs a comparison and an increment
// on its way out, and the real work is done once for a run. A run is looked up only when it ends, so those of the present
// round may leave before they have entered.
type ages struct {
	cohorts []cohort // in order of time
	empty   int      // how many of them have run empty, or a few more

	since time.Duration // of the run that is leaving
	run   int

	latency metrics.Histogram // of those that have left, until it is published
}

type cohort struct {
	at    time.Duration // when its first entered
	count int
}

func (a *ages) enter(now time.Duration, count int) {
	if last := len(a.cohorts) - 1; last < 0 || a.cohorts[last].at>>cohortBits != now>>cohortBits {
		a.cohorts = append(a.cohorts, cohort{now, count})
	} else {
		a.cohorts[last].count += count
	}
}

func (a *ages) leave(since, now time.Duration) {
	if since != a.since {
		a.endRun(now)
		a.since = since
	}
	a.run++
}

func (a *ages) endRun(now time.Duration) {
	if a.run == 0 {
		return
	}
	a.latency.Add(float64(now-a.since)/float64(time.Second), a.run)
	i := 0
	if key := a.since >> cohortBits; a.cohorts[0].at>>cohortBits != key {
		i, _ = slices.BinarySearchFunc(a.cohorts, key, func(c cohort, key time.Duration) int {
			return cmp.Compare(c.at>>cohortBits, key)
		})
	}
	a.cohorts[i].count -= a.run
	a.run = 0
	if a.cohorts[i].count > 0 {
		return
	}
	// One that is stuck must not make the list grow.
	a.empty++
	if 2*a.empty >= len(a.cohorts) {
		a.cohorts, a.empty = slices.DeleteFunc(a.cohorts, func(c cohort) bool { return c.count == 0 }), 0
	}
}

// oldest returns when the oldest entered, or zero if nothing is pending.
func (a *ages) oldest(now time.Duration) time.Duration {
	a.endRun(now)
	for ; len(a.cohorts) > 0; a.cohorts = a.cohorts[1:] {
		if a.cohorts[0].count > 0 {
			return a.cohorts[0].at
		}
		a.empty = max(a.empty-1, 0)
	}
	return 0
}
