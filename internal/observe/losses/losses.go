// Package losses keeps a durable count of the data that a topology has lost, which outlives the process that noticed
// the loss.
//
// A worker reports as soon as a counter of lost data grows. Its supervisor adds the count to the worker's record on
// disk, with [Tally], and publishes the result. The leading nimbus copies that to the topology, with [Record], where it
// stays until an operator acknowledges it. Counts only grow, so each step is idempotent. No exported function modifies
// its arguments. For a standalone topology, a [File] replaces all three steps.
package losses

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/observe/metrics"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Tally adds the counts in a report of a worker's current process to that worker's known losses. It returns the result,
// and whether anything grew. now may be nil.
func Tally(known []*topov1.Loss, epoch uint64, report *topov1.WorkerReport, now *timestamppb.Timestamp) ([]*topov1.Loss, bool) {
	counts := map[key]uint64{}
	var order []key
	for _, t := range report.GetTasks() {
		for _, counter := range metrics.LossCounters {
			k, n := key{component: t.GetComponent(), counter: counter}, t.GetCounters()[counter]
			if n == 0 {
				continue
			}
			if counts[k] == 0 {
				order = append(order, k)
			}
			counts[k] += n
		}
	}
	all, grown := slices.Clone(known), false
	for _, k := range order {
		i := entry(&all, &topov1.Loss{Component: k.component, Counter: k.counter, Epoch: epoch, FirstProcess: report.GetStarted()})
		var tallied uint64
		if proto.Equal(all[i].GetLastProcess(), report.GetStarted()) {
			tallied = all[i].GetLastCount()
		}
		if counts[k] <= tallied {
			continue
		}
		l := proto.CloneOf(all[i])
		l.Count += counts[k] - tallied
		l.LastProcess, l.LastCount, l.Time = report.GetStarted(), counts[k], now
		all[i], grown = l, true
	}
	return all, grown
}

// entry returns the index of the loss that has the component and the counter of blank. It appends blank if there is none.
func entry(all *[]*topov1.Loss, blank *topov1.Loss) int {
	for i, l := range *all {
		if l.GetComponent() == blank.GetComponent() && l.GetCounter() == blank.GetCounter() {
			return i
		}
	}
	*all = append(*all, blank)
	return len(*all) - 1
}

// key identifies a loss.
type key struct {
	component, counter string
	epoch              uint64
	firstProcess       int64
}

func keyOf(l *topov1.Loss) key {
	return key{l.GetComponent(), l.GetCounter(), l.GetEpoch(), l.GetFirstProcess().AsTime().UnixNano()}
}

// Record returns a copy of t whose record includes the updates, or nil if they add nothing.
func Record(t *privatepb.Topology, updates []*topov1.Loss) *privatepb.Topology {
	all, grown := Merge(t.GetRecord().GetLosses(), updates)
	if !grown {
		return nil
	}
	t = proto.CloneOf(t)
	t.Record = cmp.Or(t.GetRecord(), &topov1.HealthRecord{})
	t.Record.Losses = all
	return t
}

// Merge returns a topology's losses with the updates applied, and whether anything grew. For two entries of the same
// loss it keeps the higher count, and the higher acknowledged count.
func Merge(known, updates []*topov1.Loss) ([]*topov1.Loss, bool) {
	if len(updates) == 0 {
		return known, false
	}
	all, places, grown := slices.Clone(known), map[key]int{}, false
	for i, l := range known {
		places[keyOf(l)] = i
	}
	for _, l := range updates {
		i, found := places[keyOf(l)]
		if !found {
			places[keyOf(l)] = len(all)
			all, grown = append(all, l), true
			continue
		}
		old := all[i]
		if l.GetCount() <= old.GetCount() && l.GetAcknowledged() <= old.GetAcknowledged() {
			continue
		}
		merged := proto.CloneOf(old)
		if l.GetCount() > old.GetCount() {
			merged = proto.CloneOf(l)
		}
		merged.Acknowledged = max(old.GetAcknowledged(), l.GetAcknowledged())
		all[i], grown = merged, true
	}
	return all, grown
}

// Acknowledge marks the losses that an operator has seen as acknowledged, up to the counts that the operator saw. It
// drops fully acknowledged losses from before the given epoch, because no worker will report those again.
func Acknowledge(known, seen []*topov1.Loss, epoch uint64) []*topov1.Loss {
	var updates []*topov1.Loss
	for _, l := range seen {
		l = proto.CloneOf(l)
		l.Acknowledged = l.GetCount()
		updates = append(updates, l)
	}
	all, _ := Merge(known, updates)
	return slices.DeleteFunc(slices.Clone(all), func(l *topov1.Loss) bool { return l.GetEpoch() < epoch && Open(l) == 0 })
}

// Seen returns the current losses that an operator claims to have seen, with the counts that the operator saw. A claim
// is capped at the current count, so that no loss can be acknowledged before it happens.
func Seen(present, claimed []*topov1.Loss) (seen []*topov1.Loss) {
	byKey := map[key]*topov1.Loss{}
	for _, l := range present {
		byKey[keyOf(l)] = l
	}
	for _, then := range claimed {
		switch now := byKey[keyOf(then)]; {
		case now == nil:
		case then.GetCount() < now.GetCount():
			seen = append(seen, then)
		default:
			seen = append(seen, now)
		}
	}
	return seen
}

// Open returns how much of a loss has not been acknowledged.
func Open(l *topov1.Loss) uint64 { return l.GetCount() - min(l.GetAcknowledged(), l.GetCount()) }

// A Sum is the unacknowledged loss of one component, by one counter.
type Sum struct {
	Component, Counter string
	Count              uint64
	// Last is when the loss last grew, or nil if that is not known.
	Last *timestamppb.Timestamp
}

// Sums adds up the losses that have not been acknowledged.
func Sums(all []*topov1.Loss) (sums []Sum) {
	places := map[key]int{}
	for _, l := range all {
		if Open(l) == 0 {
			continue
		}
		k := key{component: l.GetComponent(), counter: l.GetCounter()}
		if _, found := places[k]; !found {
			places[k] = len(sums)
			sums = append(sums, Sum{Component: k.component, Counter: k.counter})
		}
		s := &sums[places[k]]
		s.Count += Open(l)
		if l.GetTime().AsTime().After(s.Last.AsTime()) {
			s.Last = l.GetTime()
		}
	}
	return sums
}

// AtRisk returns the sorted names of the spouts whose unacked values would be lost if the reporting process ended.
func AtRisk(report *topov1.WorkerReport) (spouts []string) {
	if report.GetPhase() == topov1.WorkerPhase_WORKER_PHASE_STARTING && !slices.ContainsFunc(report.GetTasks(), hasEmitted) {
		return nil
	}
	for _, t := range report.GetTasks() {
		if t.GetCannotReplay() && !t.GetFinished() {
			spouts = append(spouts, t.GetComponent())
		}
	}
	slices.Sort(spouts)
	return slices.Compact(spouts)
}

func hasEmitted(t *topov1.TaskReport) bool { return t.GetEmitted() > 0 }

// IsFinal reports whether a process made the report as it exited, in which case its counts are exact.
func IsFinal(report *topov1.WorkerReport) bool {
	return report.GetPhase() == topov1.WorkerPhase_WORKER_PHASE_STOPPED || report.GetPhase() == topov1.WorkerPhase_WORKER_PHASE_FAILED
}

// AtExit returns a worker's losses plus those caused by the exit of its process. It takes the spouts that were [AtRisk]
// in the process, and the last report, which may be nil. AtExit is not idempotent: call it once for each process.
func AtExit(known []*topov1.Loss, epoch uint64, spouts []string, last *topov1.WorkerReport, now *timestamppb.Timestamp) []*topov1.Loss {
	all := slices.Clone(known)
	for _, spout := range spouts {
		counter, count := metrics.UnackedLost, uint64(0)
		for _, t := range last.GetTasks() {
			if t.GetComponent() == spout {
				count += metrics.Unacked(t)
			}
		}
		if count == 0 {
			if IsFinal(last) {
				continue
			}
			counter, count = metrics.UnackedUnknown, 1
		}
		i := entry(&all, &topov1.Loss{Component: spout, Counter: counter, Epoch: epoch, FirstProcess: now})
		l := proto.CloneOf(all[i])
		l.Count, l.Time = l.GetCount()+count, now
		all[i] = l
	}
	return all
}
