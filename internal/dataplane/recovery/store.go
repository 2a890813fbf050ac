package recovery

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/topo/topo/internal/dataplane/checkpoint"
	"github.com/topo/topo/internal/observe/metrics"
	"github.com/topo/topo/internal/storage/objects"
)

// slowCallAfter is how long a call to the store may take before it is a problem. It is shorter than the time after
// which the diagnosis calls a checkpoint late, which would blame the component whose state is being written.
const slowCallAfter = 10 * time.Second

// slowCalls counts the calls to the store that are in progress and have passed slowCallAfter.
type slowCalls struct {
	mu    sync.Mutex
	count int
}

// watchCall calls the store, and reports a problem for as long as any call is slow.
func (w *Worker) watchCall(call func() error) error {
	counted := make(chan struct{})
	timer := time.AfterFunc(slowCallAfter, func() {
		defer close(counted)
		w.countSlowCall(1)
	})
	err := call()
	if !timer.Stop() {
		<-counted
		w.countSlowCall(-1)
	}
	return err
}

func (w *Worker) countSlowCall(change int) {
	w.slowCalls.mu.Lock()
	defer w.slowCalls.mu.Unlock()
	w.slowCalls.count += change
	var problem error
	if w.slowCalls.count > 0 {
		problem = fmt.Errorf("%s has not answered for over %s", cmp.Or(objects.WaitsFor(w.store), w.store.String()), slowCallAfter)
	}
	w.problems.SetProblem(metrics.SubjectSlowStore, problem)
}

// storeCheck keeps a worker from writing parts to the empty folder that a lost mount leaves behind. It checks the store
// before the first part of each checkpoint. If a part is misplaced anyway, the leader notices at the commit.
type storeCheck struct {
	lastRecord atomic.Pointer[checkpoint.LastRecord]
	checked    atomic.Bool
}

// expect makes the next check look for the given record.
func (p *storeCheck) expect(w checkpoint.LastRecord) {
	p.lastRecord.Store(&w)
	p.invalidate()
}

// invalidate makes the next check ask the store again.
func (p *storeCheck) invalidate() { p.checked.Store(false) }

func (p *storeCheck) check(ctx context.Context, store objects.Store) error {
	if p.checked.Load() {
		return nil
	}
	err := p.lastRecord.Load().CheckPresent(ctx, store)
	p.checked.Store(err == nil)
	return err
}
