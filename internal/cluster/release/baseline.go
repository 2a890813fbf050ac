package release

// How the current revision fares before an upgrade. The new one is blamed only for doing worse.

import (
	"cmp"
	"slices"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// maxProblem bounds the text of a problem in a baseline.
	maxProblem = 200
	// checkpoints is the key of the baseline of a topology's checkpoints. No component can have that name.
	checkpoints = "(checkpoints)"
	// fewReads is how many values a spout must have read in its last seconds to count as reading steadily.
	fewReads = 3
)

// baseline is a Trial's.
type baseline map[string]*topov1.Baseline

// of returns a component's entry, which it adds if there is none.
func (b baseline) of(component string) *topov1.Baseline {
	if b[component] == nil {
		b[component] = &topov1.Baseline{}
	}
	return b[component]
}

// Before is a topology just before an upgrade. One status cannot tell a steady stream from a burst that has just
// ended, so there are two. Both may be nil.
type Before struct{ First, Last *topov1.TopologyStatus }

// Settled reports whether every spout's task that had read of late has read on, so that a later status would add nothing.
func (b Before) Settled() bool {
	readOn, tasks := b.readOn(), tasksByComponent(b.Last.GetWorkers())
	for _, c := range b.Last.GetGraph().GetComponents() {
		for _, task := range tasks[c.GetName()] {
			if isSpout(c) && task.GetRecent().GetEmitted() >= fewReads && !readOn[idOf(task)] {
				return b.Last.GetInactive()
			}
		}
	}
	return true
}

// readOn returns the tasks that have emitted between the two statuses.
func (b Before) readOn() map[taskID]bool {
	first, readOn := map[taskID]uint64{}, map[taskID]bool{}
	for task := range tasksOf(b.First.GetWorkers()) {
		first[idOf(task)] = task.GetEmitted()
	}
	for task := range tasksOf(b.Last.GetWorkers()) {
		was, known := first[idOf(task)]
		readOn[idOf(task)] = known && task.GetEmitted() > was
	}
	return readOn
}

// Baseline returns how the current revision fares, by component. next is the graph that it will be compared with.
func (h History) Baseline(before Before, next *topov1.Graph) map[string]*topov1.Baseline {
	b, graph, workers := baseline{}, h.Current().GetGraph(), h.currentWorkers(before.Last)
	for name, share := range lateShares(graph, workers, !next.GetCheckpointed()) {
		if share > 0 {
			b.of(name).Failures = share
		}
	}
	readOn, tasks := before.readOn(), tasksByComponent(workers)
	for _, c := range graph.GetComponents() {
		if slow := slowest(tasks[c.GetName()]...); slow >= 1 {
			b.of(c.GetName()).SlowestSeconds = slow
		}
		if rate := throughput(c, tasks[c.GetName()]); rate > 0 {
			b.of(c.GetName()).Throughput = rate
		}
		if isSpout(c) {
			b.addReading(tasks[c.GetName()], readOn)
		}
	}
	if slow := slowSeconds(checkpointsOf(workers).GetSeconds()); slow >= 1 {
		b.of(checkpoints).SlowestSeconds = slow
	}
	b.addProblems(workers)
	if workers != nil {
		b.addFindings(before.Last.GetDiagnosis())
	}
	return b
}

// addReading notes how fast the tasks of one spout read, if they do so steadily.
func (b baseline) addReading(tasks []*topov1.TaskReport, readOn map[taskID]bool) {
	steady := 0
	for _, task := range tasks {
		if read := task.GetRecent().GetEmitted(); read >= fewReads && readOn[idOf(task)] {
			b.of(task.GetComponent()).Rate += metrics.Rate(task, read)
			steady++
		}
	}
	if steady > 0 && steady == len(tasks) {
		b.of(tasks[0].GetComponent()).SteadyTasks = uint32(steady)
	}
}

// forgetDrySources takes out the rate of each spout that has stopped reading while the new revision is being staged.
func (b baseline) forgetDrySources(old []*topov1.WorkerStatus) {
	const quietSeconds = 5
	for name, tasks := range tasksByComponent(old) {
		reading := slices.ContainsFunc(tasks, func(t *topov1.TaskReport) bool { return t.GetQuietSeconds() < quietSeconds })
		if known := b[name]; known != nil && !reading {
			known.Rate, known.SteadyTasks = 0, 0
		}
	}
}

// addProblems adds the workers' standing problems, for the components that have none yet.
func (b baseline) addProblems(workers []*topov1.WorkerStatus) {
	add := func(component string, p *topov1.Problem) {
		b.of(component).Problem = cmp.Or(b[component].GetProblem(), printable.Clip(p.GetError(), maxProblem))
	}
	for _, w := range workers {
		if p := storeOutage(w.GetReport()); p != nil {
			add(checkpoints, p)
		}
	}
	for task := range tasksOf(workers) {
		if problems := task.GetProblems(); len(problems) > 0 {
			add(task.GetComponent(), problems[0])
		}
		if problemOf(task.GetProblems(), metrics.SubjectStuck) != nil {
			b.of(task.GetComponent()).Stuck = true
		}
	}
}

// inherits reports whether the old revision had a problem too: any in the same component, since one outage shows
// under many subjects, or the very same in a component that has been renamed. Only a hang excuses a hang.
func (b baseline) inherits(component string, p *topov1.Problem) bool {
	if b[component].GetProblem() != "" && (p.GetSubject() != metrics.SubjectStuck || b[component].GetStuck()) {
		return true
	}
	for _, other := range b {
		if other.GetProblem() != "" && other.GetProblem() == printable.Clip(p.GetError(), maxProblem) {
			return true
		}
	}
	return false
}
