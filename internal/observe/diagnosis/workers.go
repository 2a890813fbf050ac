package diagnosis

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// These are in seconds.
const (
	// startWithin is how long a worker may take to start, or to be started again.
	startWithin = 120
	// answerWithin is how long after its start a worker may be too busy to answer.
	answerWithin = 15
	// relinkWithin is how long two running workers may take to reconnect.
	relinkWithin = 10
)

// The states of a worker, as `topo status` shows them.
const (
	preparing    = "preparing"
	starting     = "starting"
	standingBy   = "standing by"
	running      = "running"
	draining     = "draining"
	restarting   = "restarting"
	stopped      = "stopped"
	lost         = "lost"
	notAnswering = "not answering"
	unknown      = "unknown"
)

var (
	stateWords = map[topov1.WorkerState]string{
		topov1.WorkerState_WORKER_STATE_PREPARING:  preparing,
		topov1.WorkerState_WORKER_STATE_RESTARTING: restarting,
		topov1.WorkerState_WORKER_STATE_STOPPED:    stopped,
		topov1.WorkerState_WORKER_STATE_LOST:       lost,
	}
	phaseWords = map[topov1.WorkerPhase]string{
		topov1.WorkerPhase_WORKER_PHASE_UNSPECIFIED: starting,
		topov1.WorkerPhase_WORKER_PHASE_STARTING:    starting,
		topov1.WorkerPhase_WORKER_PHASE_STANDING_BY: standingBy,
		topov1.WorkerPhase_WORKER_PHASE_RUNNING:     running,
		topov1.WorkerPhase_WORKER_PHASE_DRAINING:    draining,
		topov1.WorkerPhase_WORKER_PHASE_STOPPED:     stopped,
		topov1.WorkerPhase_WORKER_PHASE_FAILED:      restarting,
	}
)

// WorkerState describes in a word or two what a worker is doing.
func WorkerState(w *topov1.WorkerStatus) string {
	if w.GetState() != topov1.WorkerState_WORKER_STATE_ALIVE {
		return cmp.Or(stateWords[w.GetState()], unknown)
	}
	state := cmp.Or(phaseWords[w.GetReport().GetPhase()], unknown)
	if state == running && !w.GetFresh() {
		return notAnswering
	}
	return state
}

// checkWorkers sets each worker's health. It reports whether all the workers are running and none has been told to
// stop.
func (e *analysis) checkWorkers() (whole bool) {
	workers := e.status.GetWorkers()
	for _, w := range slices.Concat(workers, e.status.GetStaged()) {
		w.Health = &topov1.Health{State: progressing, Cause: topov1.Cause_CAUSE_STARTING, Text: WorkerState(w)}
	}
	var waitedFor []string
	for _, w := range workers {
		if e.checkWorker(w) {
			waitedFor = append(waitedFor, fmt.Sprintf("worker %d", w.GetIndex()))
		}
	}
	if len(waitedFor) > 0 {
		e.find(progressing, topov1.Cause_CAUSE_STARTING, nil, "it is starting, and waits for "+listFew(waitedFor), "")
	}
	e.checkDeaths()
	for _, w := range workers {
		e.checkWorkerProblems(w)
	}
	return len(workers) > 0 && int(e.running) == len(workers) && !e.ending()
}

// unseen returns how many workers may well be running, but have a supervisor that does not answer.
func (e *analysis) unseen() (n int) {
	for _, w := range e.status.GetWorkers() {
		if w.GetState() == topov1.WorkerState_WORKER_STATE_UNSPECIFIED {
			n++
		}
	}
	return n
}

// ending reports whether the workers have been told to stop.
func (e *analysis) ending() bool {
	return e.status.GetKilling() || e.status.GetAssignment().GetRetire() != nil
}

// checkWorker adds a finding if a worker is down. It reports whether the worker is merely starting.
func (e *analysis) checkWorker(w *topov1.WorkerStatus) (isStarting bool) {
	down := func(state topov1.HealthState, words, advice string) *topov1.Finding {
		w.Health.State, w.Health.Cause = state, topov1.Cause_CAUSE_WORKER_DOWN
		f := e.find(state, topov1.Cause_CAUSE_WORKER_DOWN, nil, fmt.Sprintf("worker %d, on %s, %s", w.GetIndex(), w.GetHost(), words), advice)
		f.Workers = []uint32{w.GetIndex()}
		return f
	}
	const checkSupervisor = "Check that the host is up and that its supervisor runs: `topo nodes` shows what nimbus sees."
	state, exit := w.GetHealth().GetText(), w.GetLastExit()
	if state == starting && !w.GetFresh() && w.GetReport().GetStarted() != nil && e.ago(w.GetReport().GetStarted()) > answerWithin {
		state, w.Health.Text = notAnswering, notAnswering
	}
	if lastStartHung(w, state) {
		f := down(unhealthy, "has not started: it hung, and was killed "+Seconds(e.ago(exit.GetTime()))+" ago",
			sentences(either(e.readLog(w.GetIndex())+" for where it waited", e.rollBack()),
				"If it is only slow, wait: each attempt gets a longer time-out."))
		f.Error = exit.GetError()
		return false
	}
	switch state {
	case running:
		w.Health.State, w.Health.Cause = healthy, topov1.Cause_CAUSE_HEALTHY
		e.running++
	case preparing, starting, standingBy:
		waited := e.startingFor(w)
		if waited < startWithin {
			return true
		}
		down(unhealthy, "has not started in "+Seconds(waited), either(e.readLog(w.GetIndex())))
	case draining, stopped:
		switch {
		case e.ending():
			w.Health.Cause = topov1.Cause_CAUSE_STOPPING
		case w.GetState() == topov1.WorkerState_WORKER_STATE_ALIVE:
			down(progressing, "is finishing its work, and will be started again", "")
		default:
			down(unhealthy, "has stopped", either(e.readLog(w.GetIndex())))
		}
	case restarting: // checkDeaths decides how serious the exits are
		f := down(progressing, "is down, and will be restarted", "")
		f.Error = cmp.Or(w.GetReport().GetError(), exit.GetError(), exit.GetStatus())
		if exit != nil && w.GetReport() == nil && e.ago(exit.GetTime()) > startWithin {
			f.State, f.Advice, w.Health.State = unhealthy, either(e.readLog(w.GetIndex())), unhealthy
		}
	case notAnswering:
		down(unhealthy, "does not answer", fmt.Sprintf("Check on that host whether process %d is stopped, or is short of CPU or memory. "+
			"If you kill it, its supervisor starts it again.", w.GetPid()))
	case lost:
		down(unhealthy, "has lost its supervisor", checkSupervisor)
	default:
		down(unhealthy, "may not be running: its supervisor does not answer", checkSupervisor+
			" If it runs, check its --advertise, and that the firewall lets nimbus reach that address.")
	}
	return false
}

// lastStartHung reports whether a worker's last start timed out, and the next start has not succeeded yet.
func lastStartHung(w *topov1.WorkerStatus, state string) bool {
	unheard := w.GetAdopted() && w.GetReport() == nil // an adopted worker may have been running all along
	return w.GetLastExit().GetStartTimeout() && (state == restarting || state == preparing || state == starting) && !unheard
}

// startingFor returns the seconds for which a worker has been starting, or 0 if that is not known.
func (e *analysis) startingFor(w *topov1.WorkerStatus) float64 {
	seconds := math.Inf(1)
	for _, t := range []*timestamppb.Timestamp{e.status.GetAssignment().GetSince(), w.GetLastExit().GetTime(), w.GetReport().GetStarted()} {
		if t != nil {
			seconds = min(seconds, e.ago(t))
		}
	}
	// A restarted supervisor has no report yet from the workers that it has adopted, however long they have been
	// running.
	if math.IsInf(seconds, 1) || w.GetState() == topov1.WorkerState_WORKER_STATE_ALIVE && w.GetReport() == nil {
		return 0
	}
	return seconds
}

// checkWorkerProblems reports the current problems that belong to a worker rather than to a component.
func (e *analysis) checkWorkerProblems(w *topov1.WorkerStatus) {
	if !w.GetFresh() {
		return
	}
	who := fmt.Sprintf("worker %d", w.GetIndex())
	for _, t := range w.GetReport().GetTasks() {
		if problems := t.GetProblems(); len(problems) > 0 && e.byName[t.GetComponent()] == nil { // the worker's own replay spout
			e.find(degraded, topov1.Cause_CAUSE_PROBLEM, nil, e.problemText(who, problems[0]), "").Error = problems[0].GetError()
		}
	}
	for _, p := range w.GetReport().GetProblems() {
		var f *topov1.Finding
		peer := e.peerOf(p)
		switch {
		case slices.Contains(checkpointSubjects, p.GetSubject()): // checkCheckpoints reports these
			continue
		case p.GetSubject() == metrics.SubjectCrashLoop:
			f = e.findPoisonSearch(w)
		case peer == nil:
			f = e.find(degraded, topov1.Cause_CAUSE_PROBLEM, nil, e.problemText(who, p), "")
		case e.ending() || WorkerState(peer) != running: // the peer has its own finding
			continue
		case min(e.ago(p.GetSince()), e.startingFor(peer)) < relinkWithin:
			f = e.find(progressing, topov1.Cause_CAUSE_STARTING, nil, who+" is connecting to "+p.GetSubject(), "")
		default:
			f = e.find(unhealthy, topov1.Cause_CAUSE_PROBLEM, nil,
				fmt.Sprintf("%s has not reached %s for %s", who, p.GetSubject(), e.lasted(p)),
				fmt.Sprintf("Check the network and the firewalls between %s and %s.", w.GetHost(), peer.GetHost()))
		}
		f.Error, f.Workers = p.GetError(), []uint32{w.GetIndex()}
	}
}

// peerOf returns the other worker that a problem is about, or nil if its subject is not a worker.
func (e *analysis) peerOf(p *topov1.Problem) *topov1.WorkerStatus {
	var index uint
	if _, err := fmt.Sscanf(p.GetSubject(), "worker %d", &index); err != nil || index >= uint(len(e.status.GetWorkers())) {
		return nil
	}
	return e.status.GetWorkers()[index]
}
