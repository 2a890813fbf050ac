package disk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/base/wait"
)

const (
	// Free space is read at every check. A test write, which costs a sync, is made less often while all is well.
	checkEvery = time.Second
	writeEvery = 5 * time.Second
	// hangAfter is how long one check may take. A disk that is merely busy takes some seconds.
	hangAfter = 20 * time.Second

	// A problem clears when the disk has had recoveryFactor times its margin free, and has accepted every write, for
	// stableFor. If the problem returns within recurrenceWindow, that period is stableAfterRecurrence instead.
	recoveryFactor        = 4
	stableFor             = 10 * time.Second
	stableAfterRecurrence = 30 * time.Second
	recurrenceWindow      = 2 * time.Minute
)

// Status is what a Monitor has found.
type Status struct {
	// Problem is empty, or completes a sentence about the host, as in "has a full disk". The text does not change
	// while its cause lasts.
	Problem string
	// Room holds Space.Room of each folder that could be checked.
	Room map[string]int64
}

// Monitor watches folders, which may be on different disks. A folder that does not exist is skipped, unless it is the
// first.
type Monitor struct {
	dirs    []string
	space   func(dir string) (Space, error)
	write   func(dir string, sync bool) error
	recheck chan struct{}

	problem      string
	clearsAt     time.Time // when the problem clears, unless a check fails before then
	recoveredAt  time.Time
	stablePeriod time.Duration
}

// NewMonitor returns a monitor of dirs.
func NewMonitor(dirs ...string) *Monitor {
	return &Monitor{dirs: dirs, space: SpaceOf, write: tryWrite, recheck: make(chan struct{}, 1)}
}

// Recheck asks for a check now, as after a write that has failed. Any goroutine may call it.
func (m *Monitor) Recheck() { wait.Wake(m.recheck) }

// Run calls report after every check, until ctx ends.
func (m *Monitor) Run(ctx context.Context, report func(Status)) {
	var writeAt time.Time
	for ctx.Err() == nil {
		recovering := m.problem != ""
		write := recovering || !time.Now().Before(writeAt)
		if write {
			writeAt = time.Now().Add(writeEvery)
		}
		checked := make(chan Status, 1)
		go func() { checked <- m.check(write, recovering) }() // a check on a hung disk cannot be interrupted
		select {
		case found := <-checked:
			report(m.debounce(found))
		case <-time.After(hangAfter):
			report(m.debounce(Status{Problem: fmt.Sprintf("has a disk that hangs (a write in %s has taken over %v)", m.dirs[0], hangAfter)}))
			select {
			case <-checked:
				m.clearsAt = time.Now().Add(m.stablePeriod)
			case <-ctx.Done():
			}
		case <-ctx.Done():
			select { // so that no probe file appears after the owner has released the folder
			case <-checked:
			case <-time.After(checkEvery):
			}
		}
		select {
		case <-time.After(checkEvery):
		case <-m.recheck:
			writeAt = time.Time{}
		case <-ctx.Done():
		}
	}
}

// debounce keeps reporting a problem until the disk has been healthy for a while, so that a nearly full disk does not
// flap.
func (m *Monitor) debounce(found Status) Status {
	switch now := time.Now(); {
	case found.Problem != "":
		if m.problem == "" {
			m.stablePeriod = stableFor
			if now.Sub(m.recoveredAt) < recurrenceWindow {
				m.stablePeriod = stableAfterRecurrence
			}
		}
		m.problem, m.clearsAt = found.Problem, now.Add(m.stablePeriod)
	case m.problem != "" && !now.Before(m.clearsAt):
		m.problem, m.recoveredAt = "", now
	}
	return Status{Problem: m.problem, Room: found.Room}
}

// check returns the current problem of the first folder that has one. A recovering disk needs more free space.
func (m *Monitor) check(write, recovering bool) Status {
	found, synced := Status{Room: map[string]int64{}}, map[int64]bool{}
	for _, dir := range m.dirs {
		space, err := m.space(dir)
		if errors.Is(err, fs.ErrNotExist) && dir != m.dirs[0] {
			continue
		}
		found.Room[dir] = space.Room()
		found.Problem = cmp.Or(found.Problem, shortage(dir, space, recovering))
		if err == nil && write && found.Problem == "" {
			err = m.write(dir, !synced[space.Bytes]) // sync each disk once; equal sizes are taken to mean the same disk
			synced[space.Bytes] = true
		}
		if err != nil && found.Problem == "" {
			found.Problem = describe(dir, err)
		}
	}
	found.Problem = printable.UTF8(found.Problem)
	return found
}

func shortage(dir string, s Space, recovering bool) string {
	factor := int64(1)
	if recovering {
		factor = recoveryFactor
	}
	switch {
	case s.Bytes > 0 && s.FreeBytes < factor*s.byteMargin():
		return fmt.Sprintf("has a full disk (%s needs %s of free space)", dir, humanize.IBytes(uint64(recoveryFactor*s.byteMargin())))
	case s.Inodes > 0 && s.FreeInodes < factor*s.inodeMargin():
		return fmt.Sprintf("has a full disk (%s needs %d free inodes)", dir, recoveryFactor*s.inodeMargin())
	default:
		return ""
	}
}

func describe(dir string, err error) string {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	switch {
	case IsFull(err):
		return fmt.Sprintf("has a full disk (%s: %v)", dir, err)
	case errors.Is(err, syscall.EROFS):
		return fmt.Sprintf("has a read-only disk (%s)", dir)
	default:
		return fmt.Sprintf("cannot write to its disk (%s: %v)", dir, err)
	}
}

// tryWrite makes a small file in dir, and removes it again.
func tryWrite(dir string, sync bool) error {
	path := filepath.Join(dir, ".probe")
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(make([]byte, 4<<10))
	if err == nil && sync {
		err = f.Sync()
	}
	_ = os.Remove(path) // if the file stays, the next test write overwrites it
	return errors.Join(err, f.Close())
}
