// Package diagnosis judges a topology's health from one set of its workers' reports, and describes what limits it. No
// other package does: the CLI, the web page and the Prometheus exporter only show its findings. It does no I/O and
// reads no clock, and its cost is linear in the size of the status.
//
// Back-pressure spreads upstream, so most tasks of a stalled topology look unhealthy. The findings name only root
// causes: a blocked task is waiting for another, and a spout at its pending limit is reported only if no downstream
// bolt explains that.
//
// A finding's text and advice are shown to users with the reader role, who may not see tuples. Any text that the
// topology's own code produced therefore goes in the finding's Error.
package diagnosis

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	healthy     = topov1.HealthState_HEALTH_STATE_HEALTHY
	inactive    = topov1.HealthState_HEALTH_STATE_INACTIVE
	progressing = topov1.HealthState_HEALTH_STATE_PROGRESSING
	degraded    = topov1.HealthState_HEALTH_STATE_DEGRADED
	unhealthy   = topov1.HealthState_HEALTH_STATE_UNHEALTHY
)

// analysis holds the intermediate results of one call of Complete.
type analysis struct {
	status *topov1.TopologyStatus
	now    time.Time
	graph
	findings []*topov1.Finding
	ofStore  map[*topov1.Finding]bool // the findings that blame the checkpoint store

	running   uint32 // how many workers have built their tasks and are answering
	crashLoop bool   // at least one worker is in a crash loop
}

// Complete fills in the derived parts of a status: the health of the topology and its workers, the diagnosis, the
// checkpoints and the load figures. It may replace st.Record with a copy, and does not modify the reports or any other
// message that the status shares.
func Complete(st *topov1.TopologyStatus, now time.Time) {
	e := &analysis{status: st, now: now, graph: graphOf(st), ofStore: map[*topov1.Finding]bool{}}
	e.traceEventTimes()
	st.Loads, st.Edges, st.Oldest = e.loads(), e.edges(), e.oldest()
	st.Diagnosis = e.diagnose()
	worst := st.GetDiagnosis()[0]
	st.Health = &topov1.Health{State: worst.GetState(), Cause: worst.GetCause(), Text: worst.GetText(), WorkersRunning: e.running}
}

func (e *analysis) diagnose() []*topov1.Finding {
	whole := e.checkWorkers()
	e.checkCluster()
	e.checkRelease()
	e.checkCheckpoints()
	e.checkLosses()
	for _, c := range slices.Backward(e.components) {
		e.checkProblems(c)
		e.checkCalls(c)
		if !e.checkStreak(c) {
			e.checkFailures(c)
			e.checkLateValues(c)
		}
	}
	if whole { // otherwise the figures are stale, or show only that a worker is missing
		e.checkLimits()
	}
	slices.SortStableFunc(e.findings, func(a, b *topov1.Finding) int {
		return cmp.Or(cmp.Compare(b.GetState(), a.GetState()),
			cmp.Compare(e.rank(a), e.rank(b)),
			cmp.Compare(e.byName[a.GetComponent()].place(), e.byName[b.GetComponent()].place()))
	})
	e.suspectUpgrade()
	return e.findings
}

// rank returns the place of f's cause in ranks. A faulty checkpoint store comes just before failing tuples, although
// a checkpoint that waits for a task comes after them.
func (e *analysis) rank(f *topov1.Finding) float64 {
	if e.ofStore[f] {
		return float64(slices.Index(ranks, topov1.Cause_CAUSE_FAILING)) - 0.5
	}
	return float64(slices.Index(ranks, f.GetCause()))
}

// ranks orders findings that have the same state. A cause comes before its usual effects.
var ranks = []topov1.Cause{
	topov1.Cause_CAUSE_STOPPING, topov1.Cause_CAUSE_UNPLACED, topov1.Cause_CAUSE_CRASH_LOOP, topov1.Cause_CAUSE_WORKER_DOWN,
	topov1.Cause_CAUSE_CLUSTER_PROBLEM, topov1.Cause_CAUSE_SINK_OUTAGE, topov1.Cause_CAUSE_SOURCE_OUTAGE,
	topov1.Cause_CAUSE_STUCK, topov1.Cause_CAUSE_RESTORE_LOOP, topov1.Cause_CAUSE_UPGRADE_UNDONE,
	topov1.Cause_CAUSE_SWITCH_FAILED, topov1.Cause_CAUSE_ON_TRIAL, topov1.Cause_CAUSE_SWITCHING, topov1.Cause_CAUSE_FAILING,
	topov1.Cause_CAUSE_PROBLEM, topov1.Cause_CAUSE_STALLED_CHECKPOINTS, topov1.Cause_CAUSE_LATE_VALUES,
	topov1.Cause_CAUSE_STALLED_EVENT_TIME, topov1.Cause_CAUSE_LOST_DATA, topov1.Cause_CAUSE_CATCHING_UP,
	topov1.Cause_CAUSE_SKEWED_KEY, topov1.Cause_CAUSE_SLOW_BOLT, topov1.Cause_CAUSE_PENDING_LIMIT, topov1.Cause_CAUSE_BLOCKED,
	topov1.Cause_CAUSE_FALLING_BEHIND, topov1.Cause_CAUSE_SLOW_SOURCE, topov1.Cause_CAUSE_INACTIVE, topov1.Cause_CAUSE_STARTING,
	topov1.Cause_CAUSE_IDLE_SOURCE, topov1.Cause_CAUSE_HEALTHY,
}

// find adds and returns a finding about component c, or about the whole topology if c is nil.
func (e *analysis) find(state topov1.HealthState, cause topov1.Cause, c *component, text, advice string) *topov1.Finding {
	f := &topov1.Finding{State: state, Cause: cause, Text: text, Advice: advice}
	if c != nil {
		f.Component = c.GetName()
	}
	e.findings = append(e.findings, f)
	return f
}

// ago returns the seconds since t.
func (e *analysis) ago(t *timestamppb.Timestamp) float64 { return e.now.Sub(t.AsTime()).Seconds() }
