package supervisor

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// firstSnapshotWait is how long a supervisor that has just started waits for etcd before it starts workers from its own
// records. After a reboot, those workers have most likely been moved to other hosts.
const firstSnapshotWait = 3 * time.Second

// loop reconciles the host's workers with their assignments until ctx ends, and then until the workers that must stop
// with the supervisor have stopped. Before the first snapshot, it uses the records that adopt found.
func (s *supervisor) loop(ctx context.Context) {
	var seen *etcdstate.Snapshot
	m, done, notBefore := serve, ctx.Done(), time.Now().Add(firstSnapshotWait)
	for {
		snap, changed := s.mirror.Latest()
		s.mu.Lock()
		if snap != seen {
			seen, notBefore = snap, time.Time{}
			s.assign(snap)
		}
		wake, running := s.step(m, notBefore)
		s.mu.Unlock()
		if m != serve && running == 0 {
			return
		}

		var timer <-chan time.Time
		if !wake.IsZero() {
			timer = time.After(time.Until(wake))
		}
		select {
		case <-changed:
		case <-s.reconcile:
		case <-timer:
		case <-done:
			done = nil
			switch {
			case s.cfg.Drain:
				m = drainAll
			case s.cfg.Work != nil:
				m = leaveAll
			default:
				return
			}
		}
	}
}

// assign brings every worker's spec up to date. The caller holds mu.
func (s *supervisor) assign(snap *etcdstate.Snapshot) {
	specs := assigned(snap, s.host.GetId())
	timeouts := map[string]uint32{} // a new epoch's workers are likely to be as slow to start as the old ones
	for id, w := range s.workers {
		if !frozen(snap, id) {
			w.assigned, w.successors = specs[id] != nil, successors(snap, id)
		}
		timeouts[id.deployment] = max(timeouts[id.deployment], w.record.GetStartTimeouts())
	}
	for id, spec := range specs {
		switch w := s.workers[id]; {
		case w == nil:
			s.workers[id] = s.newWorker(&privatepb.WorkerRecord{Spec: spec, StartTimeouts: timeouts[id.deployment]})
		case !proto.Equal(w.record.GetSpec(), spec):
			w.record.Spec = spec
			w.saveOrWarn()
			w.notify()
		}
	}
}

// step reconciles until there is nothing more to do. It returns when to step again, and how many workers run. The
// caller holds mu.
func (s *supervisor) step(m mode, notBefore time.Time) (wake time.Time, running int) {
	for {
		conditions := make(map[workerID]condition, len(s.workers))
		running = 0
		for id, w := range s.workers {
			c := w.condition()
			if c.startAt.Before(notBefore) {
				c.startAt = notBefore
			}
			conditions[id] = c
			if w.run != nil {
				running++
			}
		}
		actions, wake := reconcile(time.Now(), m, conditions)
		if len(actions) == 0 {
			return wake, running
		}
		for _, a := range actions {
			s.apply(a)
		}
	}
}

func (s *supervisor) apply(a action) {
	w := s.workers[a.id]
	switch a.verb {
	case startWorker:
		s.watch(w, s.launchOrMove)
	case releaseWorker:
		w.run.released, w.run.reportedAt = true, time.Now() // a worker on standby has had no reason to report
		w.notify()
	case stopWorker:
		w.log.Info("stopping the worker", "order", a.stop.activity, "timeout", a.stop.timeout)
		w.run.stop = a.stop
		if !w.run.alive && !w.run.forking {
			w.run.cancel()
		}
		w.notify()
	case killWorker:
		w.log.Warn("killing the worker, which is frozen or did not stop in time")
		w.run.killed = true
		w.run.cancel()
	case killHungWorker:
		w.run.killed, w.run.hung = true, new(w.expectedHang())
		w.log.Warn("killing the worker, which hangs at its start")
		w.run.cancel()
	case endWorker:
		w.record.End = &topov1.WorkerEnd{
			Index: a.id.index, Host: s.host.GetId(), Detail: "it was not running", CannotReplay: len(w.record.GetCannotReplay()) > 0,
		}
		w.noteUnacked(nil)
		w.saveOrWarn()
		wait.Wake(s.publish)
	case forgetWorker:
		delete(s.workers, a.id)
		w.removeSoon()
		w.notify()
	}
}
