package supervisor

// The supervisor reports the state of its disk in its Host record, and the scheduler moves work accordingly.

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/rpc/privatepb"
	"github.com/topo/topo/internal/storage/disk"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// moveWait is how long a worker that cannot start because of the disk waits to be moved, before that counts as a
	// failed start.
	moveWait = 10 * time.Second
	// A blob that did not fit is tried again once there is room for it, but no sooner than retryBlobAfter. After
	// forgetBlobAfter it is tried again regardless, because a quota does not show in the free space.
	retryBlobAfter  = 10 * time.Second
	forgetBlobAfter = 10 * time.Minute
	// firstCheckWait is how long the host's first registration waits for the first check of the disk.
	firstCheckWait = time.Second
)

// shortage describes a blob that did not fit on the disk.
type shortage struct {
	dir   string
	need  int64 // the free bytes that dir needs
	since time.Time
}

func (s *supervisor) newMonitor() *disk.Monitor {
	in := func(name string) string { return filepath.Join(s.dir, name) } // each may be a disk of its own
	return disk.NewMonitor(s.dir, in("topologies"), in("workers"), in("blobs"), in("logs"))
}

// register keeps the host listed in etcd, with what is known of its disk, until ctx ends.
func (s *supervisor) register(ctx context.Context, registered func()) error {
	host := s.host
	select {
	case host = <-s.hostUpdates:
	case <-time.After(firstCheckWait):
	}
	return s.mirror.Register(ctx, s.log, host, s.hostUpdates, registered)
}

// watchDisk checks the disk until ctx ends. It sends register a new Host after the first check, and whenever the result
// changes.
func (s *supervisor) watchDisk(ctx context.Context) {
	var last *topov1.Host
	log := s.queuedLog() // the log may be on the disk that hangs
	s.monitor.Run(ctx, func(found disk.Status) {
		host := proto.CloneOf(s.host)
		host.Problem, host.NoRoomFor = found.Problem, s.noteDiskStatus(found)
		if proto.Equal(host, last) {
			return
		}
		select {
		case <-s.hostUpdates: // discard an update that is now out of date
		default:
		}
		s.hostUpdates <- host
		if found.Problem != "" && found.Problem != last.GetProblem() {
			log.Error("taking no work, because this host " + found.Problem)
		} else if found.Problem == "" && last.GetProblem() != "" {
			log.Info("the disk has recovered, so this host takes work again")
		}
		last = host
	})
}

// noteDiskStatus records the result of a check, and returns the digests of the blobs that there is still no room for.
func (s *supervisor) noteDiskStatus(found disk.Status) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.room = found.Room
	if found.Problem != s.diskProblem {
		s.diskProblem = found.Problem
		wait.Wake(s.publish)
		for _, w := range s.workers {
			if w.diskFailure && found.Problem == "" {
				w.startAt = time.Time{}
				wait.Wake(s.reconcile)
			}
		}
	}
	maps.DeleteFunc(s.shortages, func(_ string, short shortage) bool {
		age := time.Since(short.since)
		return age > forgetBlobAfter || age > retryBlobAfter && found.Room[short.dir] >= short.need
	})
	return slices.Sorted(maps.Keys(s.shortages))
}

// noteShortage records that the blobs did not fit into one of the supervisor's folders, if err says so.
func (s *supervisor) noteShortage(err error, folder string, digests ...string) {
	if !disk.IsFull(err) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	short := shortage{dir: filepath.Join(s.dir, folder), since: time.Now()}
	short.need = 2*s.room[short.dir] + 1 // a guess, in case the size is not known
	if refusal, ok := errors.AsType[disk.NoRoomError](err); ok {
		short.need = refusal.Need
	}
	for _, digest := range digests {
		s.shortages[digest] = short
	}
}

// launchOrMove is like launch, but does not count the first failure of the disk against the worker at once. It reports
// the failure to nimbus and waits, because nimbus will most likely move the worker, which ends ctx. So a submission
// does not fail just because it arrived before the host's problem was known.
func (s *supervisor) launchOrMove(ctx context.Context, w *worker) exit {
	e := s.launch(ctx, w)
	if e.status != statusNotStarted || !disk.IsFault(e.err) {
		return e
	}
	s.monitor.Recheck()
	s.mu.Lock()
	again := w.diskFailure
	w.diskFailure = true
	s.mu.Unlock()
	if again {
		return e
	}
	w.log.Warn("the disk keeps the worker from starting", "error", e.err)
	wait.Wake(s.publish)
	select {
	case <-time.After(moveWait):
		return s.launch(ctx, w)
	case <-ctx.Done():
		return e
	case <-s.detached.Done():
		return exit{err: errDetached}
	}
}

// checkForFiles records whether the durable folder of w's topology is empty on this host.
func (s *supervisor) checkForFiles(w *worker) {
	entries, err := os.ReadDir(w.dataDir)
	s.mu.Lock()
	defer s.mu.Unlock()
	w.noFiles = len(entries) == 0 && (err == nil || errors.Is(err, os.ErrNotExist))
}

// noteDisk records in w's notice whether the disk keeps w from starting. A disk that hangs returns no error, so the
// host's problem counts too. The caller holds mu.
func (w *worker) noteDisk(n *privatepb.WorkerNotice) {
	neverRan := w.record.GetAddress() == "" && (w.run == nil || !w.run.alive)
	n.DiskFailure = w.diskFailure || neverRan && w.supervisor.diskProblem != ""
	n.NoFiles = n.GetDiskFailure() && neverRan && w.noFiles
}

// checkDisk is the disk's readiness check.
func (s *supervisor) checkDisk(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.diskProblem != "" {
		return errors.New("this host " + s.diskProblem)
	}
	return nil
}
