package release

// Helpers for reading a graph and its workers' reports.

import (
	"fmt"
	"slices"

	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

type taskID struct {
	component string
	index     uint32
}

func idOf(t *topov1.TaskReport) taskID { return taskID{t.GetComponent(), t.GetIndex()} }

func (id taskID) String() string { return fmt.Sprintf("%s[%d]", id.component, id.index) }

func isSpout(c *topov1.Component) bool { return len(c.GetInputs()) == 0 }

// tasksOf returns the report of every task of the workers.
func tasksOf(workers []*topov1.WorkerStatus) (tasks []*topov1.TaskReport) {
	for _, w := range workers {
		tasks = append(tasks, w.GetReport().GetTasks()...)
	}
	return tasks
}

func tasksByComponent(workers []*topov1.WorkerStatus) map[string][]*topov1.TaskReport {
	tasks := map[string][]*topov1.TaskReport{}
	for _, task := range tasksOf(workers) {
		tasks[task.GetComponent()] = append(tasks[task.GetComponent()], task)
	}
	return tasks
}

// checkpointsOf returns worker 0's report on the checkpoints, or nil.
func checkpointsOf(workers []*topov1.WorkerStatus) *topov1.Checkpoints {
	if len(workers) == 0 {
		return nil
	}
	return workers[0].GetReport().GetCheckpoints()
}

// slowest returns how long the tasks' slow calls, held inputs or trees have taken, in seconds.
func slowest(tasks ...*topov1.TaskReport) (seconds float64) {
	for _, t := range tasks {
		seconds = max(seconds, slowSeconds(t.GetExecuteLatency()), slowSeconds(t.GetCompleteLatency()))
	}
	return seconds
}

// slowSeconds returns the 90th percentile. One outage would set the maximum for good.
func slowSeconds(latencies *topov1.Histogram) float64 {
	var h metrics.Histogram
	h.Merge(latencies)
	return h.Quantile(0.9)
}

// upstreamOf returns the given components and every component upstream of them.
func upstreamOf(graph *topov1.Graph, components map[string]bool) map[string]bool {
	found := map[string]bool{}
	for _, c := range slices.Backward(graph.GetComponents()) { // a component follows those that it reads
		if !components[c.GetName()] && !found[c.GetName()] && !found[""] {
			continue
		}
		found[c.GetName()] = true
		for _, in := range c.GetInputs() {
			found[in.GetComponent()] = true // "" is the stream of dead letters, which every component feeds
		}
	}
	return found
}
