package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"github.com/topo/topo/internal/program"
	"github.com/topo/topo/internal/state"
	"github.com/topo/topo/internal/stored"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// What a worker's own folder holds.
func (w *worker) recordPath() string { return filepath.Join(w.dir, "record") }
func (w *worker) lockPath() string   { return filepath.Join(w.dir, "alive") }
func (w *worker) workDir() string    { return filepath.Join(w.dir, "work") }
func (w *worker) binaryPath() string { return filepath.Join(w.dir, "bin", w.id.topology) }

// save writes w's record, from which a later supervisor adopts or restarts it without etcd. The caller holds mu.
func (w *worker) save() error {
	data, err := state.Encode(w.record)
	if err := errors.Join(err, os.MkdirAll(w.dir, 0o750)); err != nil {
		return err
	}
	return renameio.WriteFile(w.recordPath(), data, 0o600, renameio.WithTempDir(w.dir))
}

// saveOrWarn is save where a full disk must not disturb a running worker.
func (w *worker) saveOrWarn() {
	if err := w.save(); err != nil {
		w.log.Warn("cannot save the worker's record", "error", err)
	}
}

// remove deletes w's own folder, but for any files that the worker wrote there.
func (w *worker) remove() {
	err := errors.Join(os.RemoveAll(w.recordPath()), os.RemoveAll(filepath.Dir(w.binaryPath())))
	if program.Clear(w.record.GetSpec().GetProgram(), w.workDir()) {
		err = errors.Join(err, os.RemoveAll(w.dir))
	} else {
		w.log.Warn("keeping files that the worker wrote outside its durable folder", "dir", w.workDir())
	}
	if err != nil {
		w.log.Warn("cannot remove the worker's folder", "error", err)
	}
}

// adopt takes over the workers of an earlier supervisor on this folder, whether they still run or not.
func (s *supervisor) adopt() error {
	dirs, err := os.ReadDir(filepath.Join(s.dir, "workers"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, dir := range dirs {
		path, record := filepath.Join(s.dir, "workers", dir.Name(), "record"), &topov1.WorkerRecord{}
		data, err := os.ReadFile(path)
		if err == nil {
			err = state.Decode(data, record)
		}
		switch {
		case err == nil:
			s.workers[idOf(record.GetSpec())] = s.newWorker(record)
		case errors.Is(err, stored.ErrNewerVersion):
			return fmt.Errorf("cannot read %s: %w", path, err)
		case !errors.Is(err, fs.ErrNotExist): // if the worker lives, its lock keeps a second from starting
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
		w.run.alive, w.run.unheard, w.run.released = true, time.Now(), !w.record.GetSpec().GetStaged()
	}
	return nil
}
