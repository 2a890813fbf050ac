// Package diagnosis judges a topology's health, and says in words what limits it, from one set of its workers' reports.
// It is the only place that does: the CLI, the web page and Prometheus show what it has found. It does no I/O and reads
// no clock, and its work is linear in the size of the status.
//
// Back-pressure spreads upstream, so most of the tasks of a stalled topology look unwell. Only causes are named: a task
// that is blocked waits for another, and a spout's pending limit counts only if no bolt below it explains it.
//
// A finding's text and advice are shown to readers, so whatever a topology's own code has written goes in its error.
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

// analysis is one diagnosis in the making.
type analysis struct {
	status *topov1.TopologyStatus
	now    time.Time
	graph
	findings []*topov1.Finding

	running   uint32 // workers that have built their tasks, and answer
	crashLoop bool   // some worker is in one
}

// Complete fills in the parts of a status that follow from the rest: its health and its workers', its diagnosis, its
// checkpoints and its figures. It replaces the record, and changes nothing else that the status points to.
func Complete(st *topov1.TopologyStatus, now time.Time) {
	e := &analysis{status: st, now: now, graph: graphOf(st)}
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
	if whole { // or else the figures are old, or show only that a worker is missing
		e.checkLimits()
	}
	slices.SortStableFunc(e.findings, func(a, b *topov1.Finding) int {
		return cmp.Or(cmp.Compare(b.GetState(), a.GetState()),
			cmp.Compare(slices.Index(ranks, a.GetCause()), slices.Index(ranks, b.GetCause())),
			cmp.Compare(e.byName[a.GetComponent()].place(), e.byName[b.GetComponent()].place()))
	})
	e.suspectUpgrade()
	return e.findings
}

// ranks orders the findings of one state. A cause comes before its usual effects.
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

// find adds a finding about a component, which may be nil.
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
