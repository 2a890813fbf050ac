package diagnosis

import (
	"cmp"
	"fmt"

	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// These are in seconds.
const (
	// A checkpoint is slow once it has taken slowCheckpoint, and several times as long as earlier ones. A slow
	// checkpoint has stalled once it has taken stalledCheckpoint. The time between checkpoints never counts, so any
	// interval works.
	slowCheckpoint, stalledCheckpoint = 15, 60
	// Restores that are within sameFailureWithin of each other are attributed to the loss of one worker.
	sameFailureWithin = 3
)

// checkpointSubjects are the subjects of the worker problems that block checkpoints, the most specific first.
var checkpointSubjects = []string{
	metrics.SubjectStore, metrics.SubjectParts, metrics.SubjectSlowStore, metrics.SubjectCheckpoint, metrics.SubjectRestore,
}

// checkCheckpoints fills in the status's checkpoints, and detects stalled checkpoints and repeated restores.
func (e *analysis) checkCheckpoints() {
	own, problems := e.checkpointReport(), map[string]*topov1.Problem{}
	for _, w := range e.status.GetWorkers() {
		for _, p := range w.GetReport().GetProblems() {
			if w.GetFresh() && problems[p.GetSubject()] == nil {
				problems[p.GetSubject()] = p
			}
		}
	}
	if own == nil && !e.status.GetGraph().GetCheckpointed() {
		return
	}
	cs := &topov1.CheckpointStatus{
		Last: own.GetResumed().GetTaken(), Completed: own.GetCompleted(), Restores: own.GetRestores(), Bytes: own.GetBytes(),
		IntervalSeconds: own.GetIntervalSeconds(), Uncommitted: e.uncommitted(),
	}
	if own.GetCompleted() > 0 {
		cs.Last = own.GetLast()
	}
	e.status.Checkpoints = cs
	workers := e.status.GetWorkers()
	if int(e.running)+e.unseen() < len(workers) {
		cs.Stalled = "no checkpoint can complete until every worker runs"
	}
	// Worker 0 does not know the last checkpoint until it has read the store.
	lastUnknown := cs.GetLast() == nil && len(workers) > 0 && WorkerState(workers[0]) != running
	if lastUnknown {
		cs.Uncommitted = nil
	}
	f := e.findRestoreLoop(own)
	if f == nil {
		f = e.findStalledCheckpoint(own, problems, int(e.running) == len(workers))
	}
	if f.GetState() < degraded {
		return
	}
	cs.Stalled, cs.Error = f.GetText(), f.GetError()
	left := "None has completed yet"
	if lastUnknown {
		left = "The last checkpoint is not known until worker 0 runs"
	} else if cs.GetLast() != nil {
		left = "The last checkpoint was " + Seconds(e.ago(cs.GetLast())) + " ago"
	}
	if cs.GetUncommitted() > 0 {
		left += ", and " + Count(float64(cs.GetUncommitted())) + " records are not committed"
	}
	f.Advice = sentences(f.GetAdvice(), left+". A restart would read everything since the last checkpoint again.")
}

// checkpointReport returns the checkpoint figures of worker 0, which coordinates checkpoints, or nil.
func (e *analysis) checkpointReport() *topov1.Checkpoints {
	if len(e.status.GetWorkers()) == 0 {
		return nil
	}
	return e.status.GetWorkers()[0].GetReport().GetCheckpoints()
}

// uncommitted returns how many emitted records no checkpoint covers yet, or nil if no spout has reported that.
func (e *analysis) uncommitted() (sum *uint64) {
	for _, c := range e.components {
		for _, t := range c.tasks {
			if t.NotCheckpointed != nil {
				sum = cmp.Or(sum, new(uint64))
				*sum += t.GetNotCheckpointed()
			}
		}
	}
	return sum
}

// findRestoreLoop adds and returns a finding if the topology is restored repeatedly although its workers do not die.
// Otherwise it returns nil.
func (e *analysis) findRestoreLoop(own *topov1.Checkpoints) *topov1.Finding {
	restores := own.GetLastRestores()
	var ages []float64
	for _, r := range restores {
		if age := e.ago(r.GetTime()); len(ages) == 0 || ages[len(ages)-1]-age > sameFailureWithin {
			ages = append(ages, age)
		}
	}
	count, apart := recurrence(ages)
	if count < 3 || apart > quickLoop || e.crashLoop {
		return nil
	}
	for _, w := range e.status.GetWorkers() { // each worker restart explains one restore
		for _, exit := range w.GetExits() {
			if e.ago(exit.GetTime()) <= ages[len(ages)-count]+sameFailureWithin {
				count--
			}
			if count < 3 {
				return nil
			}
		}
	}
	f := e.find(unhealthy, topov1.Cause_CAUSE_RESTORE_LOOP, nil,
		fmt.Sprintf("it is restored from a checkpoint about every %s, most recently %s ago", Seconds(apart), Seconds(ages[len(ages)-1])),
		sentences("Each restore repeats the work since the last checkpoint.", either(e.readLog(0), e.rollBack())))
	f.Error = restores[len(restores)-1].GetError()
	return f
}

// findStalledCheckpoint adds and returns a finding if a checkpoint or a restore is held up, and otherwise returns nil.
// The flag whole says that every worker runs. If one is missing, that explains everything except a failing store.
func (e *analysis) findStalledCheckpoint(own *topov1.Checkpoints, problems map[string]*topov1.Problem, whole bool) *topov1.Finding {
	stalled := func(seconds float64, p *topov1.Problem, text, advice string) *topov1.Finding {
		f := e.find(degraded, topov1.Cause_CAUSE_STALLED_CHECKPOINTS, nil, text, advice)
		if seconds >= stalledCheckpoint || e.running == 0 { // a degraded topology still works
			f.State = unhealthy
		}
		f.Error = p.GetError()
		return f
	}
	storeStalled := func(seconds float64, p *topov1.Problem, text, advice string) *topov1.Finding {
		f := stalled(seconds, p, text, advice)
		e.ofStore[f] = true
		return f
	}
	const fixTheStore = "Fix the checkpoint store. Checkpoints then resume automatically."
	if p := cmp.Or(problems[metrics.SubjectStore], problems[metrics.SubjectParts]); p != nil {
		return storeStalled(e.ago(p.GetSince()), p, "the checkpoint store has been failing for "+e.lasted(p), fixTheStore)
	}
	if !whole {
		return nil
	}
	const fixTheCause = "Fix what it is waiting for. It then continues automatically."
	var took metrics.Histogram
	took.Merge(own.GetSeconds())
	slow := max(slowCheckpoint, min(3*took.Quantile(0.9), 10*stalledCheckpoint))
	if p := problems[metrics.SubjectSlowStore]; p != nil { // checked first, since a task also counts as late until the store has its state
		if seconds := max(own.GetRunningSeconds(), e.ago(p.GetSince())); seconds >= slow {
			return storeStalled(seconds, p, fmt.Sprintf("a checkpoint has waited %s for its store", Seconds(seconds)), fixTheCause)
		}
	}
	if seconds := own.GetRunningSeconds(); seconds >= slow {
		if e.waitsForBackup() {
			return storeStalled(seconds, nil, fmt.Sprintf("a checkpoint has waited %s for its store", Seconds(seconds)), fixTheStore)
		}
		return stalled(seconds, nil, fmt.Sprintf("a checkpoint has waited %s for %s", Seconds(seconds), cmp.Or(own.GetWaitsFor(), "its store")),
			fixTheCause)
	}
	if p := problems[metrics.SubjectCheckpoint]; p != nil && own.GetRunningSeconds() == 0 {
		return stalled(stalledCheckpoint, p, "a checkpoint has waited for over a minute", fixTheCause)
	}
	p := problems[metrics.SubjectRestore]
	if p == nil {
		return nil
	}
	// The problem dates from the loss of a worker, but the restore cannot begin until that worker is back.
	seconds := e.ago(p.GetSince())
	for _, w := range e.status.GetWorkers() {
		if started := w.GetReport().GetStarted(); started != nil {
			seconds = min(seconds, e.ago(started))
		}
	}
	// If the worker does not report its interval, the checkpoint that clears the problem may be a whole unknown
	// interval away.
	if own.GetIntervalSeconds() == 0 && own.GetRestores() < 3 && seconds >= minSpan {
		return nil
	}
	if seconds >= max(slow, stalledCheckpoint) {
		return stalled(seconds, p, "no checkpoint has completed since a restore that began "+e.lasted(p)+" ago", either(e.readLog(0)))
	}
	f := e.find(progressing, topov1.Cause_CAUSE_STARTING, nil, "it is restoring its last checkpoint", "")
	f.Error = p.GetError()
	return f
}
