//go:build linux

package compare

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/dustin/go-humanize"
)

var systemNames = map[string]string{
	"topo": "Topo", "storm": "Storm", "storm-prompt": "Storm, prompt", "flink": "Flink", "flink-prompt": "Flink, prompt",
	"limit": "limit",
}

// digits gives three significant digits.
func digits(v float64) string {
	v, _ = strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64)
	return humanize.Commaf(v)
}

// unit returns what a value of this size is divided by, and the text that then follows it.
func (f figure) unit(v float64) (float64, string) {
	switch {
	case f == perSecond && v >= 999_500:
		return 1e6, " M"
	case f == perSecond && v >= 9995:
		return 1e3, " k"
	case f == cpuNanos && v >= 999.5:
		return 1e3, " µs"
	case f == cpuNanos:
		return 1, " ns"
	case f == firstMillis && v >= 999.5:
		return 1e3, " s"
	case f == firstMillis:
		return 1, " ms"
	case f == idlePercent:
		return 1, "%"
	}
	return 1, ""
}

func (f figure) format(v float64) string {
	by, unit := f.unit(v)
	return digits(v/by) + unit
}

// describe gives the median, and the range in the median's unit. Topo's value of the workload's goal is in bold.
func (s *series) describe(w workload, f figure) string {
	text := f.format(s.median(f))
	if s.System == "topo" && f == w.goal() && len(w.subjects) > 1 {
		text = "**" + text + "**"
	}
	if v := s.sorted(f); len(v) > 1 {
		by, _ := f.unit(s.median(f))
		text += fmt.Sprintf(" (%s–%s)", digits(v[0]/by), digits(v[len(v)-1]/by))
	}
	return text
}

// choice gives the parallelism that won, and what the other reached.
func (all results) choice(w workload, won *series) string {
	text := strconv.Itoa(won.Parallelism)
	for _, s := range all.of(w.name, won.System) {
		if s != won {
			text += fmt.Sprintf(" (%s at %d)", w.goal().format(s.median(w.goal())), s.Parallelism)
		}
	}
	return text
}

// table is a table in Markdown, under its heading.
type table struct {
	title string
	rows  [][]string
}

func newTable(title string, columns ...string) *table {
	return &table{title, [][]string{columns, slices.Repeat([]string{"---"}, len(columns))}}
}

func (t *table) add(cells ...string) { t.rows = append(t.rows, cells) }

// String leaves out a first cell that repeats the one above it. A table with no rows is no text.
func (t *table) String() string {
	if len(t.rows) == 2 {
		return ""
	}
	var out strings.Builder
	fmt.Fprintf(&out, "## %s\n\n", t.title)
	for i, row := range t.rows {
		for j, cell := range row {
			if cell == "" || j == 0 && i > 0 && cell == t.rows[i-1][0] {
				out.WriteString("| ")
			} else {
				out.WriteString("| " + cell + " ")
			}
		}
		out.WriteString("|\n")
	}
	return out.String() + "\n"
}

func workloadsIn(s section) []workload {
	return slices.DeleteFunc(workloads(), func(w workload) bool { return w.section != s })
}

// markdown has the tables of docs/reference/performance.md.
func (all results) markdown() string {
	rates := newTable("Throughput", "Workload", "System", "Records/s", "CPU per record", "Peak MB", "Parallelism")
	delays := newTable("Latency", "Rate", "System", "p50", "p90", "p99 (range)", "p99.9", "Parallelism")
	idles := newTable("Idle cost and startup time", "System", "Idle CPU, of one core", "Peak MB", "Time to the first tuple", "Parallelism")
	sizes := newTable("Scaling", "Dimension", "Size", "Records/s", "CPU per record", "Peak MB")
	for _, w := range workloads() {
		for _, s := range all.winners(w) {
			system, choice := systemNames[s.System], all.choice(w, s)
			ranged := func(f figure) string { return s.describe(w, f) }
			median := func(f figure) string { return f.format(s.median(f)) }
			switch w.section {
			case throughput:
				rates.add("`"+w.name+"`: "+w.about, system, ranged(perSecond), ranged(cpuNanos), ranged(peakMB), choice)
			case latency:
				delays.add(w.about, system, median(latencies[0]), median(latencies[1]), ranged(p99), median(latencies[3]), choice)
			case idling:
				idles.add(system, median(idlePercent), median(peakMB), ranged(firstMillis), choice)
			case scaling:
				size, _ := strconv.ParseFloat(w.name[strings.IndexByte(w.name, '-')+1:], 64) // each such name ends in its size
				sizes.add(w.about, digits(size), ranged(perSecond), median(cpuNanos), median(peakMB))
			}
		}
	}
	stalls := newTable("Runs that were repeated after a stall", "Workload", "System", "Parallelism", "Stalls")
	for _, s := range all {
		if s.Stalls > 0 {
			stalls.add("`"+s.Workload+"`", systemNames[s.System], strconv.Itoa(s.Parallelism), strconv.Itoa(s.Stalls))
		}
	}
	return fmt.Sprint(rates.String(), delays.String(), idles.String(), all.targetsTable().String(), sizes.String(), stalls.String())
}

// chart draws each workload's rates as bars, to that workload's own scale.
func (all results) chart() []byte {
	const left, width, step = 190, 440, 18
	colours := map[string]string{"topo": "#1a7f64", "storm": "#5470c6", "flink": "#e6526f", "limit": "#b0b6bd"}
	var bars bytes.Buffer
	rows, y, previous := all.headlines(), 22, ""
	for _, s := range rows {
		if s.Workload != previous {
			previous, y = s.Workload, y+10
			fmt.Fprintf(&bars, `<text x="10" y="%d" font-weight="bold">%s</text>`+"\n", y+11, s.Workload)
		}
		most := 0.0
		for _, other := range rows {
			if other.Workload == s.Workload {
				most = max(most, other.PerSecond)
			}
		}
		length := width * s.PerSecond / most
		fmt.Fprintf(&bars, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-8, y+11, s.System)
		fmt.Fprintf(&bars, `<rect x="%d" y="%d" width="%.0f" height="14" rx="2" fill="%s"/>`, left, y, length, colours[s.System])
		fmt.Fprintf(&bars, `<text x="%.0f" y="%d">%s</text>`+"\n", left+length+6, y+11, perSecond.format(s.PerSecond))
		y += step
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="700" height="%d" font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="#fff"/><text x="10" y="18">Records/s: medians, each workload to its own scale</text>
%s</svg>
`, y+10, &bars)
}

func TestTheReportHasMediansRangesChoicesAndTargets(t *testing.T) {
	var all results
	all.add("kafka", "storm", 1, result{perSecond: 450e3, cpuNanos: 1, peakMB: 1})
	for _, rate := range []float64{4.8e6, 0.9e6, 4e6} {
		all.add("kafka", "topo", 1, result{perSecond: rate, cpuNanos: 150.04, peakMB: 120})
		all.add("kafka", "storm", 2, result{perSecond: rate / 8, cpuNanos: 2000, peakMB: 400}).Stalls = 1
		all.add("kafka", "flink", 1, result{perSecond: rate, cpuNanos: 300, peakMB: 1234})
		all.add("idle", "topo", 1, result{idlePercent: 0.04, peakMB: 12, firstMillis: 5})
	}
	all.add("elasticsearch", "topo", 1, result{perSecond: 19e3, cpuNanos: 8000})
	all.add("elasticsearch", "limit", 1, result{perSecond: 20e3})
	all.add("keys-100000", "topo", 1, result{perSecond: 222e3, cpuNanos: 5800, peakMB: 57})
	got := all.markdown()
	for _, want := range []string{
		"parsed and dropped | Topo | **4 M** (0.9–4.8) | 150 ns (150–150) | 120 (120–120) | 1 |\n" +
			"| | Storm | 500 k (112–600) | 2 µs (2–2) | 400 (400–400) | 2 (450 k at 1) |\n",
		"| Topo | 0.04% | 12 | 5 ms (5–5) | 1 |",
		"| `kafka` | Rate | Flink | **1×** | 1.2×, **missed** |\n| | Rate | Storm | 8× | 6× |\n" +
			"| | Peak MB | | **120** | under 100, **missed** |\n",
		"| `elasticsearch` | Rate | limit | 95% | 90% |\n| | CPU per record | | 8 µs | under 10 µs |\n",
		"| Keys in `wordcount-state` | 100,000 | 222 k | 5.8 µs | 57 |",
		"| `kafka` | Storm | 2 | 1 |",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("the report lacks %s:\n%s", want, got)
		}
	}
	if strings.Contains(got, "Latency") {
		t.Errorf("the report has a table with no rows:\n%s", got)
	}
}
