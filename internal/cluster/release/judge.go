package release

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topo/topo/internal/base/printable"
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
	// crashLoop is how many deaths of one worker fail a revision. The first may be anyone's kill -9.
	crashLoop = 2
	// settleTime is how long a fault must last to be worth telling of. Every start is a moment's fault.
	settleTime = 3 * time.Second
	// maxGap is the most that the time between two looks counts for. Of a longer one nothing is known.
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
		return nil, errors.New("--watch cannot be negative")
	case t.GetTimeout().AsDuration() <= 0:
		return nil, errors.New("--timeout must be more than 0: the new workers need time to start")
	case max(t.GetWatch().AsDuration(), t.GetTimeout().AsDuration()) > maxSpan:
		return nil, errors.New("--watch and --timeout can be a year at most, which is 8760h")
	case share >= 0 && share <= 1:
		return t, nil
	default:
		return nil, errors.New("--max-failures is a share from 0 to 1: for 10 percent, write 0.1")
	}
}

// Look is a topology at one moment of a trial.
type Look struct {
	Time  time.Time
	Phase topov1.TrialPhase
	// Old are the workers of the current revision, and New those of the one on trial, be they staged or running.
	Old, New []*topov1.WorkerStatus
	// Problems are the cluster's own with the topology, such as why it cannot be placed.
	Problems []string
	// Findings are the health verdict's, on the old workers until the switch and then on the new.
	Findings []*topov1.Finding
	// Inactive says that the spouts have been told to take no input.
	Inactive bool
}

// Look returns the look that a status gives of the trial.
func (h History) Look(now time.Time, st *topov1.TopologyStatus) Look {
	a, wanted := st.GetAssignment(), h.Wanted().GetNumber()
	look := Look{Time: now, Phase: Staging, Old: h.currentWorkers(st), Problems: st.GetProblems(), Inactive: st.GetInactive()}
	if running := a.GetBlueprint().GetRevision(); running == wanted || running == h.Current().GetNumber() {
		look.Findings = st.GetDiagnosis()
	}
	switch {
	case a.GetBlueprint().GetRevision() == wanted:
		look.Phase, look.New = Watching, st.GetWorkers()
	case a.GetNext().GetBlueprint().GetRevision() == wanted:
		look.New = st.GetStaged()
	}
	if a.GetRetire() != nil { // for this upgrade, or for a rebalance in the midst of it
		look.Phase = Draining
	}
	return look
}

// currentWorkers returns the running workers if they are the current revision's. Those of one that has failed, and is
// still being undone, must not excuse the next for failing in the same way.
func (h History) currentWorkers(st *topov1.TopologyStatus) []*topov1.WorkerStatus {
	if st.GetAssignment().GetBlueprint().GetRevision() != h.Current().GetNumber() {
		return nil
	}
	return st.GetWorkers()
}

// Verdict is what becomes of the revision on trial.
type Verdict struct {
	// State is OnTrial for as long as there is no verdict.
	State          topov1.RevisionState
	Detail, Output string
	// Proof is that of a revision that is accepted.
	Proof topov1.Proof
}

// Judge follows one trial, or one probation.
//
// A revision is accepted once it has been healthy for the terms' watch without a break, and all the work that it had in
// hand at the end of the watch has moved since. It fails if a worker crashes in a loop, if a component fails too many
// inputs, if it is not staged within the timeout, if it is unhealthy or does worse than the old one for that long in all,
// or if some work stands still for that long.
//
// A revision that has passed without showing that it can process input is accepted as Unproven, and is then on
// probation. That is a trial whose clocks stand still until there is input, and which ends only with a proof or a failure.
//
// Only time that the judge has seen counts. So neither a spell without a leader nor the clock of another machine can
// decide a trial, and a new leader's judge starts from nothing but what is in the history.
type Judge struct {
	trial     *topov1.Trial
	graph     *topov1.Graph
	probation bool

	looked             time.Time
	last               condition
	staging, unhealthy time.Duration // in all
	spell              time.Duration // of the last condition, without a break
	watched            time.Duration // the spell of health at the look that completed the watch; zero before
	excuse             string        // why work may have stood still unnoticed in this spell
	starts             starts
	started            time.Time         // when that last changed
	forgiven           map[uint32]uint32 // on probation, by worker, the restarts that no longer count
	progress           progress
}

// condition is that of a revision at one look.
type condition int

const (
	unknown condition = iota
	notStaged
	healthy
	unhealthy
)

// starts changes whenever a worker starts anew.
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

// Trial returns the trial with what the judge has learnt, for the history: its phase, its baseline and what is wrong.
func (j *Judge) Trial() *topov1.Trial { return proto.CloneOf(j.trial) }

// Observe takes the next look, and returns the verdict.
func (j *Judge) Observe(look Look) Verdict {
	j.trial.Phase = look.Phase
	if !j.probation {
		baseline(j.trial.GetBaseline()).addProblems(look.Old) // an outage may begin at any time up to the switch
		if look.Old != nil {
			baseline(j.trial.GetBaseline()).addFindings(look.Findings)
		}
	}
	if j.probation && !visible(look.New) {
		return j.undecided(look, unknown)
	}
	j.noteStarts(look)
	for _, w := range look.New {
		if deaths := w.GetRestarts() - min(j.forgiven[w.GetIndex()], w.GetRestarts()); deaths >= crashLoop {
			detail := fmt.Sprintf("%s died %d times: %s", who(w), deaths, cause(w.GetLastExit()))
			return Verdict{State: Failed, Detail: detail, Output: w.GetLastExit().GetOutput()}
		}
	}
	switch {
	case look.Phase == Staging && !j.probation:
		return j.observeStaging(look)
	case look.Phase == Watching:
		return j.observeRunning(look)
	default: // the scheduler bounds a drain, and a slow one is the old revision's doing
		return j.undecided(look, unknown)
	}
}

// noteStarts begins the watch again if a worker has started anew. A probation may last for weeks, so it forgets the
// deaths that came before this judge, or that the workers have long survived.
func (j *Judge) noteStarts(look Look) {
	now := startsOf(look.New)
	if !visible(look.New) {
		return
	}
	forgive := now.epoch != j.starts.epoch || now == j.starts && look.Time.Sub(j.started) >= forgetDeathsAfter
	if j.probation && forgive {
		j.forgiven = map[uint32]uint32{}
		for _, w := range look.New {
			j.forgiven[w.GetIndex()] = w.GetRestarts()
		}
	}
	if now != j.starts {
		j.starts, j.started, j.progress = now, look.Time, progress{}
		if j.last != notStaged {
			j.last = unknown
		}
	}
}

// undecided notes the condition at a look that gives no verdict.
func (j *Judge) undecided(look Look, c condition) Verdict {
	j.since(look.Time, c)
	return Verdict{State: OnTrial}
}

// since notes the condition at this look, and returns how long it has held since the last.
func (j *Judge) since(now time.Time, c condition) (held time.Duration) {
	if c == j.last {
		held = min(now.Sub(j.looked), maxGap)
		j.spell += held
	} else {
		j.watchAgain()
	}
	j.looked, j.last = now, c
	return held
}

func (j *Judge) watchAgain() { j.spell, j.watched, j.excuse = 0, 0, "" }

func (j *Judge) observeStaging(look Look) Verdict {
	timeout := j.trial.GetTerms().GetTimeout().AsDuration()
	baseline(j.trial.GetBaseline()).forgetDrySources(look.Old)
	j.staging += j.since(look.Time, notStaged)
	if j.staging < timeout {
		return Verdict{State: OnTrial}
	}
	reasons := slices.Clone(look.Problems)
	var output string
	for _, w := range look.New {
		if w.GetState() != topov1.WorkerState_WORKER_STATE_ALIVE {
			reasons = append(reasons, notRunning(w))
		} else if exit := w.GetLastExit(); exit.GetStartTimeout() {
			reasons = append(reasons, who(w)+": "+exit.GetError())
			output = exit.GetOutput()
		}
	}
	detail := fmt.Sprintf("it was not staged within %v: %s", timeout, strings.Join(reasons, "; "))
	return Verdict{State: Failed, Detail: strings.TrimSuffix(detail, ": "), Output: output}
}

func (j *Judge) observeRunning(look Look) Verdict {
	before, sums := baseline(j.trial.GetBaseline()), tallies(j.graph, look.New, wholeLife)
	if name := failing(sums, j.trial); name != "" {
		return Verdict{State: Failed, Detail: sums[name].excess(name, before[name].GetFailures())}
	}
	if !visible(look.New) {
		return j.undecided(look, unknown)
	}
	h, waits := examine(look.New, sums, before), waitsOf(j.graph, look, before)
	if j.probation && len(waits) == 0 && unproven(sums) != "" { // an outage of an idle topology says nothing of its code
		j.progress = progress{}
		return j.undecided(look, unknown)
	}
	if h.excuse() == "" {
		h.fault = cmp.Or(h.fault, before.regression(j.graph, look))
	}
	if h.fault != "" {
		return j.observeFault(look, h.fault)
	}

	j.trial.Fault = ""
	j.progress.advance(slices.DeleteFunc(waits, h.excuses(j.graph)), j.since(look.Time, healthy))
	j.excuse = cmp.Or(j.excuse, h.excuse())
	if stall := j.progress.stall(j.trial.GetTerms().GetTimeout().AsDuration()); stall != "" {
		return Verdict{State: Failed, Detail: stall}
	}
	passed, doubt := j.passes(look)
	if !passed {
		return Verdict{State: OnTrial}
	}
	switch {
	case h.excused != "":
		doubt = "it has a problem that was there before: " + h.excused
	case h.lost != "" && j.graph.GetCheckpointed():
		doubt = h.lost + " is lost, so nothing is committed"
	case doubt != "":
	case unproven(sums) == noInput && look.Inactive:
		doubt = "it was inactive during its trial, and processed no input"
	default:
		doubt = unproven(sums)
	}
	return j.accept(cmp.Or(doubt, j.excuse))
}

func (j *Judge) observeFault(look Look, fault string) Verdict {
	j.unhealthy += j.since(look.Time, unhealthy)
	if j.spell >= settleTime {
		j.trial.Fault, j.trial.Waiting = cmp.Or(j.trial.GetFault(), printable.Clip(fault, maxDetail)), ""
	}
	timeout := j.trial.GetTerms().GetTimeout().AsDuration()
	if j.unhealthy < timeout {
		return Verdict{State: OnTrial}
	}
	return Verdict{State: Failed, Detail: fmt.Sprintf("it was unhealthy for %v: %s", timeout, fault)}
}

// passes reports whether a healthy revision has passed its watch, and notes in the trial what it waits for. It passes
// with a doubt if some work is not due to move until after the timeout.
func (j *Judge) passes(look Look) (passed bool, doubt string) {
	watch, timeout := j.trial.GetTerms().GetWatch().AsDuration(), j.trial.GetTerms().GetTimeout().AsDuration()
	if watch == 0 {
		return true, ""
	}
	if j.watched == 0 && j.spell >= watch {
		j.watched = j.spell
	}
	overtime := j.spell - j.watched
	suspect, unmoved := j.progress.suspect(), j.progress.unmoved(overtime, timeout)
	failingNow := failing(tallies(j.graph, look.New, lastSeconds), j.trial)
	stillTime := stillEventTime(look.New)
	j.trial.Waiting = ""
	switch {
	case suspect != nil:
		j.trial.Waiting = suspect.String()
	case j.watched == 0:
	case failingNow != "": // either that passes, or its whole share rises until it fails the revision
		j.trial.Waiting = failingNow + " has begun to fail its inputs"
	case stillTime != "" && overtime < timeout && !baseline(j.trial.GetBaseline()).stalledEventTime():
		j.trial.Waiting = stillTime
	case unmoved == nil:
		return true, stillTime
	case unmoved.grace > timeout:
		return true, fmt.Sprintf("%v, which may take %v", unmoved.waitID, unmoved.grace)
	case overtime >= pause:
		j.trial.Waiting = unmoved.String()
	}
	return false, ""
}

// accept returns the verdict on a revision that has passed. With a doubt it is unproven, so a probation goes on, and
// after an outage it begins its watch again.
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

// visible reports whether there is anything to judge by. A supervisor that is silent may hide a crash, and will soon
// answer or be lost. One that is lost may never return, so the others' workers have to do.
func visible(workers []*topov1.WorkerStatus) (seen bool) {
	for _, w := range workers {
		if w.GetState() == topov1.WorkerState_WORKER_STATE_UNSPECIFIED {
			return false
		}
		seen = seen || w.GetState() != topov1.WorkerState_WORKER_STATE_LOST
	}
	return seen
}

func startsOf(workers []*topov1.WorkerStatus) (s starts) {
	for _, w := range workers {
		s.epoch, s.restarts = w.GetEpoch(), s.restarts+w.GetRestarts()
	}
	return s
}
