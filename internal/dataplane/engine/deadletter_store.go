package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/observe/metrics"
)

const (
	// maxOutcomeBytes bounds the recorded outcomes of replays. Past it, a replay counts some failures as successes.
	maxOutcomeBytes = 1 << 30
	// maxLetterPause is the longest pause of the writer between two syncs.
	maxLetterPause = 10 * time.Millisecond
	// slowBackupAfter is how long dead letters may wait for the checkpoint store before that is a problem.
	slowBackupAfter = 3 * time.Second
)

// letterStore is a worker's access to its host's dead letters. One goroutine writes the dead letters of all tasks, with
// one sync for all that have arrived, so that no task waits for the disk. A second goroutine keeps the store consistent
// with the checkpoints.
type letterStore struct {
	worker            *Worker
	dir               string
	backup            *deadletter.Backup
	letters, outcomes *deadletter.Writer
	running           sync.WaitGroup

	// submitted has room for maxSubmittedGroups from each task, so a send never blocks.
	submitted chan *letterGroup

	tried     chan struct{} // closed when open has returned for the first time
	opened    atomic.Bool   // open has succeeded
	oldest    atomic.Pointer[deadletter.Moment]
	committed chan struct{}
}

// Backup returns the copy of the host's dead letters in the checkpoint store, or nil if there is none.
func (cfg *Config) Backup() *deadletter.Backup {
	host := cfg.HostID
	if cfg.Standalone {
		host = ""
	}
	return deadletter.NewBackup(deadletter.Dir(cfg.Dir), host, cfg.LetterBackup, cfg.Topology)
}

func newLetterStore(w *Worker) *letterStore {
	dir := deadletter.Dir(w.cfg.Dir)
	return &letterStore{
		worker: w, dir: dir, backup: w.cfg.Backup(),
		letters:   deadletter.NewWriter(dir, w.cfg.MaxLetterBytes),
		outcomes:  deadletter.NewWriter(deadletter.OutcomeDir(dir), maxOutcomeBytes),
		submitted: make(chan *letterGroup, maxSubmittedGroups*len(w.layout.placements)), committed: make(chan struct{}, 1),
		tried: make(chan struct{}),
	}
}

func (s *letterStore) start() {
	s.running.Go(func() { s.write(s.worker.ctx) })
	s.running.Go(func() { s.maintain(s.worker.ctx) })
}

// close waits for the two goroutines, and must be called after the worker's context has ended. Dead letters that were
// not stored have not been acked either.
func (s *letterStore) close() error {
	s.running.Wait()
	return errors.Join(s.letters.Close(), s.outcomes.Close())
}

// write stores the groups as they come. While the store is full, or the disk or the backup fails, it retries, and adds the
// groups that have come meanwhile.
func (s *letterStore) write(ctx context.Context) {
	for {
		var groups []*letterGroup
		select {
		case g := <-s.submitted:
			groups = append(groups, g)
		case <-ctx.Done():
			return
		}
		var began time.Time
		durable := retry(ctx, func() error {
			for len(s.submitted) > 0 {
				groups = append(groups, <-s.submitted)
			}
			began = time.Now()
			return s.store(ctx, groups)
		}, s.reportToWaiting)
		if !durable {
			return
		}
		for _, g := range groups {
			g.task.awaitedGroups.Add(-1)
			close(g.done)
			wait.Wake(g.task.wake)
		}
		// Syncs cost CPU too. Without a pause, a steady trickle of dead letters would keep a core busy with them.
		if pause := min(3*time.Since(began), maxLetterPause); pause > 0 {
			wait.Sleep(ctx, pause)
		}
	}
}

// reportToWaiting shows an error of the writer as a problem of each task whose group is being written, or is queued.
func (s *letterStore) reportToWaiting(err error) {
	for _, t := range s.worker.local {
		if t.awaitedGroups.Load() > 0 {
			t.setLetterProblem(err)
		}
	}
}

// setLetterProblem shows an error that is being retried, under a subject that tells the checkpoint store from the
// host's disk. A nil error clears both subjects.
func (t *Task) setLetterProblem(err error) {
	var local, backup error
	if errors.Is(err, deadletter.ErrBackup) {
		backup = fmt.Errorf("%w; retrying", err)
	} else {
		local = err
	}
	t.SetProblem(metrics.SubjectLetters, local)
	t.SetProblem(metrics.SubjectLetterBackup, backup)
}

// watchBackup makes a call to the checkpoint store, and calls report periodically while the call is slow. A request to
// a store that hangs takes a minute or more to fail.
func (s *letterStore) watchBackup(ctx context.Context, call func(context.Context) error, report func(error)) error {
	if s.backup == nil {
		return call(ctx)
	}
	done := make(chan error, 1)
	go func() { done <- call(ctx) }()
	for slow := time.Tick(slowBackupAfter); ; {
		select {
		case err := <-done:
			return err
		case <-slow:
			report(s.backup.Wrap(fmt.Errorf("no answer for over %s", slowBackupAfter)))
		}
	}
}

// store makes groups durable. It removes the dead letters that it has appended from the groups, so that a retry after a
// failed backup does not append them twice.
func (s *letterStore) store(ctx context.Context, groups []*letterGroup) error {
	var letters, outcomes []deadletter.Letter
	needsBackup := false
	for _, g := range groups {
		letters, outcomes = append(letters, g.letters...), append(outcomes, g.outcomes...)
		needsBackup = needsBackup || g.count > 0
	}
	if err := s.completeStamps(ctx, letters); err != nil {
		return s.backup.Wrap(err)
	}
	if err := s.letters.Append(letters); err != nil {
		return err
	}
	if err := s.outcomes.Append(outcomes); err != nil {
		s.worker.log.Warn("a replay will count some dead letters as successes that were not", "error", err)
	}
	for _, g := range groups {
		g.letters, g.outcomes = nil, nil
	}
	if !needsBackup {
		return nil
	}
	return s.watchBackup(ctx, s.backup.Sync, s.reportToWaiting)
}

// completeStamps fills in the stamps of a revision without state that is on trial.
func (s *letterStore) completeStamps(ctx context.Context, letters []deadletter.Letter) error {
	trialStamp := s.worker.cfg.TrialStamp
	if trialStamp == nil || len(letters) == 0 {
		return nil
	}
	var now *deadletter.Stamp
	err := s.watchBackup(ctx, func(ctx context.Context) (err error) {
		now, err = trialStamp(ctx)
		return err
	}, s.reportToWaiting)
	for i, l := range letters {
		letters[i].Written = nil
		if now != nil && l.Written != nil {
			letters[i].Written = &deadletter.Stamp{Timeline: now.Timeline, Moment: now.Moment, Spout: l.Written.Spout}
		}
	}
	return err
}

// maintain opens the store. It then deletes replayed dead letters once no retained checkpoint is older than their
// replay.
func (s *letterStore) maintain(ctx context.Context) {
	noteTried := sync.OnceFunc(func() { close(s.tried) })
	opened := retry(ctx, func() error { return s.open(ctx) }, func(err error) {
		s.report(err)
		s.opened.Store(err == nil)
		noteTried()
	})
	if !opened {
		return
	}
	var forgotten deadletter.Moment
	for {
		select {
		case <-s.committed:
		case <-ctx.Done():
			return
		}
		if oldest := *s.oldest.Load(); oldest != forgotten {
			err := s.forget(ctx, oldest)
			s.report(err)
			if err == nil {
				forgotten = oldest
			}
		}
	}
}

// report shows an error of maintain as a problem of the worker's replay spout.
func (s *letterStore) report(err error) {
	if w := s.worker; w.ctx.Err() == nil {
		w.tasks[w.layout.byName[deadletter.QueueSpout][w.cfg.Self].id].setLetterProblem(err)
	}
}

// open prepares the store for replays. It undoes the dead letters and replays that came after the restored checkpoint,
// and reconciles the folder with its backup.
func (s *letterStore) open(ctx context.Context) error {
	cfg := &s.worker.cfg
	if a := cfg.Attempt; a != nil {
		if err := deadletter.Resume(ctx, s.dir, a.Timeline); err != nil {
			return err
		}
		if cfg.Self == 0 {
			if err := s.backup.Publish(ctx, a.Timeline); err != nil {
				return s.backup.Wrap(err)
			}
		}
	}
	switch {
	case s.backup == nil:
		return deadletter.Unregister(s.dir)
	case !cfg.Standalone && cfg.Attempt == nil && deadletter.IsEmpty(s.dir): // nothing needs the checkpoint store yet
		return s.backup.Register(ctx)
	}
	return s.backup.Recover(ctx) // the supervisors recover other hosts, since they know which are lost
}

func (s *letterStore) forget(ctx context.Context, oldest deadletter.Moment) error {
	t := s.worker.cfg.Attempt.Timeline
	t.Now = oldest
	n, err := deadletter.ForgetReplayed(ctx, s.dir, t)
	if n == 0 || err != nil {
		return err
	}
	return s.backup.Sync(ctx)
}

// SetOldestCheckpoint tells the worker of the oldest checkpoint that a restore may still go back to.
func (w *Worker) SetOldestCheckpoint(oldest deadletter.Moment) {
	w.letters.oldest.Store(&oldest)
	wait.Wake(w.letters.committed)
}
