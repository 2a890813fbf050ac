package supervisor

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func TestAFrozenWorkerHoldsUpTheOthersOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &supervisor{log: slog.New(slog.DiscardHandler), workers: map[workerID]*worker{}}
		w := s.newWorker(&privatepb.WorkerRecord{Spec: &privatepb.WorkerSpec{Orders: &privatepb.Orders{Topology: "t"}}})
		w.run, s.workers[w.id] = &run{alive: true}, w
		answer := func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			w.run.report = &topov1.WorkerReport{ReportId: w.run.reportID}
			w.notify()
		}
		for i, step := range []struct {
			topology string
			answers  bool // after a second
			takes    time.Duration
			fresh    bool
		}{
			{"*", true, time.Second, true},
			{"*", false, reportWait, false},
			{"*", false, 0, false},
			{"t", false, reportWait, false},
			{"*", true, 0, false},
			{"*", true, time.Second, true},
		} {
			start := time.Now()
			if step.answers {
				time.AfterFunc(time.Second, answer)
			}
			resp, err := s.Workers(t.Context(), &privatepb.WorkersRequest{Topology: step.topology})
			if took := time.Since(start); err != nil || took != step.takes || resp.GetWorkers()[0].GetFresh() != step.fresh {
				t.Errorf("call %d took %v, and gave %v, %v", i, took, resp, err)
			}
			time.Sleep(5 * time.Second)
		}
	})
}
