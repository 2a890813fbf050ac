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
	number     int // among the vertices
	placements []placement
	firstSpout int // the number that the roots of a spout's first task carry

	senders, receivers []*vertex
	// These are the workers that run its own tasks, those of its senders and those of its receivers.
	workers, senderWorkers, receiverWorkers []int

	junctions      int          // of its receivers, in all workers together
	sendingWorkers int          // workers that send a bolt more than replays, and so share each task's window
	reach          map[int]bool // workers that a spout's tuples, or any of their children, can reach
	// timed are the senders whose watermarks count. One that sends only dead letters here is not among them.
	timed []*vertex
	// timeSources has the numbers of the spouts that its watermarks come from.
	timeSources []int
	// idleAfter is the longest IdleAfter of the spouts that its watermarks come from, or zero if it has no watermarks.
	idleAfter time.Duration
}

// link computes what each vertex knows of the others.
func (l *layout) connectVertices() {
	for _, to := range l.vertices { // each follows those that it reads, whose idleAfter is thus known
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

// workersBelow returns the workers of the component's receivers, of their receivers, and so on.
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
