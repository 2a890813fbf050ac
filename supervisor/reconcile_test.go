package supervisor

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"pgregory.net/rapid"

	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	drain = topov1.Activity_ACTIVITY_DRAIN
	leave = topov1.Activity_ACTIVITY_LEAVE
	fence = topov1.Activity_ACTIVITY_FENCE
)

var epoch0 = time.Unix(1e9, 0)

func spec(allLocal bool, kill *time.Duration) *privatepb.WorkerSpec {
	s := &privatepb.WorkerSpec{DrainTimeout: durationpb.New(time.Minute), AllLocal: allLocal}
	if kill != nil {
		s.Drain = &topov1.Drain{Timeout: durationpb.New(*kill)}
	}
	return s
}

func TestHowWorkersAreStopped(t *testing.T) {
	for why, c := range map[string]struct {
		mode     mode
		assigned bool
		spec     *privatepb.WorkerSpec
		activity topov1.Activity
		timeout  time.Duration
	}{
		"all is well":           {serve, true, spec(false, nil), 0, 0},
		"killed":                {serve, true, spec(false, new(time.Second)), drain, time.Second},
		"no longer assigned":    {serve, false, spec(false, new(time.Hour)), fence, 0},
		"the cluster stops":     {drainAll, true, spec(false, nil), drain, time.Minute},
		"this host stops":       {leaveAll, true, spec(false, nil), leave, time.Minute},
		"its only host stops":   {leaveAll, true, spec(true, nil), drain, time.Minute},
		"stray, and all stops":  {drainAll, false, spec(false, nil), fence, 0},
		"staged":                {serve, true, &privatepb.WorkerSpec{Staged: true}, 0, 0},
		"staged, and all stops": {drainAll, true, &privatepb.WorkerSpec{Staged: true}, fence, 0},
	} {
		got := stopFor(epoch0, c.mode, condition{spec: c.spec, assigned: c.assigned, running: true})
		if got.activity != c.activity || got.timeout != c.timeout {
			t.Errorf("%s: got %v, want %v within %v", why, got, c.activity, c.timeout)
		}
	}
}

func TestBackoff(t *testing.T) {
	var got []time.Duration
	deaths, delay := 0, time.Duration(0)
	for range 100 {
		deaths, delay = afterDeath(deaths, time.Second)
		got = append(got, delay)
	}
	want := []time.Duration{0, firstBackoff, 2 * firstBackoff}
	if !slices.Equal(got[:3], want) || !slices.IsSorted(got) || delay != maxBackoff {
		t.Errorf("the delays are %v", got)
	}
	if _, delay := afterDeath(deaths, stableAfter); delay != 0 {
		t.Errorf("a worker that had run for long waits %v", delay)
	}
}

// host simulates a supervisor whose workers never obey an order to stop, which is the worst case.
type host struct {
	now     time.Time
	mode    mode
	epoch   uint64
	workers map[workerID]condition
}

// recordExit applies the reconciler's actions until there are none, and returns when it wants to be woken.
func (h *host) recordExit(t *rapid.T) time.Time {
	for range 5 {
		actions, wake := reconcile(h.now, h.mode, h.workers)
		if len(actions) == 0 {
			return wake
		}
		for _, a := range actions {
			h.apply(t, a)
		}
	}
	t.Fatalf("it does not come to rest: %+v", h.workers)
	return time.Time{}
}

func (h *host) apply(t *rapid.T, a action) {
	w := h.workers[a.id]
	if needsRunning := a.verb == releaseWorker || a.verb == stopWorker || a.verb == killWorker; w.running != needsRunning {
		t.Fatalf("%+v for %+v", a, w)
	}
	switch a.verb {
	case startWorker:
		if h.now.Before(w.startAt) || w.displaced {
			t.Fatalf("%v starts during its back-off, or unconfirmed", a.id)
		}
		w.running = true
	case releaseWorker:
		for id, other := range h.workers {
			if other.released && id.epoch != a.id.epoch || w.spec.GetStaged() {
				t.Fatalf("%v works beside %v, or while it is staged", a.id, id)
			}
		}
		w.released = true
	case stopWorker:
		if w.stop.given() && a.stop.killAt.After(w.stop.killAt) {
			t.Fatalf("%v's deadline was put off", a.id)
		}
		w.stop = a.stop
	case killWorker:
		overdue := w.stop.given() && !h.now.Before(w.stop.killAt)
		if frozen := !w.disconnectedAt.IsZero() && h.now.Sub(w.disconnectedAt) >= disconnectLimit; !overdue && !frozen {
			t.Fatalf("%v is killed before its time", a.id)
		}
		w.die()
	case endWorker:
		w.ended = true
	case forgetWorker:
		delete(h.workers, a.id)
		return
	}
	h.workers[a.id] = w
}

func (w *condition) die() {
	w.running, w.released, w.stop, w.disconnectedAt = false, false, stopOrder{}, time.Time{}
}

// one changes a running worker, if it draws one.
func (h *host) one(t *rapid.T, change func(*condition)) {
	id := workerID{"t", "d", h.epoch, rapid.Uint32Range(0, 2).Draw(t, "index")}
	if w := h.workers[id]; w.running {
		change(&w)
		h.workers[id] = w
	}
}

// promote ends every epoch but a staged one.
func (h *host) promote() {
	h.each(func(w *condition) {
		if w.assigned = w.assigned && w.spec.GetStaged(); w.assigned {
			w.spec = spec(false, nil)
		}
	})
}

func (h *host) each(change func(*condition)) {
	for id, w := range h.workers {
		change(&w)
		h.workers[id] = w
	}
}

func TestReconcilerConverges(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := &host{now: epoch0, workers: map[workerID]condition{}}
		seconds := func(t *rapid.T) time.Duration { return time.Duration(rapid.IntRange(0, 90).Draw(t, "s")) * time.Second }
		t.Repeat(map[string]func(*rapid.T){
			"": func(t *rapid.T) { h.recordExit(t) },
			"assign": func(t *rapid.T) {
				next := spec(false, nil)
				next.Staged = rapid.Bool().Draw(t, "staged")
				h.each(func(w *condition) { w.assigned = w.assigned && next.GetStaged() && !w.spec.GetStaged() })
				h.epoch++
				for i := range rapid.Uint32Range(0, 3).Draw(t, "workers") {
					h.workers[workerID{"t", "d", h.epoch, i}] = condition{spec: next, assigned: true}
				}
			},
			"promote": func(*rapid.T) { h.promote() },
			"drain": func(t *rapid.T) {
				draining := spec(false, new(seconds(t)))
				h.each(func(w *condition) {
					if !w.spec.GetStaged() {
						w.spec = draining
					}
				})
			},
			"crash": func(t *rapid.T) {
				h.one(t, func(w *condition) {
					w.die()
					w.startAt, w.displaced = h.now.Add(seconds(t)), rapid.Bool().Draw(t, "displaced")
				})
			},
			"freeze":  func(t *rapid.T) { h.one(t, func(w *condition) { w.disconnectedAt = h.now }) },
			"confirm": func(*rapid.T) { h.each(func(w *condition) { w.displaced = false }) },
			"wait":    func(t *rapid.T) { h.now = h.now.Add(seconds(t)) },
		})

		// From here on only the reconciler's own timers fire.
		h.mode = rapid.SampledFrom([]mode{serve, leaveAll, drainAll}).Draw(t, "mode")
		for wake := h.recordExit(t); !wake.IsZero(); wake = h.recordExit(t) {
			if !wake.After(h.now) {
				t.Fatal("it asks to be woken in the past")
			}
			h.now = wake
		}
		for id, w := range h.workers {
			drained := w.spec.GetDrain() != nil
			runs := h.mode == serve && !drained && !w.displaced
			if !w.assigned || w.ended != drained || w.running != runs || w.released != (runs && !w.spec.GetStaged()) ||
				!w.disconnectedAt.IsZero() {
				t.Fatalf("%v ends as %+v", id, w)
			}
		}
	})
}
