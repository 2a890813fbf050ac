//go:build services && linux

package chaos

// The faults that are aimed at checkpoints, restores and the sharing out of state.

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

var stateFaults = []fault{
	{"kill-committer-in-checkpoint", recovers, func(r *run) { r.killInCheckpoint(r.before[0]) }},
	{"kill-worker-in-checkpoint", recovers, func(r *run) { r.killInCheckpoint(r.before[r.between(1, len(r.before)-1)]) }},
	{"kill-all-workers", recovers, killAllWorkers},
	{"kill-worker-in-restore", recovers, killWorkerInRestore},
	{"rescale-to-5", handsOver, func(r *run) { r.rescale(4, 5) }},
	{"rescale-to-3", handsOver, func(r *run) { r.rescale(3, 3) }},
}

func (r *run) rescale(workers, tasks int) {
	r.tb.Helper()
	args, done := r.planSizes(workers, func() int { return tasks })
	r.topo(args...)
	check(r.tb, done())
}

// killInCheckpoint kills a worker when a checkpoint has parts in the store, and no record yet. To be sure of that it
// freezes worker 0, which alone commits, as soon as it sees a new part. If the record is there, it tries the next.
func (r *run) killInCheckpoint(victim worker) {
	r.tb.Helper()
	committer, store := r.before[0], filepath.Join(r.load.(*counts).store, topologyName, "checkpoints")
	await(r.tb, "a checkpoint to be caught unfinished", func() error {
		part := r.nextPart(store)
		r.signal(committer, syscall.SIGSTOP)
		defer r.signal(committer, syscall.SIGCONT)
		await(r.tb, "worker 0 to freeze", committer.frozen)
		if err := uncommitted(part); err != nil {
			return err
		}
		r.signal(victim, syscall.SIGKILL)
		r.logf("  killed worker %d, with %s written and not committed", slices.Index(r.before, victim), filepath.Base(part))
		return nil
	})
}

// nextPart returns the path of a part as soon as it appears in the store.
func (r *run) nextPart(store string) string {
	r.tb.Helper()
	parts := func() []string {
		paths, err := filepath.Glob(filepath.Join(store, "*.part"))
		check(r.tb, err)
		return paths
	}
	old := parts()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if fresh := slices.DeleteFunc(parts(), func(p string) bool { return slices.Contains(old, p) }); len(fresh) > 0 {
			return fresh[0]
		}
	}
	r.tb.Fatalf("no checkpoint was begun in %s for %v", store, patience)
	return ""
}

// uncommitted returns nil if the part exists, and no record beside it names it. The committer must be frozen.
func uncommitted(part string) error {
	records, err := filepath.Glob(filepath.Join(filepath.Dir(part), "*.checkpoint"))
	if err != nil || len(records) == 0 {
		return errors.Join(err, errors.New("the store has no records"))
	}
	for _, record := range records {
		text, err := os.ReadFile(record)
		if err != nil {
			return err
		}
		if bytes.Contains(text, []byte(filepath.Base(part))) {
			return fmt.Errorf("%s was committed first", filepath.Base(record))
		}
	}
	_, err = os.Stat(part)
	return err
}

// frozen returns nil if every thread of the worker has stopped, and so is past its last system call.
func (w worker) frozen() error {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", w.pid))
	for _, thread := range threads {
		if text, err := os.ReadFile(thread); !errors.Is(err, fs.ErrNotExist) && !bytes.Contains(text, []byte("State:\tT")) {
			return errors.Join(err, fmt.Errorf("%s does not say that it has stopped", thread))
		}
	}
	return err
}

func killAllWorkers(r *run) {
	for _, w := range r.before {
		r.signal(w, syscall.SIGKILL)
	}
}

// killWorkerInRestore kills a second worker while the first one's death is being made good.
func killWorkerInRestore(r *run) {
	first := r.between(0, len(r.before)-1)
	r.signal(r.before[first], syscall.SIGKILL)
	r.pause(0, 500*time.Millisecond)
	r.signal(r.before[(first+1)%len(r.before)], syscall.SIGKILL)
	r.breaks++
}
