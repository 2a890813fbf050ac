package supervisor

// The supervisor never waits for the disk while it holds its mutex, so a slow disk delays no orders, fences or reports.
// Instead each worker has a queue of jobs. A worker's jobs run in order, concurrently with those of other workers.

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/program"
	"github.com/topo/topo/internal/encoding/stored"
	"github.com/topo/topo/internal/rpc/privatepb"
	"github.com/topo/topo/internal/storage/disk"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// The files in a worker's own folder.
func (w *worker) recordPath() string { return filepath.Join(w.dir, "record") }
func (w *worker) lockPath() string   { return filepath.Join(w.dir, "alive") }
func (w *worker) workDir() string    { return filepath.Join(w.dir, "work") }
func (w *worker) binaryPath() string { return filepath.Join(w.dir, "bin", w.id.topology) }

// saveOrWarn queues a write of w's record, from which a later supervisor can adopt or restart w without etcd. A write
// includes all changes made before it begins, so at most one is queued however slow the disk is. The caller holds mu.
func (w *worker) saveOrWarn() *diskJob {
	if w.nextSave == nil {
		w.nextSave = w.enqueue(func() error {
			w.supervisor.mu.Lock()
			record := proto.CloneOf(w.record)
			w.nextSave = nil
			w.supervisor.mu.Unlock()
			err := w.supervisor.writeRecord(w.recordPath(), record)
			if err != nil {
				w.log.Warn("cannot save the worker's record", "error", err)
				w.supervisor.monitor.Recheck()
			}
			return err
		})
	}
	return w.nextSave
}

// writeRecord replaces the record at path. On a full disk it overwrites the old file in place, which needs no space, so
// that a worker with nowhere else to go can still be restarted. It may shorten record to make it fit.
func writeRecord(path string, record *privatepb.WorkerRecord) error {
	data, err := etcdstate.Encode(record)
	if err := errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o750)); err != nil {
		return err
	}
	err = renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(filepath.Dir(path)))
	if !disk.IsFull(err) {
		return err
	}
	for _, exit := range append(record.GetExits(), cmp.Or(record.GetLastExit(), &topov1.WorkerExit{})) {
		exit.Error, exit.Output = shortError(exit.GetError()), ""
	}
	for overwrite(path, record) != nil {
		if len(record.GetExits()) == 0 {
			return err
		}
		record.Exits = record.GetExits()[1:]
	}
	return nil
}

// overwrite writes the record into the blocks that the file already has, or fails if it does not fit.
func overwrite(path string, record *privatepb.WorkerRecord) error {
	data, err := etcdstate.Encode(record)
	if err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if int64(len(data)) > 512*info.Sys().(*syscall.Stat_t).Blocks {
		return syscall.ENOSPC
	}
	if _, err := f.Write(data); err != nil {
		return err
	}
	return errors.Join(f.Truncate(int64(len(data))), f.Sync())
}

// removeSoon queues the removal of w's own folder, except for any files that the worker wrote there. The caller holds
// mu.
func (w *worker) removeSoon() {
	p := w.record.GetSpec().GetProgram()
	w.enqueue(func() error {
		err := errors.Join(os.RemoveAll(w.recordPath()), os.RemoveAll(filepath.Dir(w.binaryPath())), os.RemoveAll(w.pipePath()))
		if program.Clear(p, w.workDir()) {
			err = errors.Join(err, os.RemoveAll(w.dir))
		} else {
			w.log.Warn("keeping files that the worker wrote outside its durable folder", "dir", w.workDir())
		}
		if err != nil {
			w.log.Warn("cannot remove the worker's folder", "error", err)
		}
		return err
	})
}

// adopt takes over the workers of an earlier supervisor on this folder, whether they still run or not.
func (s *supervisor) adopt() error {
	dirs, err := os.ReadDir(filepath.Join(s.dir, "workers"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	spooled := map[*worker]bool{}
	for _, dir := range dirs {
		if !dir.IsDir() {
			continue
		}
		path, record := filepath.Join(s.dir, "workers", dir.Name(), "record"), &privatepb.WorkerRecord{}
		data, err := os.ReadFile(path)
		if err == nil {
			err = etcdstate.Decode(data, record)
		}
		switch {
		case err == nil:
			w := s.newWorker(record)
			s.workers[w.id], spooled[w] = w, w.logPath != "" && w.printsToLog()
		case errors.Is(err, stored.ErrNewerVersion):
			return fmt.Errorf("cannot read %s: %w", path, err)
		case !errors.Is(err, fs.ErrNotExist): // if the worker is alive, its lock prevents a second start
			s.log.Warn("cannot read a worker's record", "path", path, "error", err)
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	present := map[string]uint64{} // by topology, the latest epoch that has begun here
	for id, w := range s.workers {
		if !w.record.GetSpec().GetStaged() {
			present[id.topology] = max(present[id.topology], id.epoch)
		}
	}
	for id, w := range s.workers {
		w.assigned = id.epoch >= present[id.topology] // the last supervisor may have died while it was fencing
		if w.record.GetToken() == "" {
			continue
		}
		w.log.Info("adopting the worker", "pid", w.record.GetPid())
		s.watch(w, s.watchAdopted)
		w.run.alive, w.run.disconnectedAt, w.run.released = true, time.Now(), !w.record.GetSpec().GetStaged()
		w.run.adopted, w.run.spooled = true, spooled[w]
	}
	return nil
}
