package supervisor

// Nothing that waits for the disk is done under the supervisor's mutex, so a slow disk holds up no orders, fences or
// reports. Instead each worker has a queue of jobs, which run one after another, beside those of other workers.

import (
	"context"
	"time"
)

// diskJob is some work in a worker's folder.
type diskJob struct {
	done chan struct{}
	err  error // set before done is closed
}

// enqueue has do called once w's earlier jobs are done. The queue goes by the id, so a worker that is forgotten and
// assigned again waits for the removal of its folder. The caller holds mu, and do does not.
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

// wait returns the job's error, or ctx's if that ends first. The job then goes on.
func (j *diskJob) wait(ctx context.Context) error {
	select {
	case <-j.done:
		return j.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// within returns what do returns, or the zero value if that takes too long. A call that hangs on a disk cannot be ended,
// so it is left behind.
func within[T any](limit time.Duration, do func() T) (result T) {
	done := make(chan T, 1)
	go func() { done <- do() }()
	select {
	case result = <-done:
	case <-time.After(limit):
	}
	return result
}
