//go:build linux

package compare

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// figure is something that a run measures, named by its unit.
type figure string

const (
	perSecond   figure = "records/s"
	cpuNanos    figure = "CPU-ns/record"
	peakMB      figure = "peak-MB"
	spanSeconds figure = "timed-s"
	p99         figure = "p99-µs"
	idlePercent figure = "idle-CPU-%"
	firstMillis figure = "first-tuple-ms"
)

var latencies = []figure{"p50-µs", "p90-µs", p99, "p99.9-µs"} // those of probe.Quantiles

// advantage is the factor by which one value is better than another: higher for a rate, and otherwise lower.
func (f figure) advantage(value, other float64) float64 {
	if f == perSecond {
		return value / other
	}
	return other / value
}

type result map[figure]float64

// series is all the runs of one subject at one parallelism.
type series struct {
	Workload, System string
	Parallelism      int
	Runs             []result
	Stalls           int // the runs that were given up and repeated
}

func (s *series) sorted(f figure) (values []float64) {
	for _, r := range s.Runs {
		values = append(values, r[f])
	}
	slices.Sort(values)
	return values
}

func (s *series) median(f figure) float64 {
	v := s.sorted(f)
	return (v[(len(v)-1)/2] + v[len(v)/2]) / 2
}

type results []*series

// of returns a subject's series.
func (all results) of(workload, system string) results {
	return slices.DeleteFunc(slices.Clone(all), func(s *series) bool { return s.Workload != workload || s.System != system })
}

func (all *results) add(workload, system string, parallelism int, r result) *series {
	for _, s := range all.of(workload, system) {
		if s.Parallelism == parallelism {
			s.Runs = append(s.Runs, r)
			return s
		}
	}
	s := &series{Workload: workload, System: system, Parallelism: parallelism, Runs: []result{r}}
	*all = append(*all, s)
	return s
}

// best returns the subject's series whose first run was the best, or nil.
func (all results) best(w workload, system string) (best *series) {
	goal := w.goal()
	for _, s := range all.of(w.name, system) {
		if best == nil || goal.advantage(s.Runs[0][goal], best.Runs[0][goal]) > 1 {
			best = s
		}
	}
	return best
}

// winners returns the best series of each of the workload's subjects that has run.
func (all results) winners(w workload) (winners results) {
	for _, s := range w.subjects {
		if best := all.best(w, s.system); best != nil {
			winners = append(winners, best)
		}
	}
	return winners
}

// over returns these results, and the earlier ones of other subjects.
func (all results) over(earlier results) results {
	return slices.Concat(all, slices.DeleteFunc(slices.Clone(earlier), func(s *series) bool {
		return len(all.of(s.Workload, s.System)) > 0
	}))
}

const runsFile = "bench-runs.json"

// loadResults returns what save has left in a folder, if anything.
func loadResults(dir string) (all results, err error) {
	if dir == "" {
		return nil, errors.New("-merge and -append need -out")
	}
	path := filepath.Join(dir, runsFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &all)
	}
	if err == nil && slices.ContainsFunc(all, func(s *series) bool { return s == nil || len(s.Runs) == 0 }) {
		err = errors.New("a subject has no runs")
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	return all, nil
}

func (all results) save(dir string) error {
	write := func(name string, data []byte) error { return os.WriteFile(filepath.Join(dir, name), data, 0o600) }
	writeJSON := func(name string, v any) error {
		data, err := json.MarshalIndent(v, "", "  ")
		if err != nil {
			return err
		}
		return write(name, append(data, '\n'))
	}
	return errors.Join(os.MkdirAll(dir, 0o750), writeJSON(runsFile, all), writeJSON("bench.json", all.headlines()),
		write("bench.md", []byte(all.markdown())), write("bench.svg", all.chart()))
}

// A headline has the medians of one subject of a workload that compares throughput.
type headline struct {
	Workload    string  `json:"workload"`
	System      string  `json:"system"`
	Parallelism int     `json:"parallelism"`
	PerSecond   float64 `json:"per_second"`
	CPU         float64 `json:"cpu_ns"`
	Peak        float64 `json:"peak_mb"`
}

func (all results) headlines() []headline {
	rows := []headline{}
	for _, w := range workloadsIn(throughput) {
		for _, s := range all.winners(w) {
			tenths := func(f figure) float64 { return math.Round(10*s.median(f)) / 10 }
			rows = append(rows, headline{w.name, s.System, s.Parallelism, math.Round(s.median(perSecond)), tenths(cpuNanos), tenths(peakMB)})
		}
	}
	return rows
}

func TestMergedResultsReplaceOnlyTheSubjectsThatRanAgain(t *testing.T) {
	var first, second results
	first.add("relay", "topo", 2, result{perSecond: 900})
	first.add("relay", "storm", 1, result{perSecond: 100, cpuNanos: 150.04, peakMB: 20})
	dir := t.TempDir()
	check(t, first.save(dir))
	earlier, err := loadResults(dir)
	check(t, err)
	second.add("relay", "topo", 1, result{perSecond: 300})
	second.add("kafka", "topo", 1, result{perSecond: 500})
	want := []headline{{"kafka", "topo", 1, 500, 0, 0}, {"relay", "topo", 1, 300, 0, 0}, {"relay", "storm", 1, 100, 150, 20}}
	if diff := cmp.Diff(want, second.over(earlier).headlines()); diff != "" {
		t.Error(diff)
	}
}
