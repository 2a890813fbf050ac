package metrics

import (
	"math"
	"slices"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Gain returns how much a task's counts, times, histograms and backlog gauges have grown since an earlier report, which
// may be nil. The result's event time is that of the earlier report.
func Gain(now, before *topov1.TaskReport) *topov1.TaskReport {
	t, earlier := now.GetTimes(), before.GetTimes()
	g := &topov1.TaskReport{
		Emitted:        now.GetEmitted() - before.GetEmitted(),
		Acked:          now.GetAcked() - before.GetAcked(),
		Failed:         now.GetFailed() - before.GetFailed(),
		DeadLettered:   now.GetDeadLettered() - before.GetDeadLettered(),
		Replayed:       now.GetReplayed() - before.GetReplayed(),
		ReplayFailures: now.GetReplayFailures() - before.GetReplayFailures(),
		RetryFailures:  now.GetRetryFailures() - before.GetRetryFailures(),
		Received:       slices.Clone(now.GetReceived()),
		Failures:       gains(now.GetFailures(), before.GetFailures()),
		Counters:       gains(now.GetCounters(), before.GetCounters()),
		Times: &topov1.Times{
			Busy: t.GetBusy() - earlier.GetBusy(), Idle: t.GetIdle() - earlier.GetIdle(),
			Blocked: t.GetBlocked() - earlier.GetBlocked(), Full: t.GetFull() - earlier.GetFull(),
		},
		ExecuteLatency:  gained(now.GetExecuteLatency(), before.GetExecuteLatency()),
		CompleteLatency: gained(now.GetCompleteLatency(), before.GetCompleteLatency()),
		Histograms:      map[string]*topov1.Histogram{},
	}
	for i, n := range before.GetReceived() {
		g.Received[i] -= n
	}
	for _, name := range BacklogGauges {
		if was, known := before.GetGauges()[name]; known && Finite(now.GetGauges()[name]-was) {
			if g.Gauges == nil {
				g.Gauges = map[string]float64{}
			}
			g.Gauges[name] = now.GetGauges()[name] - was
		}
	}
	if was := before.GetEventTime().GetTime(); was != nil {
		g.EventTime = &topov1.EventTime{Time: was}
	}
	for name, h := range now.GetHistograms() {
		if h = gained(h, before.GetHistograms()[name]); h != nil {
			g.Histograms[name] = h
		}
	}
	return g
}

func gains(now, before map[string]uint64) map[string]uint64 {
	g := map[string]uint64{}
	for name, n := range now {
		if n > before[name] {
			g[name] = n - before[name]
		}
	}
	return g
}

// Period returns the number of seconds that a report's recent figures cover.
func Period(r *topov1.TaskReport) float64 { return Span(r.GetRecent()) }

// Span returns the number of seconds that a report, or a result of Gain, covers.
func Span(r *topov1.TaskReport) float64 {
	t := r.GetTimes()
	return t.GetBusy() + t.GetIdle() + t.GetBlocked() + t.GetFull()
}

// Rate converts one of r's recent figures to a rate per second.
func Rate[N uint64 | float64](r *topov1.TaskReport, recent N) float64 {
	if period := Period(r); period > 0 {
		return float64(recent) / period
	}
	return 0
}

// LoadOf returns the combined load of some tasks of one component.
func LoadOf(tasks ...*topov1.TaskReport) *topov1.Load {
	l, count := &topov1.Load{}, float64(len(tasks))
	var execute, complete Histogram
	for _, r := range tasks {
		recent := r.GetRecent()
		if len(recent.GetReceived()) == 0 { // a spout
			l.InRate += Rate(r, recent.GetEmitted())
		}
		for _, n := range recent.GetReceived() {
			l.InRate += Rate(r, n)
		}
		for _, n := range recent.GetFailures() {
			l.FailureRate += Rate(r, n)
		}
		l.OutRate += Rate(r, recent.GetEmitted()+recent.GetReplayed())
		l.AckRate += Rate(r, recent.GetAcked())
		l.DeadLetterRate += Rate(r, recent.GetDeadLettered())

		t := recent.GetTimes()
		l.Busy += Rate(r, t.GetBusy()) / count
		l.Idle += Rate(r, t.GetIdle()) / count
		l.Blocked += Rate(r, t.GetBlocked()) / count
		l.Full += Rate(r, t.GetFull()) / count
		execute.Merge(recent.GetExecuteLatency())
		complete.Merge(recent.GetCompleteLatency())

		l.QueueFill = max(l.QueueFill, r.GetQueueFill())
		l.PendingFill = max(l.PendingFill, r.GetPendingFill())
		l.OldestSeconds = max(l.OldestSeconds, r.GetOldestSeconds())
		l.Pending += r.GetPending()
		if lag, ok := r.GetGauges()[Lag]; ok && Finite(l.GetLag()+lag) {
			l.Lag = new(l.GetLag() + lag)
		}
	}
	l.ExecuteP50, l.ExecuteP99 = execute.Quantile(0.5), execute.Quantile(0.99)
	l.CompleteP50, l.CompleteP99 = complete.Quantile(0.5), complete.Quantile(0.99)
	return l
}

// Unacked returns how many values of a spout's task a restart would read again: the pending roots or, in a topology
// with state, all the values since the last checkpoint.
func Unacked(r *topov1.TaskReport) uint64 {
	if r.GetFinished() {
		return 0
	}
	return max(r.GetPending(), r.GetNotCheckpointed())
}

// Finite reports whether v is neither NaN nor infinite, and so can be summed and written as JSON.
func Finite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }
