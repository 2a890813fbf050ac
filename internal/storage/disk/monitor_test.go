package disk

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// fake is a disk of 1 GiB under a running monitor.
type fake struct {
	mu       sync.Mutex
	space    Space
	err      error
	delay    time.Duration
	problems []string // each change
}

var roomy = Space{Bytes: 1 << 30, FreeBytes: 1 << 29, Inodes: 1 << 16, FreeInodes: 1 << 15}

func monitored(t *testing.T) *fake {
	f, m := &fake{space: roomy, problems: []string{""}}, NewMonitor("/data")
	m.space = func(string) (Space, error) {
		f.mu.Lock()
		defer f.mu.Unlock()
		return f.space, nil
	}
	m.write = func(string, bool) error {
		f.mu.Lock()
		delay, err := f.delay, f.err
		f.mu.Unlock()
		time.Sleep(delay)
		return err
	}
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		m.Run(ctx, func(s Status) {
			f.mu.Lock()
			defer f.mu.Unlock()
			if s.Problem != f.problems[len(f.problems)-1] {
				f.problems = append(f.problems, s.Problem)
			}
		})
	})
	t.Cleanup(func() {
		stop()
		running.Wait()
		time.Sleep(time.Minute) // for a slow write
	})
	return f
}

// during changes the disk, lets time pass, and returns the problems so far.
func (f *fake) during(d time.Duration, change func(*fake)) []string {
	f.mu.Lock()
	change(f)
	f.mu.Unlock()
	time.Sleep(d)
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.problems[1:]
}

func repair(f *fake) { f.space, f.err, f.delay = roomy, nil, 0 }

func TestEachKindOfProblemIsFoundAndEnds(t *testing.T) {
	for want, spoil := range map[string]func(*fake){
		"of free space":       func(f *fake) { f.space.FreeBytes = 1 << 20 },
		"free inodes":         func(f *fake) { f.space.FreeInodes = 0 },
		"full disk (/data: d": func(f *fake) { f.err = syscall.EDQUOT },
		"read-only":           func(f *fake) { f.err = &os.PathError{Op: "open", Err: syscall.EROFS} },
		"input/output error":  func(f *fake) { f.err = syscall.EIO },
		"hangs":               func(f *fake) { f.delay = 40 * time.Second },
	} {
		synctest.Test(t, func(t *testing.T) {
			f := monitored(t)
			f.during(30*time.Second, spoil)
			if got := f.during(time.Minute, repair); len(got) != 2 || !strings.Contains(got[0], want) || got[1] != "" {
				t.Errorf("got %q, want %q and then none", got, want)
			}
		})
	}
}

func TestBusyOrBoundlessDiskIsNoProblem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if got := monitored(t).during(time.Minute, func(f *fake) { f.space, f.delay = Space{}, 10*time.Second }); len(got) > 0 {
			t.Errorf("got %q", got)
		}
	})
}

func TestDiskAtTheEdgeDoesNotFlap(t *testing.T) {
	for _, swing := range []struct {
		free   int64
		period time.Duration
		most   int
	}{{20 << 20, time.Minute, 1}, {1 << 29, 5 * time.Second, 1}, {1 << 29, 20 * time.Second, 3}} {
		synctest.Test(t, func(t *testing.T) {
			f := monitored(t)
			var got []string
			for range 20 {
				f.during(3*time.Second, func(f *fake) { f.space.FreeBytes = 0 })
				got = f.during(swing.period, func(f *fake) { f.space.FreeBytes = swing.free })
			}
			if len(got) == 0 || len(got) > swing.most {
				t.Errorf("%+v: got %q", swing, got)
			}
		})
	}
}

func TestRealFolder(t *testing.T) {
	dir := t.TempDir()
	found := NewMonitor(dir, dir+"/absent").check(true, false)
	if left, _ := os.ReadDir(dir); found.Problem != "" || found.Room[dir] <= 0 || len(left) > 0 {
		t.Errorf("got %+v, and it left %v", found, left)
	}
	if err := CheckRoom(dir, 1<<61); !errors.Is(err, syscall.ENOSPC) || CheckRoom(dir, 1) != nil {
		t.Errorf("got %v", err)
	}
}
