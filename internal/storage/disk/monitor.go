package disk

import (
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
	// Free space is read at every check. A trial write, which costs a sync, is made less often while all is well.
	checkEvery = time.Second
	writeEvery = 5 * time.Second
	// hangAfter is how long one check may take. A disk that is merely busy takes some seconds.
	hangAfter = 20 * time.Second

	// A problem is over when the disk has had recoveryFactor times its margin free, and has taken every write, for
	// calmFor. If it comes back within relapseWithin, it is for calmAfterRelapse.
	recoveryFactor   = 4
	calmFor          = 10 * time.Second
	calmAfterRelapse = 30 * time.Second
	relapseWithin    = 2 * time.Minute
)

// Status is what a Monitor has found.
type Status struct {
	// Problem is the rest of a sentence about the host, or empty. It stays the same for as long as its cause does.
	Problem string
	// Room holds Space.Room of each folder that could be checked.
	Room map[string]int64
}

// Monitor watches some folders, which may be on different disks. Those that do not exist are skipped.
type Monitor struct {
	dirs    []string
	space   func(dir string) (Space, error)
	write   func(dir string, sync bool) error
	recheck chan struct{}

	problem     string
	calmAt      time.Time // when the problem is over, if no check fails before
	recoveredAt time.Time
	calm        time.Duration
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
		troubled := m.problem != ""
		write := troubled || !time.Now().Before(writeAt)
		if write {
			writeAt = time.Now().Add(writeEvery)
		}
		checked := make(chan Status, 1)
		go func() { checked <- m.check(write, troubled) }() // which nothing can end while its disk hangs
		select {
		case found := <-checked:
			report(m.judge(found))
		case <-time.After(hangAfter):
			report(m.judge(Status{Problem: fmt.Sprintf("has a disk that hangs (a write in %s has taken over %v)", m.dirs[0], hangAfter)}))
			select {
			case <-checked:
				m.calmAt = time.Now().Add(m.calm)
			case <-ctx.Done():
			}
		case <-ctx.Done():
			select { // so that no trial file comes after the owner has given the folder up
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

// judge keeps a problem up until the disk has been well for a while, so that a disk at the edge does not flap.
func (m *Monitor) judge(found Status) Status {
	switch now := time.Now(); {
	case found.Problem != "":
		if m.problem == "" {
			m.calm = calmFor
			if now.Sub(m.recoveredAt) < relapseWithin {
				m.calm = calmAfterRelapse
			}
		}
		m.problem, m.calmAt = found.Problem, now.Add(m.calm)
	case m.problem != "" && !now.Before(m.calmAt):
		m.problem, m.recoveredAt = "", now
	}
	return Status{Problem: m.problem, Room: found.Room}
}

// check returns the problem of the first folder that has one now. A disk that is troubled already needs more free.
func (m *Monitor) check(write, troubled bool) Status {
	found, synced := Status{Room: map[string]int64{}}, map[int64]bool{}
	for _, dir := range m.dirs {
		space, err := m.space(dir)
		if errors.Is(err, fs.ErrNotExist) && dir != m.dirs[0] {
			continue
		}
		found.Room[dir] = space.Room()
		if found.Problem == "" {
			found.Problem = shortage(dir, space, troubled)
		}
		if err == nil && write && found.Problem == "" {
			err = m.write(dir, !synced[space.Bytes]) // folders on disks of one size are taken to share the disk
			synced[space.Bytes] = true
		}
		if err != nil && found.Problem == "" {
			found.Problem = describe(dir, err)
		}
	}
	found.Problem = printable.UTF8(found.Problem)
	return found
}

func shortage(dir string, s Space, troubled bool) string {
	factor := int64(1)
	if troubled {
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
	_ = os.Remove(path) // the next trial writes over one that stays
	return errors.Join(err, f.Close())
}
