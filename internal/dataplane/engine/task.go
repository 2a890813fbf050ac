package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/dataplane/acker"
	"github.com/topo/topo/internal/observe/metrics"
)

// These are the bits of Task.flags.
const (
	flagAbort   = 1 << iota // the run is cut short
	flagAlarm               // the time given to setAlarm has come
	flagAudit               // the watchdog is checking that the task is not stuck
	flagBarrier             // a spout task must start a checkpoint
	flagCommit              // a spout task's last checkpoint has been committed
	blockedUnit             // the bits from here up count the gates that the task must wait for
)

// lingerLimit is how long a busy task keeps a batch that is not full.
const lingerLimit = time.Millisecond

// executor is the part of a task that differs between spouts and bolts: a *spoutTask or a *Bolt.
type executor interface {
	// run is the task's goroutine. It returns once the task has closed, or the run is cut short.
	run()
}

// Task is what spout tasks and bolt tasks have in common. Its exported methods are safe on any goroutine.
type Task struct {
	placement
	worker   *Worker
	executor executor
	*meter

	wake         chan struct{}
	flags        atomic.Int32
	inRuntime    atomic.Bool  // the task is waiting in the engine, so the watchdog must not report it as stuck
	unaligned    atomic.Int32 // junctions that still wait for other senders' barriers
	askedAt      atomic.Int64 // when the watchdog raised the flagAudit that is still unanswered
	missedAudits int          // unanswered audits in a row; belongs to the watchdog's goroutine

	awaitedGroups atomic.Int32 // the groups of dead letters that the task has submitted, and that are not durable yet

	note atomic.Pointer[taskNote] // see SetNote

	// The rest belongs to the task's goroutine.
	lineage
	journal       journal
	count         counters
	ages          ages
	emitters      []emitter // one for each stream, followed by letterOut
	letterOut     emitter   // nil if the task's dead letters go to the local store
	maxBlocks     int32     // see overdrawn
	flushedAt     time.Duration
	flow          flow           // as last announced
	sentWatermark watermark      // as last sent
	letters       pendingLetters // dead letters whose inputs are not acked yet
	alarm         alarm
	labels        context.Context // the task's pprof labels
	waited        bool            // set by await: see Bolt.takeFrom
	tried         bool            // the factory has been called
	built         bool            // the factory has succeeded
}

func newTask(w *Worker, s placement) *Task {
	t := &Task{placement: s, worker: w, wake: make(chan struct{}, 1), maxBlocks: 8}
	t.edges, t.random = acker.Edges(rand.Uint64()), acker.Edges(rand.Uint64())
	t.flow, t.sentWatermark = s.usualFlow(), watermark{at: noTime}
	t.alarm.ring = func() { t.raise(flagAlarm) }
	t.executor = s.component.newExecutor(t)
	w.cfg.Meters.attach(len(w.local), t)
	return t
}

// String names the task in messages.
func (s placement) String() string { return fmt.Sprintf("%s[%d]", s.component.Name, s.index) }

// Topology is the name under which the topology runs.
func (t *Task) Topology() string { return t.worker.cfg.Topology }

// Component is the name of the task's component.
func (t *Task) Component() string { return t.component.Name }

// Index is the task's place among those of its component.
func (t *Task) Index() int { return t.index }

// CountOf is the number of tasks that a component has.
func (t *Task) CountOf(component string) int { return len(t.worker.layout.byName[component]) }

// HostID names the host.
func (t *Task) HostID() string { return t.worker.cfg.HostID }

// Dir returns the component's durable folder.
func (t *Task) Dir() (string, error) {
	if _, err := t.worker.cfg.Claim(); err != nil {
		return "", err
	}
	dir := filepath.Join(t.worker.cfg.Dir, "components", t.component.Name)
	return dir, os.MkdirAll(dir, 0o700)
}

// Remember stores value under name in the checkpoint store, unless the component has already stored a value there, and
// returns the stored value. Without a checkpoint store it returns value.
func (t *Task) Remember(ctx context.Context, name string, value []byte) ([]byte, error) {
	cfg := &t.worker.cfg
	if !filepath.IsLocal(name) || name != filepath.Base(name) {
		return nil, fmt.Errorf("cannot remember a value as %.80q, which is not a plain file name", name)
	}
	if cfg.LetterBackup == nil {
		return value, nil
	}
	store := cfg.LetterBackup.Below(cfg.Topology, "remembered", t.component.Name)
	err := store.Create(ctx, name, value)
	if errors.Is(err, fs.ErrExist) {
		value, err = store.Get(ctx, name)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", store, err)
	}
	return value, nil
}

// ID returns a name that is unique to the task, and stays the same across restarts.
func (t *Task) ID() (string, error) {
	owner, err := t.worker.cfg.Claim()
	if err != nil {
		return "", err
	}
	hash := xxhash.Sum64String(owner + "/" + t.Topology() + "/" + t.Component())
	return fmt.Sprintf("%s.%s.%d.%016x", t.Topology(), t.Component(), t.index, hash), nil
}

func (t *Task) raise(flag int32) {
	t.flags.Or(flag)
	wait.Wake(t.wake)
}

// takeFlags returns the raised flags, and clears flagAlarm and flagAudit.
func (t *Task) takeFlags() int32 {
	flags := t.flags.Load()
	if flags&(flagAlarm|flagAudit) != 0 {
		flags = t.flags.And(^(flagAlarm | flagAudit))
	}
	if flags&flagAlarm != 0 {
		t.alarm.at = 0
	}
	return flags
}

func (t *Task) aborted() bool { return t.worker.ctx.Err() != nil }

// blocked reports whether a receiver has no credit left for this task.
func (t *Task) blocked() bool { return t.flags.Load() >= blockedUnit }

// overdrawn reports whether the task has sent so much past its credit that it must wait even in the middle of a call.
func (t *Task) overdrawn() bool { return t.flags.Load() >= t.maxBlocks*blockedUnit }

// setAlarm raises flagAlarm at the given time, unless the alarm is already due sooner. A zero time is ignored.
func (t *Task) setAlarm(at time.Duration) { t.alarm.set(at, t.worker) }

// flushEmitters sends the batches that are not full.
func (t *Task) flushEmitters(now time.Duration) {
	for _, e := range t.emitters {
		e.flush()
	}
	t.flushedAt = now
}

// noteBuild handles the result of a call of the task's factory. If the task has never been built, an error stops the
// worker, because a set-up that has never worked is unlikely to start working. An outage or a full disk is retried
// instead.
func (t *Task) noteBuild(err error) {
	w := t.worker
	if err != nil && t.aborted() {
		return
	}
	if !IsPermanent(err) && (errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)) {
		err = Unavailable(err)
	}
	if IsPermanent(err) || err != nil && !t.built && !IsUnavailable(err) {
		t.noteError(err)
		w.abort(fmt.Errorf("%s cannot start: %w", t, err))
		return
	}
	t.SetProblem(metrics.SubjectStart, err)
	if !t.tried {
		t.tried = true
		if w.untried.Add(-1) == 0 {
			w.wakeAll()
		}
	}
	if err == nil && !t.built {
		t.built = true
		if w.unbuilt.Add(-1) == 0 {
			close(w.ready)
		}
	}
}

// closeInstance calls a spout's or a bolt's Close method, if it has one. An error from the last instance of a task
// is an error of the run.
func (t *Task) closeInstance(closeFunc func() error, last bool) {
	defer t.SetBusy(false)
	if closeFunc == nil {
		return
	}
	if err := Protect(closeFunc); err != nil {
		t.noteError(fmt.Errorf("closing: %w", err))
		if last {
			t.worker.keepError(fmt.Errorf("closing %s: %w", t, err))
		}
	}
}

// Logger returns a logger that names the task.
func (t *Task) Logger() *slog.Logger { return t.log }

// alarm is a reusable timer that keeps the earliest of the times that it is set to. Its owner clears at when it has rung.
type alarm struct {
	ring  func()
	timer *time.Timer
	at    time.Duration // by the worker's clock; zero if the alarm is not set
}

// set schedules ring for the given time, unless it is already due sooner. A zero time is ignored.
func (a *alarm) set(at time.Duration, w *Worker) {
	if at == 0 || a.at != 0 && a.at <= at {
		return
	}
	a.at = at
	if a.timer == nil {
		a.timer = time.AfterFunc(at-w.now(), a.ring)
	} else {
		a.timer.Reset(at - w.now())
	}
}

func (a *alarm) stop() {
	if a.timer != nil {
		a.timer.Stop()
	}
}
