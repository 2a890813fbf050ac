package topology

import (
	"log/slog"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/internal/dataplane/worker"
	"github.com/topo/topo/internal/observe/losses"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const subjectLosses = "record of losses"

// standaloneRun is one call of [Run]. It also keeps what a supervisor would record about the worker on a cluster.
type standaloneRun struct {
	worker.Runner
	dir      string
	started  time.Time
	losses   *losses.File
	problems *engine.Board
}

func newStandaloneRun(w worker.Runner, dir string, log *slog.Logger) *standaloneRun {
	return &standaloneRun{Runner: w, dir: dir, started: time.Now(), losses: losses.NewFile(dir), problems: engine.NewBoard(log)}
}

// report returns the worker's report, and the losses of this and earlier runs. It first updates the file of losses.
func (r *standaloneRun) report() (*topov1.WorkerReport, []*topov1.Loss) {
	report := &topov1.WorkerReport{
		Phase: topov1.WorkerPhase_WORKER_PHASE_STARTING, Started: timestamppb.New(r.started), Tasks: r.Reports(), Checkpoints: r.Checkpoints(),
	}
	select {
	case <-r.Ready():
		report.Phase = topov1.WorkerPhase_WORKER_PHASE_RUNNING
	default:
	}
	lost, err := r.losses.Update(report)
	r.problems.SetProblem(subjectLosses, err)
	report.Problems = append(r.Problems(), r.problems.Problems()...)
	return report, lost
}

// recordLosses updates the file of losses whenever the engine signals on lost, until stop is called.
func (r *standaloneRun) recordLosses(lost chan struct{}) (stop func()) {
	done := make(chan struct{})
	var recording sync.WaitGroup
	recording.Go(func() {
		for {
			select {
			case <-lost:
				r.report()
			case <-done:
				if len(lost) > 0 {
					r.report()
				}
				return
			}
		}
	})
	return func() {
		close(done)
		recording.Wait()
	}
}

// recordUnacked runs after the end of the run. It records as lost the values left unacked in spouts that cannot replay.
func (r *standaloneRun) recordUnacked() {
	last := &topov1.WorkerReport{Phase: topov1.WorkerPhase_WORKER_PHASE_STOPPED, Started: timestamppb.New(r.started), Tasks: r.Reports()}
	if len(losses.AtRisk(last)) > 0 {
		_, err := r.losses.Update(last)
		r.problems.SetProblem(subjectLosses, err)
	}
}
