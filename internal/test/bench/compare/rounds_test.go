//go:build linux

package compare

import (
	"errors"
	"fmt"
	"slices"
	"testing"
)

// BenchmarkCompare needs -benchtime 1x. Select runs with -bench Compare/WORKLOAD/SYSTEM/pN, where N is the parallelism.
func BenchmarkCompare(b *testing.B) {
	var all, earlier results
	if *merge || *extend {
		var err error
		earlier, err = loadResults(*outDir)
		check(b, err)
	}
	if *extend {
		all = earlier
	}
	servers := &servers{tb: b, relayed: map[[2]int64]uint64{}}
	for _, w := range workloads() {
		for range *rounds {
			for _, s := range w.subjects {
				if (w.needsFull || s.peer) && !*full {
					continue
				}
				for _, p := range all.toRun(w, s) {
					if all.measure(b, servers, w, s, p) && *outDir != "" {
						check(b, all.over(earlier).save(*outDir)) // at once, so that an interrupt loses little
					}
				}
			}
		}
	}
	all = all.over(earlier)
	fmt.Print("\n", all.markdown())
	if *outDir != "" && len(all) > 0 {
		check(b, all.save(*outDir))
	}
}

func runName(w workload, s subject, parallelism int) string {
	return fmt.Sprintf("%s/%s/p%d", w.name, s.system, parallelism)
}

// toRun returns the parallelisms of a subject's next round: both at first, and then the one that won.
func (all results) toRun(w workload, s subject) []int {
	if best := all.best(w, s.system); best != nil {
		return []int{best.Parallelism}
	}
	if s.serial {
		return []int{1}
	}
	return []int{1, 2}
}

// measure adds a run, and reports whether it did. It does not if the run is not selected, or fails.
func (all *results) measure(b *testing.B, servers *servers, w workload, s subject, parallelism int) bool {
	var figures result
	stalls := withRepeats(s, func(onStall func()) {
		b.Run(runName(w, s, parallelism), func(b *testing.B) {
			r := newRun(b, servers, w.name, s, parallelism)
			r.onStall = onStall
			figures = w.measure(r)
			b.ReportMetric(0, "ns/op")
			for f, value := range figures {
				b.ReportMetric(value, string(f))
			}
		})
	})
	if figures != nil {
		all.add(w.name, s.system, parallelism, figures).Stalls += stalls
	}
	return figures != nil
}

// maxRepeats is how often one run of Storm's is repeated after a stall. A stall of any other system is a failure.
const maxRepeats = 2

// withRepeats calls try until it has not called onStall, and returns how often it has. The last try gets no onStall.
func withRepeats(s subject, try func(onStall func())) (stalls int) {
	for tries := 0; tries == stalls; tries++ {
		if s.isStorm() && tries < maxRepeats {
			try(func() { stalls++ })
		} else {
			try(nil)
		}
	}
	return stalls
}

// outcome stands for a benchmark, and notes how it is ended.
type outcome struct {
	testing.TB
	events []string
}

func (o *outcome) Skip(...any)  { o.end("repeated") }
func (o *outcome) Fatal(...any) { o.end("failed") }

func (o *outcome) end(how string) {
	o.events = append(o.events, how)
	panic(o)
}

func TestOnlyStallsOfStormAreRepeatedAndOnlyTwice(t *testing.T) {
	stall, wrong := fmt.Errorf("%w: no tuples", errStalled), errors.New("a wrong digest")
	for _, c := range []struct {
		system string
		errs   []error
		want   []string
		stalls int
	}{
		{"storm", []error{nil}, []string{"passed"}, 0},
		{"storm-prompt", []error{stall, nil}, []string{"repeated", "passed"}, 1},
		{"storm", []error{stall, stall, stall}, []string{"repeated", "repeated", "failed"}, 2},
		{"storm", []error{wrong}, []string{"failed"}, 0},
		{"topo", []error{stall}, []string{"failed"}, 0},
	} {
		o := &outcome{TB: t}
		stalls := withRepeats(subject{system: c.system}, func(onStall func()) {
			err := c.errs[len(o.events)]
			defer func() { _ = recover() }()
			(&run{tb: o, onStall: onStall}).check(err)
			o.end("passed")
		})
		if !slices.Equal(o.events, c.want) || stalls != c.stalls {
			t.Errorf("%s with %v: got %v and %d stalls, want %v and %d", c.system, c.errs, o.events, stalls, c.want, c.stalls)
		}
	}
}

func TestLaterRoundsRepeatOnlyTheBetterParallelism(t *testing.T) {
	rate, delay := workload{name: "rate"}, workload{name: "delay", section: latency}
	s := subject{system: "flink"}
	var all results
	expect := func(w workload, s subject, want ...int) {
		t.Helper()
		if got := all.toRun(w, s); !slices.Equal(got, want) {
			t.Errorf("%s runs at %v, want %v", w.name, got, want)
		}
	}
	expect(rate, s, 1, 2)
	expect(rate, s.fixed(), 1)
	for _, w := range []workload{rate, delay} {
		all.add(w.name, s.system, 1, result{w.goal(): 10})
		all.add(w.name, s.system, 2, result{w.goal(): 20})
	}
	expect(rate, s, 2)
	expect(delay, s, 1)
	all.add(rate.name, s.system, 2, result{perSecond: 1}) // a later round does not undo the choice
	expect(rate, s, 2)
}
