package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/topo/topo/internal/deadletter"
)

// vertex is a component's place in the graph and among the workers. It is computed once, and its tasks share it.
type vertex struct {
	component  *Component
	number     int // the index in layout.vertices
	placements []placement
	firstSpout int // the spout number of the component's first task

	senders, receivers []*vertex
	// These list the workers that run the component's own tasks, its senders' tasks and its receivers' tasks.
	workers, senderWorkers, receiverWorkers []int

	junctions      int          // the number of its receivers' junctions in all workers
	sendingWorkers int          // the number of workers that share each task's credit window; replays do not count
	reach          map[int]bool // workers that a spout's tuples, or any of their children, can reach
	// timed lists the senders whose watermarks count. A sender that sends only dead letters here is not listed.
	timed []*vertex
	// timeSources has the vertex numbers of the spouts that the component's watermarks come from.
	timeSources []int
	// idleAfter is the longest IdleAfter of those spouts, or zero if the component has no watermarks.
	idleAfter time.Duration
}

// connectVertices fills in the edges between the vertices, and everything that is derived from the edges.
func (l *layout) connectVertices() {
	for _, to := range l.vertices { // in topological order, so each sender's idleAfter is already known
		if to.component.TimeOf != nil {
			to.idleAfter = cmp.Or(to.component.IdleAfter, defaultIdleAfter)
			to.timeSources = []int{to.number}
		}
		var sendingWorkers []int
		for _, from := range l.vertices {
			if !l.sends(from.component, to.component) {
				continue
			}
			to.senders, from.receivers = append(to.senders, from), append(from.receivers, to)
			to.senderWorkers = sortedSet(append(to.senderWorkers, from.workers...))
			from.receiverWorkers = sortedSet(append(from.receiverWorkers, to.workers...))
			from.junctions += len(to.workers)
			if from.component.Name != deadletter.QueueSpout {
				sendingWorkers = append(sendingWorkers, from.workers...)
			}
			if from.idleAfter > 0 && to.reads(from) {
				to.timed, to.idleAfter = append(to.timed, from), max(to.idleAfter, from.idleAfter)
				to.timeSources = sortedSet(append(to.timeSources, from.timeSources...))
			}
		}
		to.sendingWorkers = max(len(sortedSet(sendingWorkers)), 1)
	}
	for _, v := range l.vertices {
		if v.component.IsSpout() {
			v.reach = v.workersBelow()
		}
	}
}

// reads reports whether the component subscribes to a stream of another.
func (v *vertex) reads(from *vertex) bool {
	return slices.ContainsFunc(v.component.Inputs, func(in *Input) bool { return in.From.Owner == from.component })
}

// workersBelow returns the workers that run any component downstream of v.
func (v *vertex) workersBelow() map[int]bool {
	workers := map[int]bool{}
	for seen, next := map[*vertex]bool{}, []*vertex{v}; len(next) > 0; next = next[1:] {
		for _, worker := range next[0].receiverWorkers {
			workers[worker] = true
		}
		for _, to := range next[0].receivers {
			if !seen[to] {
				seen[to], next = true, append(next, to)
			}
		}
	}
	return workers
}

// sortedSet sorts numbers in place, and drops the repeats.
func sortedSet(numbers []int) []int {
	slices.Sort(numbers)
	return slices.Compact(numbers)
}
