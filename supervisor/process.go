package supervisor

// A worker process has to outlive its supervisor, so nothing ties the two together. The worker has its own process
// group, and prints straight to a file and not down a pipe. It also inherits a locked file. A later supervisor is not
// its parent, and cannot trust a pid, which may have been reused; but it can see whether that lock is still held.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/topo/topo/internal/program"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// maxLogBytes is the size at which a worker's log is rotated. One older log is kept.
	maxLogBytes = 32 << 20
	// logCheckEvery is how often a log's size is looked at.
	logCheckEvery = time.Second
	// adoptedCheckEvery is how often an adopted worker is checked for life.
	adoptedCheckEvery = 250 * time.Millisecond
)

// runProcess starts w as a process and waits for its end.
func (s *supervisor) runProcess(ctx context.Context, w *worker, p *topov1.Program) exit {
	cmd, logStart, err := s.startProcess(ctx, w, p)
	if err != nil {
		return notStarted(err)
	}
	exited := make(chan struct{})
	go func() { // it outlasts a detached watcher, so that an embedding program is left no zombie
		defer close(exited)
		_ = cmd.Wait() // ProcessState says it all
	}()
	logCheck := time.NewTicker(logCheckEvery)
	defer logCheck.Stop()
	for kill := ctx.Done(); ; {
		select {
		case <-kill:
			kill = nil
			program.Kill(cmd.Process.Pid)
		case <-logCheck.C:
			w.capLog()
		case <-s.detached:
			return exit{err: errDetached}
		case <-exited:
			program.Kill(cmd.Process.Pid) // whatever it had started
			_ = os.Remove(w.lockPath())   // in case one of those left the group and holds it still
			w.capLog()
			return exit{status: cmd.ProcessState.String(), output: program.LastOutput(w.logPath, logStart)}
		}
	}
}

// startProcess returns the running process, and where its output starts in the log.
func (s *supervisor) startProcess(ctx context.Context, w *worker, p *topov1.Program) (*exec.Cmd, int64, error) {
	if err := s.fetch(ctx, p); err != nil {
		return nil, 0, err
	}
	secrets, err := s.secrets.load(s.cfg.EnvFile)
	if err != nil {
		return nil, 0, err
	}
	for _, path := range []string{w.binaryPath(), w.logPath} {
		if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
			return nil, 0, err
		}
	}
	lock, err := takeLock(w.lockPath())
	if errors.Is(err, syscall.EWOULDBLOCK) {
		err = fmt.Errorf("an earlier process of this worker still runs: end the one that has %s open", w.lockPath())
	}
	if err != nil {
		return nil, 0, err
	}
	defer lock.Close() // the process's copy keeps it locked

	// Through the link, ps shows the topology's name and not a digest.
	binary, err := s.blobs.Path(p.GetBinary())
	if err != nil {
		return nil, 0, err
	}
	err = errors.Join(os.RemoveAll(w.binaryPath()), os.Link(binary, w.binaryPath()), program.Lay(p, s.blobs, w.workDir()))
	if err != nil {
		return nil, 0, err
	}
	user := s.users.of(w.id.topology)
	if err := errors.Join(user.own(w.dataDir), user.admit(w, p)); err != nil {
		return nil, 0, err
	}
	log, err := os.OpenFile(w.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o640)
	if err != nil {
		return nil, 0, err
	}
	defer log.Close()
	logStart, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, 0, err
	}

	var cmd *exec.Cmd
	err = s.begin(ctx, w, func(ticket string) (pid int, err error) {
		env := slices.Concat(user.env(), secrets, p.GetEnv(), []string{program.WorkerVar + "=" + ticket})
		if cmd, err = program.StartAs(user.credential(), p, w.binaryPath(), w.workDir(), env, log, lock); err != nil {
			return 0, err
		}
		return cmd.Process.Pid, nil
	})
	return cmd, logStart, err
}

// watchAdopted waits for the end of a worker that an earlier supervisor started.
func (s *supervisor) watchAdopted(ctx context.Context, w *worker) exit {
	check := time.NewTicker(adoptedCheckEvery)
	defer check.Stop()
	for status := "ended while its supervisor was away"; ; status = "ended (its status is not known, as it was adopted)" {
		s.mu.Lock()
		pid := int(w.record.GetPid()) // 0 until it reports, if the last supervisor died in the act of starting it
		s.mu.Unlock()

		held := isLocked(w.lockPath())
		gone := !held || pid != 0 && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH)
		if held && (gone || ctx.Err() != nil) {
			program.Kill(pid) // the worker, or children that it left holding the lock
		}
		if gone {
			_ = os.Remove(w.lockPath())
			return exit{status: status, output: program.LastOutput(w.logPath, 0)}
		}
		w.capLog()
		select {
		case <-check.C:
		case <-s.detached:
			return exit{err: errDetached}
		}
	}
}

// takeLock returns the locked file, which stays locked until every copy of its descriptor is closed.
func takeLock(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// isLocked errs towards true, since a worker that is wrongly taken for dead would be doubled.
func isLocked(path string) bool {
	f, err := takeLock(path)
	if err == nil {
		_ = f.Close()
	}
	return err != nil
}

func (w *worker) capLog() {
	if err := rotate(w.logPath, maxLogBytes); err != nil {
		w.log.Warn("cannot rotate the worker's log", "error", err)
	}
}

// rotate copies a log that has outgrown the limit to path.1, and empties it. The copy is whole, so that whoever follows
// the log finds their place in it, unless that is over twice the limit: then it has only the last limit bytes. The writer
// has the file open for appending and need not know. What it writes between the copy and the truncation is lost.
func rotate(path string, limit int64) error {
	info, err := os.Stat(path)
	if err != nil || info.Size() <= limit {
		return nil //nolint:nilerr // a log that someone removed has nothing to rotate
	}
	log, err := os.Open(path)
	if err != nil {
		return err
	}
	defer log.Close()
	old, err := os.OpenFile(path+".1", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o640)
	if err == nil {
		var from int64
		if info.Size() > 2*limit {
			from = info.Size() - limit
		}
		_, err = io.Copy(old, io.NewSectionReader(log, from, 3*limit))
		err = errors.Join(err, old.Close())
	}
	return errors.Join(err, os.Truncate(path, 0)) // above all when the disk is full
}
