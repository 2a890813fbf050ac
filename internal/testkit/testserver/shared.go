package testserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

var sharedKinds = []*kind{kafkaKind, hbaseKind, etcdKind, elasticsearchKind}

// Up starts the shared servers with empty data, replacing any that are running, and returns when all are ready. They
// outlive the calling process.
func Up(ctx context.Context, progress io.Writer) error {
	return eachShared(ctx, sharedKinds, func(s shared) error {
		if err := s.stop(ctx, io.Discard); err != nil {
			return err
		}
		return s.start(ctx, detached, progress)
	})
}

// Add starts those of the shared servers that are not running, and leaves the others and their data alone.
// They outlive the calling process.
func Add(ctx context.Context, progress io.Writer) error {
	_, err := startMissing(ctx, detached, progress)
	return err
}

// Down stops the shared servers and removes their data.
func Down(ctx context.Context, progress io.Writer) error {
	return eachShared(ctx, sharedKinds, func(s shared) error { return s.stop(ctx, progress) })
}

// With calls f while the shared servers run. It starts those that are not running, and stops only those afterwards.
func With(ctx context.Context, progress io.Writer, f func() error) error {
	started, err := startMissing(ctx, tethered, progress)
	if err == nil {
		err = f()
	}
	ctx = context.WithoutCancel(ctx)
	return errors.Join(err, eachShared(ctx, started, func(s shared) error { return s.stop(ctx, progress) }))
}

// startMissing starts the shared servers that are not running. It returns those that it tried to start, even on error.
func startMissing(ctx context.Context, life lifetime, progress io.Writer) (started []*kind, err error) {
	var mu sync.Mutex
	err = eachShared(ctx, sharedKinds, func(s shared) error {
		if pid, err := s.pid(); err != nil || pid != 0 {
			return err
		}
		mu.Lock()
		started = append(started, s.kind)
		mu.Unlock()
		return s.start(ctx, life, progress)
	})
	return started, err
}

// eachShared calls f for all kinds concurrently, under a lock that keeps other processes from starting or stopping them.
func eachShared(ctx context.Context, kinds []*kind, f func(shared) error) error {
	root, err := cacheDir("services")
	if err != nil {
		return err
	}
	unlock, err := lock(ctx, filepath.Join(root, "lock"))
	if err != nil {
		return err
	}
	defer unlock()
	errs := make([]error, len(kinds))
	var wg sync.WaitGroup
	for i, k := range kinds {
		wg.Go(func() { errs[i] = f(shared{kind: k, dir: filepath.Join(root, k.name)}) })
	}
	wg.Wait()
	return errors.Join(errs...)
}

// shared is the instance of a kind that listens on the kind's fixed ports.
//
// The server inherits a lock on its pid file, so the file is locked exactly as long as the server lives. A recorded pid
// that another process has since reused is therefore never signalled.
type shared struct {
	kind *kind
	dir  string
}

func (s shared) pidPath() string { return filepath.Join(s.dir, "pid") }

func (s shared) start(ctx context.Context, life lifetime, progress io.Writer) error {
	began := time.Now()
	in, err := newInstance(ctx, s.kind, s.dir, s.kind.ports)
	if err != nil {
		return err
	}
	p, err := s.launch(in, life)
	if err != nil {
		return err
	}
	if err := in.awaitReady(ctx, p); err != nil {
		return err
	}
	fmt.Fprintf(progress, "%-13s ready at %s after %v (log: %s)\n",
		s.kind.name, in.addr(), time.Since(began).Round(time.Second), in.logPath())
	return nil
}

func (s shared) launch(in *instance, life lifetime) (*process, error) {
	pidFile, err := os.Create(s.pidPath())
	if err != nil {
		return nil, err
	}
	defer pidFile.Close() // without unlocking: the lock stays with the server's copy of the descriptor
	if err := syscall.Flock(int(pidFile.Fd()), syscall.LOCK_EX); err != nil {
		return nil, fmt.Errorf("lock %s: %w", s.pidPath(), err)
	}
	p, err := in.launch(life, pidFile)
	if err != nil {
		return nil, err
	}
	if _, err := fmt.Fprint(pidFile, p.Pid); err != nil {
		p.kill()
		return nil, err
	}
	return p, nil
}

// pid returns the server's process id, or 0 if it is not running.
func (s shared) pid() (int, error) {
	text, err := os.ReadFile(s.pidPath())
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	l := flock.New(s.pidPath())
	defer l.Close()
	if free, err := l.TryLock(); err != nil || free {
		return 0, err
	}
	pid, err := strconv.Atoi(string(text))
	if err != nil || pid <= 0 {
		return 0, fmt.Errorf("%s runs, but %s does not hold its pid: stop it by hand", s.kind.name, s.pidPath())
	}
	return pid, nil
}

// stop kills the server outright, since its data is thrown away.
func (s shared) stop(ctx context.Context, progress io.Writer) error {
	pid, err := s.pid()
	if err != nil {
		return err
	}
	if pid != 0 {
		if err := s.kill(ctx, pid); err != nil {
			return fmt.Errorf("stop %s: %w", s.kind.name, err)
		}
		fmt.Fprintf(progress, "%-13s stopped\n", s.kind.name)
	}
	return os.RemoveAll(s.dir)
}

// kill kills the server's process group. It waits for the ports as well as for the lock, because a dying process closes
// its descriptors one at a time.
func (s shared) kill(ctx context.Context, pid int) error {
	if err := syscall.Kill(-pid, syscall.SIGKILL); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	unlock, err := lock(ctx, s.pidPath())
	if err != nil {
		return err
	}
	defer unlock()
	return awaitFree(ctx, s.kind.ports...)
}
