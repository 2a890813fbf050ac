//go:build linux

package compare

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// figure is something that a run measures, named by its unit.
type figure string

const (
	perSecond   figure = "roots/s"
	cpuNanos    figure = "CPU-ns/root"
	peakMB      figure = "peak-MB"
	p99         figure = "p99-µs"
	idlePercent figure = "idle-CPU-%"
	firstMillis figure = "first-tuple-ms"
)

var (
	latencies = []figure{"p50-µs", "p90-µs", p99, "p99.9-µs"} // those of probe.Quantiles
	figures   = slices.Concat([]figure{perSecond, cpuNanos, peakMB}, latencies, []figure{idlePercent, firstMillis})
)

type result map[figure]float64

func (r result) shown() []figure {
	return slices.DeleteFunc(slices.Clone(figures), func(f figure) bool { _, ok := r[f]; return !ok })
}

// series is all the runs of one subject.
type series struct {
	workload, system string
	runs             []result
}

func (s *series) sorted(f figure) (values []float64) {
	for _, r := range s.runs {
		values = append(values, r[f])
	}
	slices.Sort(values)
	return values
}

func (s *series) median(f figure) float64 {
	v := s.sorted(f)
	return (v[(len(v)-1)/2] + v[len(v)/2]) / 2
}

func (s *series) describe(f figure) string {
	if v := s.sorted(f); len(v) > 1 {
		return fmt.Sprintf("%s (%s–%s)", number(s.median(f)), number(v[0]), number(v[len(v)-1]))
	}
	return number(s.median(f))
}

// number gives three significant digits.
func number(v float64) string {
	v, _ = strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64)
	switch {
	case v >= 1e6:
		return fmt.Sprintf("%.3g M", v/1e6)
	case v >= 1e4:
		return fmt.Sprintf("%.3g k", v/1e3)
	}
	return strconv.FormatFloat(v, 'f', -1, 64)
}

type results []*series

func (all results) find(workload, system string) *series {
	if i := slices.IndexFunc(all, func(s *series) bool { return s.workload == workload && s.system == system }); i >= 0 {
		return all[i]
	}
	return nil
}

func (all *results) add(workload, system string, r result) {
	s := all.find(workload, system)
	if s == nil {
		s = &series{workload: workload, system: system}
		*all = append(*all, s)
	}
	s.runs = append(s.runs, r)
}

// table has, in Markdown, each figure's median and range.
func (all results) table() string {
	var out strings.Builder
	out.WriteString("| workload | system | roots/s | CPU-ns/root | peak-MB | other |\n|---|---|---|---|---|---|\n")
	for _, s := range all {
		cells, other := make([]string, 3), []string{}
		for _, f := range s.runs[0].shown() {
			if i := slices.Index(figures, f); i < len(cells) {
				cells[i] = s.describe(f)
			} else {
				other = append(other, fmt.Sprintf("%s %s", f, s.describe(f)))
			}
		}
		fmt.Fprintf(&out, "| %s | %s | %s | %s |\n", s.workload, s.system, strings.Join(cells, " | "), strings.Join(other, ", "))
	}
	return out.String()
}

// target is the least factor by which Topo is to be better than another system: higher in its rate, or else lower.
type target struct {
	workload, system string
	figure           figure
	factor           float64
}

var targets = []target{
	{"stages", "storm", perSecond, 10}, {"stages", "flink", perSecond, 1.5}, {"stages", "limit", perSecond, 0.5},
	{"wordcount", "storm", perSecond, 10}, {"wordcount-state", "flink", perSecond, 2}, {"wordcount", "limit", perSecond, 0.5},
	{"hop", "storm", perSecond, 4}, {"hop", "limit", perSecond, 0.6}, {"wordcount-two", "storm", perSecond, 6},
	{"kafka", "storm", perSecond, 2}, {"kafka", "limit", perSecond, 0.85},
	{"hbase", "storm", perSecond, 1.5}, {"hbase", "storm", cpuNanos, 3},
	{"latency-1k", "storm", p99, 2}, {"latency-1k", "storm-prompt", p99, 2},
	{"latency-1k", "flink", p99, 1}, {"latency-1k", "flink-prompt", p99, 1},
	{"latency-100k", "storm", p99, 2}, {"latency-100k", "storm-prompt", p99, 2},
	{"latency-100k", "flink", p99, 1}, {"latency-100k", "flink-prompt", p99, 1},
	{"idle", "storm", idlePercent, 20}, {"idle", "storm", peakMB, 20}, {"idle", "storm", firstMillis, 20},
	{"stages", "storm", peakMB, 5}, {"wordcount", "storm", peakMB, 5}, {"hop", "storm", peakMB, 5},
	{"wordcount-two", "storm", peakMB, 5}, {"kafka", "storm", peakMB, 5}, {"hbase", "storm", peakMB, 5},
}

// verdicts sets the ratios of the medians beside the targets.
func (all results) verdicts() string {
	var out strings.Builder
	out.WriteString("| workload | figure | against | Topo is better by | target |\n|---|---|---|---|---|\n")
	for _, t := range targets {
		ours, theirs := all.find(t.workload, "topo"), all.find(t.workload, t.system)
		if ours == nil || theirs == nil {
			continue
		}
		factor, verdict := theirs.median(t.figure)/ours.median(t.figure), "met"
		if t.figure == perSecond {
			factor = 1 / factor
		}
		if factor < t.factor {
			verdict = "**missed**"
		}
		fmt.Fprintf(&out, "| %s | %s | %s | %s× | %g×, %s |\n", t.workload, t.figure, t.system, number(factor), t.factor, verdict)
	}
	return out.String()
}

// headline returns the series of the workloads that compare throughput.
func (all results) headline() results {
	names := []string{"stages", "wordcount", "wordcount-state", "hop", "wordcount-two", "kafka", "hbase"}
	return slices.DeleteFunc(slices.Clone(all), func(s *series) bool { return !slices.Contains(names, s.workload) })
}

func (all results) json() []byte {
	type row struct {
		Workload  string  `json:"workload"`
		System    string  `json:"system"`
		PerSecond float64 `json:"per_second"`
		CPU       float64 `json:"cpu_ns"`
		Peak      float64 `json:"peak_mb"`
	}
	rows := []row{}
	for _, s := range all.headline() {
		tenths := func(f figure) float64 { return math.Round(10*s.median(f)) / 10 }
		rows = append(rows, row{s.workload, s.system, math.Round(s.median(perSecond)), tenths(cpuNanos), tenths(peakMB)})
	}
	data, _ := json.MarshalIndent(rows, "", "  ") // it has only names and finite numbers
	return append(data, '\n')
}

// chart draws each workload's rates as bars, to that workload's own scale.
func (all results) chart() []byte {
	const left, width, step = 190, 440, 18
	colours := map[string]string{"topo": "#1a7f64", "storm": "#5470c6", "flink": "#e6526f", "limit": "#b0b6bd"}
	var bars bytes.Buffer
	rows, y, previous := all.headline(), 22, ""
	for _, s := range rows {
		if s.workload != previous {
			previous, y = s.workload, y+10
			fmt.Fprintf(&bars, `<text x="10" y="%d" font-weight="bold">%s</text>`+"\n", y+11, s.workload)
		}
		most := 0.0
		for _, other := range rows {
			if other.workload == s.workload {
				most = max(most, other.median(perSecond))
			}
		}
		length := width * s.median(perSecond) / most
		fmt.Fprintf(&bars, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-8, y+11, s.system)
		fmt.Fprintf(&bars, `<rect x="%d" y="%d" width="%.0f" height="14" rx="2" fill="%s"/>`, left, y, length, colours[s.system])
		fmt.Fprintf(&bars, `<text x="%.0f" y="%d">%s</text>`+"\n", left+length+6, y+11, number(s.median(perSecond)))
		y += step
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="700" height="%d" font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="#fff"/><text x="10" y="18">Roots a second: medians, each workload to its own scale</text>
%s</svg>
`, y+10, &bars)
}

func TestTheReportHasMediansRangesAndRatios(t *testing.T) {
	var all results
	for _, rate := range []float64{12e6, 9e6, 10e6} {
		all.add("stages", "topo", result{perSecond: rate, cpuNanos: 150.04, peakMB: 20})
		all.add("stages", "storm", result{perSecond: rate / 8, cpuNanos: 2000, peakMB: 400})
		all.add("idle", "topo", result{peakMB: 12, firstMillis: 5})
	}
	got := all.table() + all.verdicts() + strings.Join(strings.Fields(string(all.json())), "")
	for _, want := range []string{
		"| stages | topo | 10 M (9 M–12 M) | 150 (150–150) | 20 (20–20) |  |",
		"| idle | topo |  |  | 12 (12–12) | first-tuple-ms 5 (5–5) |",
		"| stages | roots/s | storm | 8× | 10×, **missed** |",
		"| stages | peak-MB | storm | 20× | 5×, met |",
		`[{"workload":"stages","system":"topo","per_second":10000000,"cpu_ns":150,"peak_mb":20},`,
		`"peak_mb":400}]`,
	} {
		if !strings.Contains(got, want) {
			t.Errorf("the report lacks %s:\n%s", want, got)
		}
	}
}
