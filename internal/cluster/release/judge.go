package release

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/rpc/advice"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// The terms of a trial, unless it is given others.
const (
	DefaultWatch       = 30 * time.Second
	DefaultTimeout     = time.Minute
	DefaultMaxFailures = 0.1
)

// The phases of a trial.
const (
	Staging  = topov1.TrialPhase_TRIAL_PHASE_STAGING
	Draining = topov1.TrialPhase_TRIAL_PHASE_DRAINING
	Watching = topov1.TrialPhase_TRIAL_PHASE_WATCHING
)

const (
	// crashLoop is how many deaths of one worker fail a revision. A single death may have been an operator's kill -9.
	crashLoop = 2
	// settleTime is how long a fault must last to be reported. Every worker is briefly at fault while it starts.
	settleTime = 3 * time.Second
	// maxGap caps the time that is counted between two observations, because nothing is known about a longer gap.
	maxGap = 10 * time.Second
	// forgetDeathsAfter is how long a worker on probation must live for its earlier deaths not to count.
	forgetDeathsAfter = 2 * time.Minute
)

// CompleteTerms checks terms, which may be nil, and returns them with the defaults filled in.
func CompleteTerms(terms *topov1.TrialTerms) (*topov1.TrialTerms, error) {
	t := &topov1.TrialTerms{MaxFailures: new(DefaultMaxFailures)}
	proto.Merge(t, terms)
	t.Watch = cmp.Or(t.GetWatch(), durationpb.New(DefaultWatch))
	t.Timeout = cmp.Or(t.GetTimeout(), durationpb.New(DefaultTimeout))
	switch share := t.GetMaxFailures(); {
	case t.GetWatch().AsDuration() < 0:
		return nil, advice.Errorf("%s cannot be negative", advice.Watch)
	case t.GetTimeout().AsDuration() <= 0:
		return nil, advice.Errorf("%s must be more than 0: the new workers need time to start", advice.TrialTimeout)
	case max(t.GetWatch().AsDuration(), t.GetTimeout().AsDuration()) > maxSpan:
		return nil, advice.Errorf("%s and %s can be a year at most, which is 8760h", advice.Watch, advice.TrialTimeout)
	case share >= 0 && share <= 1:
		return t, nil
	default:
		return nil, advice.Errorf("%s is a share from 0 to 1: for 10 percent, write 0.1",
			advice.Remedy{CLI: "--max-failures", Go: "TrialTerms.MaxFailures"})
	}
}

// Observation is the state of a topology at one moment of a trial.
type Observation struct {
	Time  time.Time
	Phase topov1.TrialPhase
	// Old holds the workers of the current revision. New holds the workers of the revision on trial, staged or running.
	Old, New []*topov1.WorkerStatus
	// Problems are the cluster's problems with the topology, such as why it cannot be placed.
	Problems []string
	// Findings is the diagnosis of the old workers until the switch, and of the new workers after it.
	Findings []*topov1.Finding
	// Inactive says that the spouts have been told to take no input.
	Inactive bool
}

// Observation extracts what the judge needs from a topology's status.
func (h History) Observation(now time.Time, st *topov1.TopologyStatus) Observation {
	a, wanted := st.GetAssignment(), h.Wanted().GetNumber()
	obs := Observation{Time: now, Phase: Staging, Old: h.currentWorkers(st), Problems: st.GetProblems(), Inactive: st.GetInactive()}
	if running := a.GetBlueprint().GetRevision(); running == wanted || running == h.Current().GetNumber() {
		obs.Findings = st.GetDiagnosis()
	}
	switch {
	case a.GetBlueprint().GetRevision() == wanted:
		obs.Phase, obs.New = Watching, st.GetWorkers()
	case a.GetNext().GetBlueprint().GetRevision() == wanted:
		obs.New = st.GetStaged()
	}
	if a.GetRetire() != nil { // the drain may be for this upgrade, or for a rebalance during it
		obs.Phase = Draining
	}
	return obs
}

// currentWorkers returns the running workers if they belong to the current revision, and otherwise nil. The workers of
// a failed revision that is still being undone must not excuse the next revision for failing in the same way.
func (h History) currentWorkers(st *topov1.TopologyStatus) []*topov1.WorkerStatus {
	if st.GetAssignment().GetBlueprint().GetRevision() != h.Current().GetNumber() {
		return nil
	}
	return st.GetWorkers()
}

// Verdict is the judge's decision on the revision on trial.
type Verdict struct {
	// State is OnTrial for as long as there is no verdict.
	State          topov1.RevisionState
	Detail, Output string
	// Proof is set if the revision is accepted.
	Proof topov1.Proof
}

// Judge follows one trial, or one probation.
//
// A revision is accepted once it has been healthy for the terms' watch without a break, and all the work that was
// pending at the end of the watch has made progress since. It fails if a worker crashes in a loop, if a component fails
// too many inputs, or if it is not staged within the timeout. It also fails if it is unhealthy or worse than the old
// revision for a total of the timeout, or if some work is stalled for that long.
//
// A revision that passes without showing that it can process input is accepted as Unproven, and goes on probation. A
// probation is a trial whose clocks are stopped until there is input, and it ends only with a proof or a failure.
//
// Only time that the judge has observed counts, so neither a period without a leader nor another machine's clock can
// decide a trial. A new leader's judge starts from the stored history alone.
type Judge struct {
	trial     *topov1.Trial
	graph     *topov1.Graph
	probation bool

	observedAt         time.Time
	last               condition
	staging, unhealthy time.Duration // the total time in each condition
	streak             time.Duration // how long the last condition has held without a break
	watched            time.Duration // the streak when the watch was completed; zero before
	excuse             string        // why a stall may have been ignored during this streak
	starts             starts
	started            time.Time         // when starts last changed
	forgiven           map[uint32]uint32 // by worker, the restarts that a probation no longer counts
	progress           progress
}

// condition is the state of a revision in one observation.
type condition int

const (
	unknown condition = iota
	notStaged
	healthy
	unhealthy
)

// starts identifies the workers' processes. It changes whenever a worker is started again.
type starts struct {
	epoch    uint64
	restarts uint32
}

// NewJudge returns a judge of the trial in h or, if it has none, of its probation.
func NewJudge(h History) *Judge {
	j := &Judge{
		trial: &topov1.Trial{Baseline: baseline{}}, graph: h.Wanted().GetGraph(), probation: h.GetTrial() == nil,
	}
	proto.Merge(j.trial, cmp.Or(h.GetTrial(), h.GetProbation()))
	return j
}

// Trial returns a copy of the trial to store in the history, with its latest phase, baseline and fault.
func (j *Judge) Trial() *topov1.Trial { return proto.CloneOf(j.trial) }

// Observe takes the next observation and returns the verdict.
func (j *Judge) Observe(obs Observation) Verdict {
	j.trial.Phase = obs.Phase
	if !j.probation {
		baseline(j.trial.GetBaseline()).addProblems(obs.Old) // an outage may begin at any time up to the switch
		if obs.Old != nil {
			baseline(j.trial.GetBaseline()).addFindings(obs.Findings)
		}
	}
	if j.probation && !visible(obs.New) {
		return j.undecided(obs, unknown)
	}
	j.noteStarts(obs)
	for _, w := range obs.New {
		if deaths := w.GetRestarts() - min(j.forgiven[w.GetIndex()], w.GetRestarts()); deaths >= crashLoop {
			detail := fmt.Sprintf("%s died %d times: %s", workerName(w), deaths, exitCause(w.GetLastExit()))
			return Verdict{State: Failed, Detail: detail, Output: w.GetLastExit().GetOutput()}
		}
	}
	switch {
	case obs.Phase == Staging && !j.probation:
		return j.observeStaging(obs)
	case obs.Phase == Watching:
		return j.observeRunning(obs)
	default: // the scheduler bounds a drain, and a slow drain is the old revision's fault
		return j.undecided(obs, unknown)
	}
}

// noteStarts restarts the watch if a worker has restarted. A probation may last for weeks, so it forgets the deaths
// from before this judge began, and the deaths that the workers have long survived.
func (j *Judge) noteStarts(obs Observation) {
	if !visible(obs.New) {
		return
	}
	var now starts
	for _, w := range obs.New {
		now.epoch, now.restarts = w.GetEpoch(), now.restarts+w.GetRestarts()
	}
	forgive := now.epoch != j.starts.epoch || now == j.starts && obs.Time.Sub(j.started) >= forgetDeathsAfter
	if j.probation && forgive {
		j.forgiven = map[uint32]uint32{}
		for _, w := range obs.New {
			j.forgiven[w.GetIndex()] = w.GetRestarts()
		}
	}
	if now != j.starts {
		j.starts, j.started, j.progress = now, obs.Time, progress{}
		if j.last != notStaged {
			j.last = unknown
		}
	}
}

// undecided records the condition of an observation that leads to no verdict.
func (j *Judge) undecided(obs Observation, c condition) Verdict {
	j.since(obs.Time, c)
	return Verdict{State: OnTrial}
}

// since records the condition at time now. It returns the time since the last observation if the condition is
// unchanged, and otherwise zero.
func (j *Judge) since(now time.Time, c condition) (held time.Duration) {
	if c == j.last {
		held = min(now.Sub(j.observedAt), maxGap)
		j.streak += held
	} else {
		j.watchAgain()
	}
	j.observedAt, j.last = now, c
	return held
}

func (j *Judge) watchAgain() { j.streak, j.watched, j.excuse = 0, 0, "" }

func (j *Judge) observeStaging(obs Observation) Verdict {
	timeout := j.trial.GetTerms().GetTimeout().AsDuration()
	baseline(j.trial.GetBaseline()).forgetIdleSources(obs.Old)
	j.staging += j.since(obs.Time, notStaged)
	if j.staging < timeout {
		return Verdict{State: OnTrial}
	}
	reasons := slices.Clone(obs.Problems)
	var output string
	for _, w := range obs.New {
		if w.GetState() != topov1.WorkerState_WORKER_STATE_ALIVE {
			reasons = append(reasons, notRunning(w))
		} else if exit := w.GetLastExit(); exit.GetStartTimeout() {
			reasons = append(reasons, workerName(w)+": "+exit.GetError())
			output = exit.GetOutput()
		}
	}
	detail := fmt.Sprintf("it was not staged within %v: %s", timeout, strings.Join(reasons, "; "))
	return Verdict{State: Failed, Detail: strings.TrimSuffix(detail, ": "), Output: output}
}

func (j *Judge) observeRunning(obs Observation) Verdict {
	before, sums := baseline(j.trial.GetBaseline()), countOutcomes(j.graph, obs.New, wholeLife)
	if name := failing(sums, j.trial); name != "" {
		return Verdict{State: Failed, Detail: sums[name].excess(name, before[name].GetFailures())}
	}
	if !visible(obs.New) {
		return j.undecided(obs, unknown)
	}
	h, work := examine(obs.New, sums, before), pendingWorkOf(j.graph, obs, before)
	if j.probation && len(work) == 0 && unproven(sums) != "" { // an outage of an idle topology says nothing of its code
		j.progress = progress{}
		return j.undecided(obs, unknown)
	}
	if h.excuse() == "" {
		h.fault = cmp.Or(h.fault, before.regression(j.graph, obs))
	}
	if h.fault != "" {
		return j.observeFault(obs, h.fault)
	}

	j.trial.Fault = ""
	j.progress.advance(slices.DeleteFunc(work, h.excuses(j.graph)), j.since(obs.Time, healthy))
	j.excuse = cmp.Or(j.excuse, h.excuse())
	if stall := j.progress.stall(j.trial.GetTerms().GetTimeout().AsDuration()); stall != "" {
		return Verdict{State: Failed, Detail: stall}
	}
	passed, doubt := j.passes(obs)
	if !passed {
		return Verdict{State: OnTrial}
	}
	switch {
	case h.excused != "":
		doubt = "it has a problem that was there before: " + h.excused
	case h.lost != "" && j.graph.GetCheckpointed():
		doubt = h.lost + " is lost, so nothing is committed"
	case doubt != "":
	case unproven(sums) == noInput && obs.Inactive:
		doubt = "it was inactive during its trial, and processed no input"
	default:
		doubt = unproven(sums)
	}
	return j.accept(cmp.Or(doubt, j.excuse))
}

func (j *Judge) observeFault(obs Observation, fault string) Verdict {
	j.unhealthy += j.since(obs.Time, unhealthy)
	if j.streak >= settleTime {
		j.trial.Fault, j.trial.Waiting = cmp.Or(j.trial.GetFault(), printable.Clip(fault, maxDetail)), ""
	}
	timeout := j.trial.GetTerms().GetTimeout().AsDuration()
	if j.unhealthy < timeout {
		return Verdict{State: OnTrial}
	}
	return Verdict{State: Failed, Detail: fmt.Sprintf("it was unhealthy for %v: %s", timeout, fault)}
}

// passes reports whether a healthy revision has passed its watch, and records in the trial what it is still waiting
// for. The revision passes with a doubt if some work is not due to make progress until after the timeout.
func (j *Judge) passes(obs Observation) (passed bool, doubt string) {
	watch, timeout := j.trial.GetTerms().GetWatch().AsDuration(), j.trial.GetTerms().GetTimeout().AsDuration()
	if watch == 0 {
		return true, ""
	}
	if j.watched == 0 && j.streak >= watch {
		j.watched = j.streak
	}
	overtime := j.streak - j.watched
	suspect, unmoved := j.progress.suspect(), j.progress.unmoved(overtime, timeout)
	failingNow := failing(countOutcomes(j.graph, obs.New, lastSeconds), j.trial)
	stillTime := stillEventTime(obs.New)
	j.trial.Waiting = ""
	switch {
	case suspect != nil:
		j.trial.Waiting = suspect.String()
	case j.watched == 0:
	// Either the failures stop, or their overall share rises until it fails the revision.
	case failingNow != "":
		j.trial.Waiting = failingNow + " has begun to fail its inputs"
	case stillTime != "" && overtime < timeout && !baseline(j.trial.GetBaseline()).stalledEventTime():
		j.trial.Waiting = stillTime
	case unmoved == nil:
		return true, stillTime
	case unmoved.grace > timeout:
		return true, fmt.Sprintf("%v, which may take %v", unmoved.workID, unmoved.grace)
	case overtime >= normalPause:
		j.trial.Waiting = unmoved.String()
	}
	return false, ""
}

// accept returns the verdict on a revision that has passed its watch. A doubt makes the revision unproven. In that case
// a probation continues, and restarts its watch if there was an outage.
func (j *Judge) accept(doubt string) Verdict {
	switch {
	case doubt == "":
		return Verdict{State: Current, Proof: Proven}
	case !j.probation:
		return Verdict{State: Current, Proof: Unproven, Detail: doubt}
	}
	j.unhealthy = 0
	if j.excuse != "" {
		j.watchAgain()
	}
	return Verdict{State: OnTrial}
}

// visible reports whether the workers' states are known well enough to judge. A silent supervisor may hide a crash, and
// will soon either answer or be lost, so the judge waits for it. A lost supervisor may never return, so the judge uses
// the remaining workers.
func visible(workers []*topov1.WorkerStatus) (seen bool) {
	for _, w := range workers {
		if w.GetState() == topov1.WorkerState_WORKER_STATE_UNSPECIFIED {
			return false
		}
		seen = seen || w.GetState() != topov1.WorkerState_WORKER_STATE_LOST
	}
	return seen
}
