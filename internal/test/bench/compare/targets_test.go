//go:build linux

package compare

import (
	"fmt"
	"strconv"
)

// A target is the least factor by which Topo is to be better than another system. With a factor of 0 the ratio is only
// shown. With no system, it is a bound that Topo's own figure is to stay under.
type target struct {
	workload, system string
	figure           figure
	factor           float64
}

var targets = []target{
	{"stages", "storm", perSecond, 10}, {"stages", "flink", perSecond, 1.5}, {"stages", "limit", perSecond, 0.5},
	{"stages", "storm", peakMB, 5},
	{"wordcount", "storm", perSecond, 10}, {"wordcount", "limit", perSecond, 0.5}, {"wordcount", "storm", peakMB, 5},
	{"wordcount-state", "flink", perSecond, 2},
	{"hop", "storm", perSecond, 4}, {"hop", "limit", perSecond, 0.6}, {"hop", "storm", peakMB, 5},
	{"wordcount-two", "storm", perSecond, 6}, {"wordcount-two", "storm", peakMB, 5},

	{"kafka", "flink", perSecond, 1.2}, {"kafka", "storm", perSecond, 6}, {"kafka", "limit", perSecond, 0},
	{"kafka", "", peakMB, 100},
	{"kafka-zstd", "flink", perSecond, 0}, {"kafka-zstd", "storm", perSecond, 0},
	{"kafka-200", "flink", perSecond, 0}, {"kafka-200", "storm", perSecond, 0},
	{"relay", "storm", perSecond, 2}, {"relay", "flink", perSecond, 0},
	{"hbase", "storm", perSecond, 2}, {"hbase", "storm", cpuNanos, 7}, {"hbase", "limit", perSecond, 0},
	{"hbase", "storm", peakMB, 5},
	{"elasticsearch", "limit", perSecond, 0.9}, {"elasticsearch", "", cpuNanos, 10_000},

	{"latency-1k", "storm", p99, 2}, {"latency-1k", "storm-prompt", p99, 2},
	{"latency-1k", "flink", p99, 1}, {"latency-1k", "flink-prompt", p99, 1},
	{"latency-100k", "storm", p99, 2}, {"latency-100k", "storm-prompt", p99, 2},
	{"latency-100k", "flink", p99, 1}, {"latency-100k", "flink-prompt", p99, 1},
	{"idle", "storm", idlePercent, 20}, {"idle", "storm", peakMB, 20}, {"idle", "storm", firstMillis, 20},
}

var figureNames = map[figure]string{
	perSecond: "Rate", cpuNanos: "CPU per record", peakMB: "Peak MB", p99: "p99", idlePercent: "CPU", firstMillis: "Start",
}

// targetsTable sets the ratios of the medians beside the targets.
func (all results) targetsTable() *table {
	byName := map[string]workload{}
	for _, w := range workloads() {
		byName[w.name] = w
	}
	out := newTable("Targets", "Workload", "Figure", "Against", "Topo", "Target")
	for _, t := range targets {
		ours, theirs := all.best(byName[t.workload], "topo"), all.best(byName[t.workload], t.system)
		if ours == nil || theirs == nil && t.system != "" {
			continue
		}
		got, want, met := t.judge(ours, theirs)
		if !met {
			got, want = "**"+got+"**", want+", **missed**"
		}
		out.add("`"+t.workload+"`", figureNames[t.figure], systemNames[t.system], got, want)
	}
	return out
}

func (t target) judge(ours, theirs *series) (got, want string, met bool) {
	own := ours.median(t.figure)
	if theirs == nil {
		return t.figure.format(own), "under " + t.figure.format(t.factor), own < t.factor
	}
	show := func(factor float64) string {
		if t.system == "limit" {
			return strconv.FormatFloat(100*factor, 'f', 0, 64) + "%"
		}
		return fmt.Sprint(digits(factor), "×")
	}
	factor := t.figure.advantage(own, theirs.median(t.figure))
	if t.factor > 0 {
		want = show(t.factor)
	}
	return show(factor), want, factor >= t.factor
}
