package scheduler

import (
	"fmt"
	"testing"
)

// large returns 1,000 hosts, and 10,000 tasks that have yet to be placed, in chains of so many components.
func large(b *testing.B, topologies, components, workers int) *world {
	w := newWorld(b, hostsOf())
	for i := range 1000 {
		id := fmt.Sprint("host-", i)
		w.Hosts[id] = sized(host(id), 32, 64)
	}
	for i := range topologies {
		top := topologyOf(fmt.Sprint("t", i), uint32(workers))
		for c := range components {
			component := needing(free(fmt.Sprint(c), uint32(10_000/topologies/components)), uint64(1+c%2), uint64(1+c%3))
			if c > 0 {
				reading(component, fmt.Sprint(c-1), shuffle)
			}
			top.Graph.Components = append(top.Graph.Components, component)
		}
		w.Topologies[top.GetName()] = top
	}
	return w
}

// BenchmarkPlan times one whole plan for 1,000 supervisors and 10,000 tasks.
func BenchmarkPlan(b *testing.B) {
	situations := []struct {
		name    string
		prepare func(*world)
	}{
		{"place all", func(*world) {}},
		{"lose 100 hosts", func(w *world) {
			w.settle()
			for i := range 100 {
				delete(w.Hosts, fmt.Sprint("host-", i*10))
			}
		}},
		{"rebalance all", func(w *world) {
			w.settle()
			for name, top := range w.Topologies {
				w.rebalance(name, top.GetWorkers()*3/4, nil)
			}
		}},
	}
	for _, shape := range []struct{ topologies, components, workers int }{{1, 20, 1000}, {100, 10, 16}, {1000, 5, 4}} {
		for _, s := range situations {
			b.Run(fmt.Sprintf("%d topologies/%s", shape.topologies, s.name), func(b *testing.B) {
				w := large(b, shape.topologies, shape.components, shape.workers)
				s.prepare(w)
				for b.Loop() {
					if plan := Next(w.Snapshot, w.now, nil); len(plan.Changes) == 0 || len(plan.Blocked) > 0 {
						b.Fatalf("%d changes; blocked: %v", len(plan.Changes), plan.Blocked)
					}
				}
			})
		}
	}
}
