package supervisor

// A worker process must outlive its supervisor, so nothing ties the two together. The worker has its own process group,
// and prints to an equally independent logger (output.go). It also inherits a locked file. A later supervisor is not
// the worker's parent, and cannot trust a pid, which may have been reused. It checks whether the lock is still held
// instead.

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/cluster/program"
	"github.com/topo/topo/internal/cluster/workerlog"
	"github.com/topo/topo/internal/storage/disk"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// adoptedCheckEvery is how often an adopted worker is checked for life.
	adoptedCheckEvery = 250 * time.Millisecond
	// dumpWait is how long a worker that hung at its start has to print its stacks, before it is killed outright.
	dumpWait = 3 * time.Second
)

// runProcess starts w as a process and waits for its end.
func (s *supervisor) runProcess(ctx context.Context, w *worker, p *topov1.Program) exit {
	cmd, logStart, err := s.startProcess(ctx, w, p)
	if err != nil {
		return notStarted(err)
	}
	exited := make(chan struct{})
	go func() { // reap the process even after Run returns, to leave no zombie
		defer close(exited)
		_ = cmd.Wait() // the result is in ProcessState
	}()
	stopMaintaining := w.maintainLog(w.startLogger)
	var overdue <-chan time.Time
	for kill := ctx.Done(); ; {
		select {
		case <-kill:
			kill, overdue = nil, time.After(s.askForStacks(w, cmd.Process.Pid))
		case <-overdue:
			program.Kill(cmd.Process.Pid)
		case <-s.detached.Done():
			stopMaintaining()
			return exit{err: errDetached}
		case <-exited:
			program.Kill(cmd.Process.Pid) // kill any children that it has left
			stopMaintaining()
			return s.cleanUpAfter(w, cmd.ProcessState.String(), logStart)
		}
	}
}

// askForStacks makes a worker print its stacks, if it is being killed because it hung at its start. It returns how long
// to wait for them.
func (s *supervisor) askForStacks(w *worker, pid int) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w.run.hung == nil || pid <= 1 {
		return 0
	}
	_ = errors.Join(syscall.Kill(pid, syscall.SIGQUIT), syscall.Kill(pid, syscall.SIGCONT)) // it may have just ended
	return dumpWait
}

// cleanUpAfter cleans up after w's process has ended, and returns its exit.
func (s *supervisor) cleanUpAfter(w *worker, status string, logStart workerlog.Mark) exit {
	s.mu.Lock()
	w.enqueue(func() error { return os.Remove(w.lockPath()) }) // a child outside the group may still hold the lock
	ordered, spooled := w.run.stop.given(), w.run.spooled
	s.mu.Unlock()
	if spooled {
		w.finishSpool()
	}
	output := withTimeout(outputWait, func() string {
		if !spooled {
			w.awaitLogger()
		}
		if ordered {
			return ""
		}
		return w.lastOutput(logStart)
	})
	return exit{status: status, output: output}
}

// startProcess returns the running process, and where its output starts in the log.
func (s *supervisor) startProcess(ctx context.Context, w *worker, p *topov1.Program) (
	cmd *exec.Cmd, logStart workerlog.Mark, _ error,
) {
	if err := s.fetch(ctx, p); err != nil {
		return nil, logStart, err
	}
	env, given, err := s.workerEnv(w.id.topology, p)
	if err != nil {
		return nil, logStart, err
	}
	user := s.users.of(w.id.topology)
	if err := s.onDisk(ctx, w, func() error { return s.rememberSecrets(w.id.topology, given) }); err != nil {
		return nil, logStart, err
	}
	if err := s.onDisk(ctx, w, func() error { return s.layOut(w, p, user) }); err != nil {
		return nil, logStart, err
	}
	err = s.begin(ctx, w, func(ticket string) (pid int, err error) {
		logStart = workerlog.End(w.logPath)
		if cmd, err = w.spawn(p, user, slices.Concat(env, []string{program.WorkerVar + "=" + ticket})); err != nil {
			return 0, err
		}
		return cmd.Process.Pid, nil
	})
	return cmd, logStart, err
}

// layOut prepares w's folder for a start.
func (s *supervisor) layOut(w *worker, p *topov1.Program, user *account) error {
	if err := os.MkdirAll(filepath.Dir(w.binaryPath()), 0o750); err != nil {
		return err
	}
	if err := checkUnlocked(w.lockPath()); errors.Is(err, syscall.EWOULDBLOCK) {
		return fmt.Errorf("an earlier process of this worker still runs: end the one that has %s open", w.lockPath())
	} else if err != nil {
		return err
	}

	// The binary is run through a link, so that ps shows the topology's name instead of a digest.
	binary, err := s.blobs.Path(p.GetBinary())
	if err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(w.binaryPath()), os.Link(binary, w.binaryPath()), s.layFiles(w, p)); err != nil {
		return err
	}
	return errors.Join(user.own(w.dataDir), user.grantAccess(w, p), w.prepareOutput())
}

// layFiles copies p's files to w's working folder, unless they would fill the disk. A restart only replaces the files,
// so it needs no check for room.
func (s *supervisor) layFiles(w *worker, p *topov1.Program) (err error) {
	var digests []string
	var need int64
	for _, f := range p.GetFiles() {
		size, _ := s.blobs.Size(f.GetSha256()) // Lay reports a blob that is missing
		digests, need = append(digests, f.GetSha256()), need+size
	}
	if _, absent := os.Stat(w.workDir()); absent != nil {
		err = disk.CheckRoom(w.dir, need)
	}
	if err == nil {
		err = program.Lay(p, s.blobs.Store, w.workDir())
	}
	s.noteShortage(err, "workers", digests...)
	return err
}

// spawn starts w's logger and its process.
func (w *worker) spawn(p *topov1.Program, user *account, env []string) (*exec.Cmd, error) {
	lock, err := takeLock(w.lockPath())
	if err != nil {
		return nil, err
	}
	defer lock.Close() // the process's copy keeps it locked
	output, err := workerlog.OpenPipe(w.pipePath())
	if err != nil {
		return nil, err
	}
	defer output.Close()
	if err := w.startLogger(); err != nil {
		return nil, err
	}
	cmd, err := program.StartAs(user.credential(), p, w.binaryPath(), w.workDir(), env, output, lock)
	if err != nil {
		// Drop the error's type, or a refusal to execute the binary would count as a fault of the disk.
		return nil, errors.New(err.Error())
	}
	return cmd, nil
}

// watchAdopted waits for the end of a worker that an earlier supervisor started.
func (s *supervisor) watchAdopted(ctx context.Context, w *worker) exit {
	s.mu.Lock()
	maintain := w.startLogger
	if w.run.spooled {
		maintain = w.moveSpooled
	}
	s.mu.Unlock()
	s.presumeSecrets(w)
	stopMaintaining := w.maintainLog(maintain)
	var killAt time.Time
	for status := statusUnattended; ; status = "ended (its status is not known, as it was adopted)" {
		s.mu.Lock()
		// The pid is 0 until the worker reports, if the last supervisor died while starting it.
		pid := int(w.record.GetPid())
		s.mu.Unlock()

		held := isLocked(w.lockPath())
		gone := !held || pid != 0 && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH)
		if !gone && ctx.Err() != nil && killAt.IsZero() {
			killAt = time.Now().Add(s.askForStacks(w, pid))
		}
		if held && (gone || !killAt.IsZero() && !time.Now().Before(killAt)) {
			program.Kill(pid) // the worker, or children that it left holding the lock
		}
		if gone {
			stopMaintaining()
			return s.cleanUpAfter(w, status, workerlog.Mark{})
		}
		if !wait.Sleep(s.detached, adoptedCheckEvery) {
			stopMaintaining()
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

// checkUnlocked returns syscall.EWOULDBLOCK if a process holds the lock.
func checkUnlocked(path string) error {
	f, err := takeLock(path)
	if err != nil {
		return err
	}
	// Unlock explicitly. Closing alone would leave the file locked in a child that another goroutine has just forked.
	return errors.Join(syscall.Flock(int(f.Fd()), syscall.LOCK_UN), f.Close())
}

// isLocked reports whether a process holds the lock. It returns true after any error, because a worker that is wrongly
// considered dead would be started twice.
func isLocked(path string) bool { return checkUnlocked(path) != nil }
