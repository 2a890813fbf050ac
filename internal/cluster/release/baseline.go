package release

// The baseline records how the current revision performs before an upgrade. The new revision is blamed only for doing
// worse.

import (
	"cmp"
	"maps"
	"slices"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// maxProblem bounds the text of a problem in a baseline.
	maxProblem = 200
	// checkpoints is the baseline's key for the topology's checkpoints. No component can have that name.
	checkpoints = "(checkpoints)"
	// minSteadyReads is how many values a spout's task must have read in the last seconds to count as reading steadily.
	minSteadyReads = 3
)

// baseline is a Trial's Baseline field, keyed by component.
type baseline map[string]*topov1.Baseline

// of returns a component's entry, and adds it if it is missing.
func (b baseline) of(component string) *topov1.Baseline {
	if b[component] == nil {
		b[component] = &topov1.Baseline{}
	}
	return b[component]
}

// Before holds two statuses of a topology from just before an upgrade. A single status cannot distinguish a steady
// stream from a burst that has just ended. Both may be nil.
type Before struct{ First, Last *topov1.TopologyStatus }

// Conclusive reports whether a later status would add nothing, because every spout task that had read recently has read
// more since the first status.
func (b Before) Conclusive() bool {
	stillReading, tasks := b.stillReading(), tasksByComponent(b.Last.GetWorkers())
	for _, c := range b.Last.GetGraph().GetComponents() {
		for _, task := range tasks[c.GetName()] {
			if isSpout(c) && task.GetRecent().GetEmitted() >= minSteadyReads && !stillReading[idOf(task)] {
				return b.Last.GetInactive()
			}
		}
	}
	return true
}

// stillReading returns the tasks that have emitted between the two statuses.
func (b Before) stillReading() map[taskID]bool {
	first, stillReading := map[taskID]uint64{}, map[taskID]bool{}
	for _, task := range tasksOf(b.First.GetWorkers()) {
		first[idOf(task)] = task.GetEmitted()
	}
	for _, task := range tasksOf(b.Last.GetWorkers()) {
		was, known := first[idOf(task)]
		stillReading[idOf(task)] = known && task.GetEmitted() > was
	}
	return stillReading
}

// Baseline returns how the current revision performs, by component. next is the graph of the revision that will be
// compared with it.
func (h History) Baseline(before Before, next *topov1.Graph) map[string]*topov1.Baseline {
	b, graph, workers := baseline{}, h.Current().GetGraph(), h.currentWorkers(before.Last)
	for name, share := range recentFailureShares(graph, workers, !next.GetCheckpointed()) {
		if share > 0 {
			b.of(name).Failures = share
		}
	}
	stillReading, tasks := before.stillReading(), tasksByComponent(workers)
	for _, c := range graph.GetComponents() {
		if slow := slowest(tasks[c.GetName()]...); slow >= 1 {
			b.of(c.GetName()).SlowestSeconds = slow
		}
		if rate := throughput(c, tasks[c.GetName()]); rate > 0 {
			b.of(c.GetName()).Throughput = rate
		}
		if isSpout(c) {
			b.addReading(tasks[c.GetName()], stillReading)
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

// addReading records how fast the tasks of one spout read, counting only the tasks that read steadily.
func (b baseline) addReading(tasks []*topov1.TaskReport, stillReading map[taskID]bool) {
	steady := 0
	for _, task := range tasks {
		if read := task.GetRecent().GetEmitted(); read >= minSteadyReads && stillReading[idOf(task)] {
			b.of(task.GetComponent()).Rate += metrics.Rate(task, read)
			steady++
		}
	}
	if steady > 0 && steady == len(tasks) {
		b.of(tasks[0].GetComponent()).SteadyTasks = uint32(steady)
	}
}

// forgetIdleSources clears the rate of each spout that has stopped reading while the new revision is being staged.
func (b baseline) forgetIdleSources(old []*topov1.WorkerStatus) {
	const quietSeconds = 5
	for name, tasks := range tasksByComponent(old) {
		reading := slices.ContainsFunc(tasks, func(t *topov1.TaskReport) bool { return t.GetQuietSeconds() < quietSeconds })
		if known := b[name]; known != nil && !reading {
			known.Rate, known.SteadyTasks = 0, 0
		}
	}
}

// addProblems records the workers' current problems, for each component that has none in the baseline yet.
func (b baseline) addProblems(workers []*topov1.WorkerStatus) {
	add := func(component string, p *topov1.Problem) {
		b.of(component).Problem = cmp.Or(b[component].GetProblem(), printable.Clip(p.GetError(), maxProblem))
	}
	for _, w := range workers {
		if p := storeOutage(w.GetReport()); p != nil {
			add(checkpoints, p)
		}
	}
	for _, task := range tasksOf(workers) {
		if problems := task.GetProblems(); len(problems) > 0 {
			add(task.GetComponent(), problems[0])
		}
		if problemOf(task.GetProblems(), metrics.SubjectStuck) != nil {
			b.of(task.GetComponent()).Stuck = true
		}
	}
}

// inherits reports whether the old revision already had problem p. Any problem in the same component counts, because
// one outage shows under many subjects. So does the same error in any component, in case the component was renamed. A
// stuck call is excused only by a stuck call.
func (b baseline) inherits(component string, p *topov1.Problem) bool {
	if b[component].GetProblem() != "" && (p.GetSubject() != metrics.SubjectStuck || b[component].GetStuck()) {
		return true
	}
	text := printable.Clip(p.GetError(), maxProblem)
	same := func(other *topov1.Baseline) bool { return other.GetProblem() == text }
	return text != "" && slices.ContainsFunc(slices.Collect(maps.Values(b)), same)
}
