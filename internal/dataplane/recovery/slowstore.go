package recovery

import (
	"cmp"
	"fmt"
	"sync"
	"time"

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
