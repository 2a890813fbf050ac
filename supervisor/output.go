package supervisor

// A worker prints to a named pipe in its folder, and a logger process writes and rotates its log. Package workerlog
// explains why.

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/cluster/program"
	"github.com/topo/topo/internal/cluster/workerlog"
)

const (
	// logCheckEvery is how soon a logger that was killed is replaced.
	logCheckEvery = 250 * time.Millisecond
	// loggerWait is how long a logger has to finish after its worker has ended. A child that left the worker's process
	// group can keep the pipe open.
	loggerWait = 2 * time.Second
	// outputWait is how long a restart waits to read what the dead worker printed.
	outputWait = 5 * time.Second
)

func (w *worker) pipePath() string       { return filepath.Join(w.dir, "output") }
func (w *worker) loggerLockPath() string { return filepath.Join(w.dir, "logger") }

// prepareOutput creates a new pipe. An earlier logger that still runs keeps reading the old pipe.
func (w *worker) prepareOutput() error {
	w.supervisor.sweepingLogs.RLock() // a sweep that began before w was assigned may be about to delete its log
	defer w.supervisor.sweepingLogs.RUnlock()
	return errors.Join(os.RemoveAll(w.loggerLockPath()), workerlog.MakePipe(w.pipePath()))
}

// startLogger starts w's logger, unless one is running.
func (w *worker) startLogger() error {
	lock, err := takeLock(w.loggerLockPath())
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil
	}
	if err != nil {
		return err
	}
	defer lock.Close() // the logger's copy keeps it locked
	return workerlog.StartLogger(w.pipePath(), w.logPath, lock, hostEnv()...)
}

// printsToLog reports whether an adopted worker writes directly to its log file, because an earlier release started it
// without a pipe.
func (w *worker) printsToLog() bool {
	_, err := os.Lstat(w.pipePath())
	return errors.Is(err, fs.ErrNotExist)
}

// maintainLog calls maintain at intervals to keep a worker's output flowing into its log. It uses its own goroutine, so
// that a slow disk delays no kill. stop ends the goroutine and waits for it, unless the disk hangs.
func (w *worker) maintainLog(maintain func() error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for failing := false; wait.Sleep(ctx, logCheckEvery); {
			err := maintain()
			if err != nil && !failing {
				w.log.Warn("cannot keep the worker's log; will keep trying", "error", err)
			}
			failing = err != nil
		}
	}()
	return func() {
		cancel()
		withTimeout(loggerWait, func() struct{} { return <-done })
	}
}

// awaitLogger returns when the logger of a worker that has ended has written its last lines.
func (w *worker) awaitLogger() {
	for giveUp := time.Now().Add(loggerWait); isLocked(w.loggerLockPath()) && time.Now().Before(giveUp); {
		time.Sleep(5 * time.Millisecond)
	}
}

func (w *worker) moveSpooled() error { return workerlog.MoveSpooled(w.logPath) }

// finishSpool moves the last lines of a worker that had no pipe, and removes the spool unless another worker still
// writes to it.
func (w *worker) finishSpool() {
	s, shared := w.supervisor, false
	s.mu.Lock()
	w.run.spooled = false
	for _, other := range s.workers {
		shared = shared || other.logPath == w.logPath && other.run != nil && other.run.spooled
	}
	s.mu.Unlock()
	_ = withTimeout(outputWait, func() error { // what is not moved stays in the spool
		if _, err := os.Stat(workerlog.SpoolOf(w.logPath)); err != nil { // without a spool, all lines are in the log already
			return err
		}
		if err := w.moveSpooled(); err != nil || shared {
			return err
		}
		return os.Remove(workerlog.SpoolOf(w.logPath)) // if this fails, collectLogs removes it
	})
}

// lastOutput returns the last lines that w printed after the mark, with secrets hidden.
func (w *worker) lastOutput(from workerlog.Mark) (text string) {
	workerlog.ReadSince(w.logPath, from, func(r io.Reader) { text = program.LastOutput(r, w.supervisor.secrets.hide) })
	return text
}
