package supervisor

// This file is the supervisor's policy. It does no I/O and reads no clock.

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// killGrace is how long past its drain's deadline a worker has to close, report and exit.
	killGrace = 5 * time.Second
	// fenceGrace is how long a fenced worker has to exit. It is short because the worker's successors on this host wait
	// for it, and the stream with them.
	fenceGrace = time.Second
	// disconnectLimit is how long a live worker may be without a stream to its supervisor. After that it counts as
	// frozen and is killed, because it would hold up its peers.
	disconnectLimit = 10 * time.Second

	// A worker that dies is restarted at once. If it dies again before it has run for stableAfter, it waits
	// firstBackoff, and twice as long each time after, up to maxBackoff.
	stableAfter  = 10 * time.Second
	firstBackoff = 500 * time.Millisecond
	maxBackoff   = 30 * time.Second
)

// workerID names a worker across its restarts.
type workerID struct {
	topology   string
	deployment string
	epoch      uint64
	index      uint32
}

func idOf(spec *privatepb.WorkerSpec) workerID {
	o := spec.GetOrders()
	return workerID{o.GetTopology(), o.GetDeployment(), o.GetEpoch(), o.GetWorker()}
}

// String returns a form of the id that is safe as a folder's name.
func (id workerID) String() string {
	return fmt.Sprintf("%s.%s.%d.%d", id.topology, id.deployment, id.epoch, id.index)
}

func (id workerID) compare(o workerID) int {
	return cmp.Or(cmp.Compare(id.topology, o.topology), cmp.Compare(id.deployment, o.deployment),
		cmp.Compare(id.epoch, o.epoch), cmp.Compare(id.index, o.index))
}

// condition is what the reconciler knows of a worker.
type condition struct {
	spec           *privatepb.WorkerSpec // its latest assignment
	assigned       bool                  // it is still assigned to this host
	running        bool                  // it has a watcher: it is being prepared, or is alive
	ended          bool                  // it has stopped for spec's drain, and its end is recorded
	startAt        time.Time             // the end of its back-off
	stop           stopOrder             // zero unless this run has been told to stop
	killed         bool                  // it did not stop in time, or was frozen
	released       bool                  // this run may build its tasks
	disconnectedAt time.Time             // when this run lost its last stream; otherwise zero
	hungAt         time.Time             // when this run counts as hung; zero unless it is starting
	displaced      bool                  // it found another process in its place; see confirmDisplaced
}

type stopOrder struct {
	activity topov1.Activity // ACTIVITY_DRAIN, ACTIVITY_LEAVE or ACTIVITY_FENCE
	timeout  time.Duration
	killAt   time.Time
}

func (o stopOrder) given() bool  { return o.activity != topov1.Activity_ACTIVITY_UNSPECIFIED }
func (o stopOrder) fences() bool { return o.activity == topov1.Activity_ACTIVITY_FENCE }

// overrides reports whether o is more urgent than an earlier order, which may be zero.
func (o stopOrder) overrides(earlier stopOrder) bool {
	return !earlier.given() || o.timeout < earlier.timeout || o.fences() && !earlier.fences()
}

// mode says whether the supervisor itself is stopping, and how.
type mode int

const (
	serve    mode = iota
	leaveAll      // the cluster goes on without this host
	drainAll      // the whole cluster is stopping
)

type verb int

const (
	startWorker    verb = iota + 1
	releaseWorker       // let it build its tasks
	stopWorker          // give it the action's stopOrder
	killWorker          // end it by force
	killHungWorker      // kill a worker that hangs at its start, and get its stacks
	endWorker           // record that it was not running when its drain came
	forgetWorker        // remove every trace of it but its logs and durable folder
)

type action struct {
	verb verb
	id   workerID
	stop stopOrder
}

// reconcile returns the actions to take now, at most one for each worker. It also returns when to reconcile again if
// nothing changes, or zero for never.
//
// A worker stands by while its epoch is staged. It also stands by while a worker of an earlier epoch of its topology
// still runs on this host, because the two would share a durable folder.
func reconcile(now time.Time, m mode, workers map[workerID]condition) (actions []action, wake time.Time) {
	reached := func(t time.Time) bool {
		if now.Before(t) && (wake.IsZero() || t.Before(wake)) {
			wake = t
		}
		return !now.Before(t)
	}
	superseded := map[string]bool{}
	for id, w := range workers {
		if w.running && !w.assigned && w.released {
			superseded[id.topology] = true
		}
	}

	for _, id := range slices.SortedFunc(maps.Keys(workers), workerID.compare) {
		w, act := workers[id], action{id: id}
		switch stop := stopFor(now, m, w); {
		case w.running && stop.given() && stop.overrides(w.stop):
			if w.stop.given() && w.stop.killAt.Before(stop.killAt) {
				stop.killAt = w.stop.killAt
			}
			act.verb, act.stop = stopWorker, stop
		case w.running:
			overdue := w.stop.given() && reached(w.stop.killAt)
			frozen := !w.disconnectedAt.IsZero() && reached(w.disconnectedAt.Add(disconnectLimit))
			if !w.killed && (overdue || frozen) {
				act.verb = killWorker
			} else if !w.killed && !w.stop.given() && !w.hungAt.IsZero() && reached(w.hungAt) {
				act.verb = killHungWorker
			} else if !w.released && !w.stop.given() && !w.spec.GetStaged() && !superseded[id.topology] {
				act.verb = releaseWorker
			}
		case !w.assigned:
			act.verb = forgetWorker
		case w.spec.GetDrain() != nil:
			if !w.ended {
				act.verb = endWorker
			}
		case m == serve && !w.displaced && reached(w.startAt):
			act.verb = startWorker
		}
		if act.verb != 0 {
			actions = append(actions, act)
		}
	}
	return actions, wake
}

// stopFor returns the order that a running worker should be given now, which is zero if it should go on.
//
// A drain flushes the whole graph, but works only if every worker takes part. So a worker that stops without its peers
// is told to leave instead. A worker whose epoch is over is fenced at once, because its tasks may already be running
// elsewhere.
func stopFor(now time.Time, m mode, w condition) stopOrder {
	order := stopOrder{activity: topov1.Activity_ACTIVITY_DRAIN, timeout: w.spec.GetDrainTimeout().AsDuration()}
	switch {
	case !w.assigned, w.spec.GetStaged() && m != serve:
		return stopOrder{activity: topov1.Activity_ACTIVITY_FENCE, killAt: now.Add(fenceGrace)}
	case w.spec.GetDrain() != nil:
		order.timeout = w.spec.GetDrain().GetTimeout().AsDuration()
	case m == serve:
		return stopOrder{}
	case !w.spec.GetAllLocal() && m != drainAll:
		order.activity = topov1.Activity_ACTIVITY_LEAVE
	}
	order.killAt = now.Add(order.timeout).Add(killGrace)
	return order
}

// afterDeath takes the number of a worker's consecutive early deaths, and how long it ran this time. It returns the new
// number and the back-off before the next start.
func afterDeath(deaths int, ran time.Duration) (int, time.Duration) {
	if deaths == 0 || ran >= stableAfter {
		return 1, 0
	}
	return deaths + 1, wait.Backoff{First: firstBackoff, Max: maxBackoff}.Delay(deaths)
}
