package supervisor

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/cluster/depot"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/program"
	"github.com/topo/topo/internal/cluster/workerlog"
)

// collect deletes old binaries, files, logs and histories of secrets, until ctx ends. It never touches a topology's durable folder.
func (s *supervisor) collect(ctx context.Context) {
	keepBlobs, keepLogs := cmp.Or(s.cfg.KeepBlobs, depot.DefaultKeep), cmp.Or(s.cfg.KeepLogs, depot.DefaultKeepLogs)
	for wait.Sleep(ctx, depot.SweepEvery(min(keepBlobs, keepLogs))) {
		snap, _ := s.mirror.Latest()
		if err := errors.Join(s.collectBlobs(snap, keepBlobs), s.collectLogs(keepLogs), s.collectSecrets(snap)); err != nil {
			s.log.Warn("cannot collect old binaries and logs", "error", err)
		}
	}
}

// collectBlobs deletes old blobs. It keeps those that any topology could be rolled back to, so that a rollback needs no
// download. It also keeps those of this host's workers, which etcd may no longer list.
func (s *supervisor) collectBlobs(snap *etcdstate.Snapshot, keep time.Duration) error {
	if snap == nil {
		return nil
	}
	needed := snap.Blobs()
	s.mu.Lock()
	for _, w := range s.workers {
		for _, digest := range program.Blobs(w.record.GetSpec().GetProgram()) {
			needed[digest] = true
		}
	}
	s.mu.Unlock() // a later worker claims its blobs when it fetches them

	deleted, err := s.blobs.Sweep(needed, time.Now(), keep)
	if len(deleted) > 0 {
		s.log.Info("deleted binaries and files that are no longer needed", "count", len(deleted))
	}
	return err
}

// collectLogs deletes old logs. It holds sweepingLogs throughout, so that no worker opens a log that is about to be
// deleted.
func (s *supervisor) collectLogs(keep time.Duration) error {
	s.sweepingLogs.Lock()
	defer s.sweepingLogs.Unlock()
	inUse := map[string]bool{}
	s.mu.Lock()
	for _, w := range s.workers {
		inUse[w.logPath], inUse[workerlog.SpoolOf(w.logPath)], inUse[filepath.Dir(w.logPath)] = true, true, true
	}
	s.mu.Unlock()
	return sweepLogs(filepath.Join(s.dir, "logs"), inUse, time.Now(), keep)
}

var logName = regexp.MustCompile(`^(worker-\d+\.log(\.1)?|\.worker-\d+\.log\.spool)$`)

// sweepLogs deletes the workers' logs below root that have not been written to for keep, and any folders left empty. It
// keeps the paths in use, their rotated files, and files that are not logs.
func sweepLogs(root string, inUse map[string]bool, now time.Time, keep time.Duration) error {
	topologies, err := os.ReadDir(root)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, topology := range topologies {
		if !topology.IsDir() {
			continue
		}
		dir := filepath.Join(root, topology.Name())
		logs, unreadable := os.ReadDir(dir)
		err = errors.Join(err, unreadable)
		for _, log := range logs {
			path := filepath.Join(dir, log.Name())
			if logName.MatchString(log.Name()) && !inUse[strings.TrimSuffix(path, ".1")] && depot.Stale(log, now, keep) {
				err = errors.Join(err, os.Remove(path))
			}
		}
		if !inUse[dir] {
			_ = os.Remove(dir) // it fails unless the folder is empty
		}
	}
	return err
}
