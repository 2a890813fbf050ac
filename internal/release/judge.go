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
}

// Look returns the look that a status gives of the trial.
func (h History) Look(now time.Time, st *topov1.TopologyStatus) Look {
	a, wanted := st.GetAssignment(), h.Wanted().GetNumber()
	look := Look{Time: now, Phase: Staging, Old: h.currentWorkers(st), Problems: st.GetProblems()}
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
}

// Judge follows one trial. A revision is accepted once it has been healthy for the terms' watch without a break. It
// fails if a worker crashes in a loop, if a component fails too many inputs, if it is not staged within the timeout, or
// if it is unhealthy for that long in all.
//
// Only time that the judge has seen counts. So neither a spell without a leader nor the clock of another machine can
// decide a trial, and a new leader's judge starts from nothing but what is in the history.
type Judge struct {
	trial *topov1.Trial
	graph *topov1.Graph

	looked             time.Time
	last               condition
	staging, unhealthy time.Duration // in all
	spell              time.Duration // of the last condition, without a break
	starts             starts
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

// NewJudge returns a judge of the trial in h.
func NewJudge(h History) *Judge {
	j := &Judge{trial: &topov1.Trial{Baseline: map[string]*topov1.Baseline{}}, graph: h.Newest().GetGraph()}
	proto.Merge(j.trial, h.GetTrial())
	return j
}

// Trial returns the trial with what the judge has learnt, for the history: its phase, its baseline and its fault.
func (j *Judge) Trial() *topov1.Trial { return proto.CloneOf(j.trial) }

// Observe takes the next look, and returns the verdict.
func (j *Judge) Observe(look Look) Verdict {
	j.trial.Phase = look.Phase
	addProblems(j.trial.GetBaseline(), look.Old) // an outage may begin at any time up to the switch
	for _, w := range look.New {
		if w.GetRestarts() >= crashLoop {
			detail := fmt.Sprintf("%s died %d times: %s", who(w), w.GetRestarts(), cause(w.GetLastExit()))
			return Verdict{State: Failed, Detail: detail, Output: w.GetLastExit().GetOutput()}
		}
	}
	switch look.Phase {
	case Staging:
		return j.observeStaging(look)
	case Watching:
		return j.observeRunning(look)
	default: // the scheduler bounds a drain, and a slow one is the old revision's doing
		j.since(look.Time, unknown)
		return Verdict{State: OnTrial}
	}
}

// since notes the condition at this look, and returns how long it has held since the last.
func (j *Judge) since(now time.Time, c condition) (held time.Duration) {
	if c == j.last {
		held = min(now.Sub(j.looked), maxGap)
		j.spell += held
	} else {
		j.spell = 0
	}
	j.looked, j.last = now, c
	return held
}

func (j *Judge) observeStaging(look Look) Verdict {
	timeout := j.trial.GetTerms().GetTimeout().AsDuration()
	if j.staging += j.since(look.Time, notStaged); j.staging < timeout {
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
	terms, baseline := j.trial.GetTerms(), j.trial.GetBaseline()
	if excess := excessFailures(tallies(j.graph, look.New), baseline, terms.GetMaxFailures()); excess != "" {
		return Verdict{State: Failed, Detail: excess}
	}
	if !visible(look.New) {
		j.since(look.Time, unknown)
		return Verdict{State: OnTrial}
	}
	if now := startsOf(look.New); now != j.starts {
		j.starts, j.last = now, unknown
	}

	h := examine(j.graph, look.New, baseline)
	if h.fault != "" {
		if j.unhealthy += j.since(look.Time, unhealthy); j.spell >= settleTime {
			j.trial.Fault = cmp.Or(j.trial.GetFault(), clip(h.fault, maxDetail))
		}
		timeout := terms.GetTimeout().AsDuration()
		if j.unhealthy < timeout {
			return Verdict{State: OnTrial}
		}
		return Verdict{State: Failed, Detail: fmt.Sprintf("it was unhealthy for %v: %s", timeout, h.fault)}
	}
	j.trial.Fault = ""
	if j.since(look.Time, healthy); j.spell < terms.GetWatch().AsDuration() {
		return Verdict{State: OnTrial}
	}
	if h.excused != "" {
		return Verdict{State: Current, Detail: "accepted with a problem that was there before: " + h.excused}
	}
	return Verdict{State: Current}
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
