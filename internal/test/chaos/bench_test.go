//go:build services && linux

package chaos

import (
	"slices"
	"testing"
	"time"
)

// BenchmarkRecovery times the recoveries that Topo promises, and fails if any misses its target or the ledger's checker
// objects. Run it on a quiet machine, with -benchtime 5x.
func BenchmarkRecovery(b *testing.B) {
	for _, target := range []struct {
		fault        string
		within, rest time.Duration
	}{
		{"kill-worker", 3 * time.Second, 10 * time.Second}, // a second death any sooner counts as a crash loop
		{"lose-host", 5 * time.Second, 0},
		{"crash-host", 5 * time.Second, 0},
		{"upgrade", 2 * time.Second, 0},
	} {
		b.Run("stall/"+target.fault, func(b *testing.B) {
			report(b, repeat(b, target.rest, named(b, faults, target.fault)[0]), target.within)
		})
	}
	b.Run("election/lose-leader", func(b *testing.B) {
		var elections []time.Duration
		repeat(b, 0, fault{"lose-leader", undisturbed, func(r *run) {
			leader, lost := r.leader(), time.Now()
			defer r.lose(leader)()
			r.topo("activate", topologyName) // only a leader takes it
			elections = append(elections, time.Since(lost))
		}})
		report(b, elections, 3*time.Second)
	})
}

// repeat inflicts a fault on one cluster again and again, with a rest after each, and returns the stream's stalls. It
// begins when the new nimbuses are past their caution.
func repeat(b *testing.B, rest time.Duration, f fault) (stalls []time.Duration) {
	r := startRun(b, seed(b), startLedger(b, bin))
	time.Sleep(pastCaution)
	for b.Loop() {
		before := r.failovers()
		r.inflict(f)
		if f.promise == failsOver && r.failovers() == before {
			b.Errorf("%s caused no failover", f.name)
		}
		time.Sleep(rest)
	}
	effects, err := r.finish()
	check(b, err)
	for _, e := range effects {
		stalls = append(stalls, e.Stall)
	}
	return stalls
}

func report(b *testing.B, times []time.Duration, target time.Duration) {
	slices.Sort(times)
	worst := times[len(times)-1]
	b.ReportMetric(0, "ns/op") // mostly rest
	b.ReportMetric(times[len(times)/2].Seconds(), "median-s")
	b.ReportMetric(worst.Seconds(), "worst-s")
	if worst > target {
		b.Errorf("it took %v, and the target is %v", times, target)
	}
}
