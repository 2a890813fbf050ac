package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/topo/topo/internal/observe/metrics"
)

// cohortBits makes a cohort about a millisecond wide.
const cohortBits = 20

// ages tracks a spout's pending roots or a bolt's held inputs, to report how long each was pending and how old the
// oldest is. It belongs to the task's goroutine.
//
// Items that enter in one round share a time, and mostly leave together, as a run. A leaving item therefore costs only
// a comparison and an increment, and the histogram and the cohort are updated once for each run. The cohort is looked
// up only when the run ends, so items of the present round may leave before enter has been called for them.
type ages struct {
	cohorts []cohort // in order of time
	empty   int      // an upper bound on the number of empty cohorts

	since time.Duration // when the items of the present run entered
	run   int

	latency metrics.Histogram // of the items that have left since the last publish
}

type cohort struct {
	at    time.Duration // when the cohort's first item entered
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
	// Empty cohorts are removed from the middle too, so that one stuck item does not make the list grow.
	a.empty++
	if 2*a.empty >= len(a.cohorts) {
		a.cohorts, a.empty = slices.DeleteFunc(a.cohorts, func(c cohort) bool { return c.count == 0 }), 0
	}
}

// oldest returns when the oldest pending item entered, or zero if nothing is pending.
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
