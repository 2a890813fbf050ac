package supervisor

import (
	"context"
	"time"
)

// diskJob is one queued operation on a worker's folder.
type diskJob struct {
	done chan struct{}
	err  error // set before done is closed
}

// enqueue runs do once w's earlier jobs are done. Queues are keyed by worker id, so a worker that is forgotten and then
// assigned again waits for the removal of its old folder. The caller holds mu, and do runs without it.
func (w *worker) enqueue(do func() error) *diskJob {
	s, job := w.supervisor, &diskJob{done: make(chan struct{})}
	earlier := s.lastJobs[w.id]
	s.lastJobs[w.id] = job
	s.jobs.Go(func() {
		if earlier != nil {
			<-earlier.done
		}
		job.err = do()
		close(job.done)
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.lastJobs[w.id] == job {
			delete(s.lastJobs, w.id)
		}
	})
	return job
}

// onDisk runs a job for w and waits for it, unless ctx ends first.
func (s *supervisor) onDisk(ctx context.Context, w *worker, do func() error) error {
	s.mu.Lock()
	job := w.enqueue(do)
	s.mu.Unlock()
	return job.wait(ctx)
}

// wait returns the job's error, or ctx's error if ctx ends first. The job still runs in that case.
func (j *diskJob) wait(ctx context.Context) error {
	select {
	case <-j.done:
		return j.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// withTimeout returns the result of do, or the zero value if do takes longer than limit. A call that hangs on a disk
// cannot be interrupted, so its goroutine is left behind.
func withTimeout[T any](limit time.Duration, do func() T) (result T) {
	done := make(chan T, 1)
	go func() { done <- do() }()
	select {
	case result = <-done:
	case <-time.After(limit):
	}
	return result
}
