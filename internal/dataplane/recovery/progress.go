package recovery

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/dataplane/checkpoint"
	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// progress holds the leader's statistics, which topov1.Checkpoints documents.
type progress struct {
	completed, restores, bytes uint64
	last                       time.Time
	seconds                    metrics.Histogram
	resumed                    *topov1.Resumed
	lastRestores               []*topov1.Restore

	began    time.Time // of the checkpoint in progress, or zero
	waitsFor string
}

// maxRestores is how many of the last restores are reported.
const maxRestores = 10

// noteRunning records when the checkpoint in progress began. The zero time means that there is none.
func (w *Worker) noteRunning(began time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.progress.began, w.progress.waitsFor = began, ""
}

// noteWaitsFor records the component that the checkpoint in progress waits for, if any.
func (w *Worker) noteWaitsFor(component string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.progress.waitsFor = component
}

func (w *Worker) countCheckpoint(content checkpoint.Content, began time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	p := &w.progress
	if p.completed == 0 {
		close(w.first)
	}
	p.completed, p.last, p.bytes = p.completed+1, time.Now(), 0
	p.seconds.Add(p.last.Sub(began).Seconds(), 1)
	for _, part := range content.Parts() {
		p.bytes += uint64(part.Bytes)
	}
}

// noteResumed records the checkpoint that the worker starts from. Restores after the first new checkpoint do not
// replace it.
func (w *Worker) noteResumed(from *checkpoint.Checkpoint, dropped []string) {
	resumed := &topov1.Resumed{
		Checkpoint: uint64(from.Number), Taken: timestamppb.New(from.Time), Store: printable.UTF8(w.store.String()),
		Dropped: dropped,
	}
	if from.Lineage == w.cfg.lineage() {
		resumed.Savepoint = w.cfg.Savepoint
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.progress.completed == 0 {
		w.progress.resumed = resumed
	}
}

func (w *Worker) countRestore(reason string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	p := &w.progress
	p.restores++
	p.lastRestores = slices.Concat(p.lastRestores[max(0, len(p.lastRestores)+1-maxRestores):], // a copy, since reports share it
		[]*topov1.Restore{{Time: timestamppb.Now(), Error: printable.UTF8(reason)}})
}

// FirstCheckpoint returns a channel that is closed once this worker has completed a checkpoint as the leader.
func (w *Worker) FirstCheckpoint() <-chan struct{} { return w.first }

// Checkpoints reports on the topology's checkpoints. It returns nil in every worker but worker 0.
func (w *Worker) Checkpoints() *topov1.Checkpoints {
	if w.leader == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	p := &w.progress
	c := &topov1.Checkpoints{
		Completed: p.completed, Restores: p.restores, Bytes: p.bytes,
		Last: timestamppb.New(p.last), Seconds: p.seconds.Report(0.001, 1000), Resumed: p.resumed,
		IntervalSeconds: w.cfg.Every.Seconds(), WaitsFor: p.waitsFor, LastRestores: p.lastRestores,
	}
	if !p.began.IsZero() {
		c.RunningSeconds = time.Since(p.began).Seconds()
	}
	return c
}
