package supervisor

// What the supervisor tells the cluster about its disk, in its Host. The scheduler does the rest.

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
	// moveWait is how long a worker that the disk keeps from starting waits to be moved, before that counts as its failure.
	moveWait = 10 * time.Second
	// A blob that did not fit is given another chance when there is room for it, but not within retryBlobAfter. It gets one
	// after forgetBlobAfter in any case, since a quota does not show in the free space.
	retryBlobAfter  = 10 * time.Second
	forgetBlobAfter = 10 * time.Minute
	// firstCheckWait is how long the host's first registration waits to hear of the disk.
	firstCheckWait = time.Second
)

// shortage is a blob that did not fit.
type shortage struct {
	dir   string
	need  int64 // the room that dir must have
	since time.Time
}

func (s *supervisor) newMonitor() *disk.Monitor {
	dirs := []string{s.dir}
	for _, name := range []string{"topologies", "workers", "blobs", "logs"} { // each may be a disk of its own
		dirs = append(dirs, filepath.Join(s.dir, name))
	}
	return disk.NewMonitor(dirs...)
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

// watchDisk offers a new Host to register after the first check of the disk and whenever it differs, until ctx ends.
func (s *supervisor) watchDisk(ctx context.Context) {
	var last *topov1.Host
	log := s.queuedLog() // the host's problem must get out even if the log is on the disk that hangs
	s.monitor.Run(ctx, func(found disk.Status) {
		host := proto.CloneOf(s.host)
		host.Problem, host.NoRoomFor = found.Problem, s.takeDiskStatus(found)
		if proto.Equal(host, last) {
			return
		}
		select {
		case <-s.hostUpdates: // which is out of date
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

// takeDiskStatus notes the result of a check, and returns the blobs that there is still no room for.
func (s *supervisor) takeDiskStatus(found disk.Status) []string {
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

// noteShortage takes the result of writing blobs into one of the supervisor's folders.
func (s *supervisor) noteShortage(err error, folder string, digests ...string) {
	if !disk.IsFull(err) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	short := shortage{dir: filepath.Join(s.dir, folder), since: time.Now()}
	short.need = 2*s.room[short.dir] + 1 // where the size is not known
	if refusal, ok := errors.AsType[disk.NoRoomError](err); ok {
		short.need = refusal.Need
	}
	for _, digest := range digests {
		s.shortages[digest] = short
	}
}

// launchOrMove is launch, except that a first failure of the disk is not held against the worker at once. Nimbus hears of
// it, and most likely moves the worker, which ends ctx. So a submission that comes before the host's problem is known
// does not fail of it.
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

// checkForFiles notes whether the host has anything in the durable folder of w's topology.
func (s *supervisor) checkForFiles(w *worker) {
	entries, err := os.ReadDir(w.dataDir)
	s.mu.Lock()
	defer s.mu.Unlock()
	w.noFiles = len(entries) == 0 && (err == nil || errors.Is(err, os.ErrNotExist))
}

// noteDisk adds to w's notice whether the disk keeps it from starting. One that hangs gives no error. The caller holds mu.
func (w *worker) noteDisk(n *privatepb.WorkerNotice) {
	neverRan := w.record.GetAddress() == "" && (w.run == nil || !w.run.alive)
	n.DiskFailure = w.diskFailure || neverRan && w.supervisor.diskProblem != ""
	n.NoFiles = n.GetDiskFailure() && neverRan && w.noFiles
}

// checkDisk is for the readiness probe.
func (s *supervisor) checkDisk(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.diskProblem != "" {
		return errors.New("this host " + s.diskProblem)
	}
	return nil
}
