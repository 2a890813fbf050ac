package scheduler

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// failer is a *testing.T, a *testing.B or a *rapid.T.
type failer interface {
	Helper()
	Fatalf(string, ...any)
}

// world plays etcd, the clock, a leader's loop and, when asked, the supervisors.
type world struct {
	*etcdstate.Snapshot
	t       failer
	now     time.Time
	tracker *HostTracker
	// check, if set, sees each change before it is made.
	check func(etcdstate.Change)
}

func newWorld(t failer, hosts map[string]*topov1.Host, topologies ...*privatepb.Topology) *world {
	w := &world{Snapshot: etcdstate.NewSnapshot(), t: t, now: time.Unix(1e9, 0)}
	w.Hosts, w.tracker = hosts, NewHostTracker(w.now.Add(-time.Hour), DefaultFailoverAfter)
	for _, top := range topologies {
		w.Topologies[top.GetName()] = top
	}
	return w
}

// plan makes a plan and applies it to the snapshot. No plan is stale here: the model in package supervisor tests the
// real Term.Commit and its guards.
func (w *world) plan() Plan {
	plan := Next(w.Snapshot, w.now, w.tracker.Observe(w.Snapshot, w.now))
	for _, c := range plan.Changes {
		if w.check != nil {
			w.check(c)
		}
		if c.Topology != nil {
			w.Topologies[c.Name] = c.Topology
		}
		if c.Assignment != nil {
			w.Assignments[c.Name] = c.Assignment
		}
		if c.Pins != nil {
			w.Pins[c.Name] = c.Pins
		}
		if c.Killed != nil {
			delete(w.Topologies, c.Name)
			delete(w.Assignments, c.Name)
			w.Kills[c.Name] = c.Killed
		}
		if c.Retire {
			delete(w.Pins, c.Name)
		}
		if c.ForgetKill {
			delete(w.Kills, c.Name)
		}
	}
	return plan
}

// step plans, and expects so many changes.
func (w *world) step(changes int) Plan {
	w.t.Helper()
	plan := w.plan()
	if len(plan.Changes) != changes {
		w.t.Fatalf("got %v, want %d changes; blocked: %v", plan.Changes, changes, plan.Blocked)
	}
	return plan
}

// notice returns, for changing, that of a worker.
func (w *world) notice(name string, a *topov1.Assignment, index int) *privatepb.WorkerNotice {
	key := etcdstate.WorkerKey(name, a.GetEpoch(), index)
	if w.Notices[key] == nil {
		w.Notices[key] = &privatepb.WorkerNotice{Address: key}
	}
	return w.Notices[key]
}

// obey has the workers of the live hosts start, stand by and drain as they are told.
func (w *world) obey() {
	for name, present := range w.Assignments {
		for _, a := range etcdstate.Epochs(present) {
			for i, id := range a.GetHosts() {
				if w.Hosts[id] == nil {
					continue
				}
				n := w.notice(name, a, i)
				n.Ready = a != present
				if a == present && (a.GetRetire() != nil || w.Topologies[name].GetKill() != nil) {
					n.End = &topov1.WorkerEnd{Drained: true}
				}
			}
		}
	}
}

// settle runs the cluster until nothing is due within the next half hour.
func (w *world) settle() Plan {
	w.t.Helper()
	for range 200 {
		w.obey()
		switch plan := w.plan(); {
		case len(plan.Changes) > 0:
		case plan.Wake.IsZero() || plan.Wake.Sub(w.now) > 30*time.Minute:
			return plan
		default:
			w.now = plan.Wake
		}
	}
	w.t.Fatalf("the cluster does not come to rest: %v", w.plan())
	return Plan{}
}

// edit replaces a topology with a changed copy, as nimbus would.
func (w *world) edit(name string, change func(*privatepb.Topology)) {
	w.Topologies[name] = proto.CloneOf(w.Topologies[name])
	change(w.Topologies[name])
}

func (w *world) rebalance(name string, workers uint32, tasks map[string]uint32) {
	w.edit(name, func(t *privatepb.Topology) { t.Workers, t.Tasks, t.Rebalances = workers, tasks, t.GetRebalances()+1 })
}

// moves returns the old hosts of the tasks that are on another in the later epoch.
func moves(before, after *topov1.Assignment) (from []string) {
	for name := range before.GetTasks() {
		was, is := taskHosts(before, name), taskHosts(after, name)
		for i := range min(len(was), len(is)) {
			if was[i] != is[i] {
				from = append(from, was[i])
			}
		}
	}
	slices.Sort(from)
	return from
}
