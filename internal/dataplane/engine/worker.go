package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime/pprof"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/dataplane/poison"
	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/observe/tap"
	"github.com/topo/topo/internal/storage/objects"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

var errCutShort = errors.New("the run was cut short")

// Config is a worker's share of a topology.
type Config struct {
	Topology   string
	Components []*Component
	// Tasks gives, for each component, the worker of each task.
	Tasks         map[string][]int
	Self, Workers int
	// Standalone means that the run ends when the spouts have. On a cluster the bolts stay until a drain, since a
	// restarted worker's spouts may have more to send.
	Standalone   bool
	DrainTimeout time.Duration
	// MaxLetterBytes is the size at which the local store of dead letters is full.
	MaxLetterBytes int64
	// LetterBackup is the checkpoint store, which gets a copy of the dead letters and what tasks remember. It may be nil.
	LetterBackup objects.Store
	// TrialStamp is set for a revision without state that starts on trial. It returns the stamp that lets a rollback to
	// the last checkpoint undo the revision's dead letters and replays, or nil if there is no checkpoint.
	TrialStamp func(context.Context) (*deadletter.Stamp, error)

	HostID string
	// Hosts has the host of each worker, if that is known. MayMove names the components for which Task.MovedFrom is
	// always false.
	Hosts, MayMove []string
	// Dir is the topology's durable folder. It is made when something is first stored.
	Dir string
	// Claim locks Dir against other runs, and returns an id that no other run has at the same time.
	Claim func() (string, error)
	Log   *slog.Logger
	// Taps lets the topology's streams be sampled. It may be nil.
	Taps *tap.Board
	// Guard finds an input that kills the process. It may be nil.
	Guard *poison.Guard
	// Lost is signalled when a counter of lost data grows, so that the loss can be reported promptly. It may be nil.
	Lost chan struct{}

	// Attempt is nil unless the topology is checkpointed. CheckpointStore is then the URL of its checkpoints.
	Attempt         *Attempt
	CheckpointStore string
	// Meters carries the metrics over from an earlier worker. If it is nil, the metrics start at zero.
	Meters *Meters
}

// Worker runs the tasks that a layout gives it, once.
type Worker struct {
	cfg Config
	status
	layout         *layout
	local          []*Task
	tasks          []*Task       // by id; nil where remote
	tasksOf        [][]*Task     // the local tasks, by vertex number
	placementsOf   [][]placement // the placements of tasksOf
	junctions      []*junction
	junctionsBelow [][]*junction // by the number of the sending vertex
	gates          []*gate       // by the id of the receiving task
	mailboxes      []*mailbox    // by spout number; nil where remote
	peers          []*Peer       // by worker; nil for this one
	letters        *letterStore
	started        time.Time

	ctx   context.Context // ends when the run is cut short
	abort context.CancelCauseFunc
	ready chan struct{}

	untried, unbuilt atomic.Int32 // the numbers of tasks whose factories have not yet been called, and not yet succeeded
	spoutsLeft       atomic.Int32
	sourcesLeft      atomic.Int32 // like spoutsLeft, but without the built-in replay spout
	sourcesDone      chan struct{}
	paused           atomic.Bool // spouts must not call Next
	stopping         atomic.Bool // spouts must finish
	closing          atomic.Bool // bolts may close when their senders have ended
	leaving          atomic.Bool
	lastCommitted    atomic.Bool  // the last checkpoint is committed
	rewrites         atomic.Int64 // counts the calls of Rewrite
	parkedFor        atomic.Int64 // as of the latest commit: see Cut
	successors       atomic.Pointer[map[string]uint32]

	control    sync.Mutex
	deadline   *time.Timer
	deadlineAt time.Duration
	errs       []error
}

// New prepares a worker. It calls no factory.
func New(cfg Config) (*Worker, error) {
	queue, err := newQueueComponent()
	if err != nil {
		return nil, err
	}
	tasks := maps.Clone(cfg.Tasks)
	for worker := range cfg.Workers {
		tasks[deadletter.QueueSpout] = append(tasks[deadletter.QueueSpout], worker)
	}
	l, err := newLayout(append(slices.Clip(cfg.Components), queue), tasks, cfg.Workers)
	if err != nil {
		return nil, err
	}
	cfg.Meters = cmp.Or(cfg.Meters, new(Meters))
	w := &Worker{
		cfg: cfg, status: status{log: cfg.Log}, layout: l,
		tasks:          make([]*Task, len(l.placements)),
		tasksOf:        make([][]*Task, len(l.vertices)),
		placementsOf:   make([][]placement, len(l.vertices)),
		junctionsBelow: make([][]*junction, len(l.vertices)),
		mailboxes:      make([]*mailbox, len(l.spouts)),
		peers:          make([]*Peer, cfg.Workers),
		sourcesDone:    make(chan struct{}),
		started:        time.Now(),
		ready:          make(chan struct{}),
	}
	w.ctx, w.abort = context.WithCancelCause(context.Background())
	w.closing.Store(cfg.Standalone)
	w.letters = newLetterStore(w)
	for _, s := range l.placements {
		w.gates = append(w.gates, newGate())
		if s.worker == cfg.Self {
			w.tasks[s.id] = newTask(w, s)
			w.local = append(w.local, w.tasks[s.id])
			w.tasksOf[s.vertex.number] = append(w.tasksOf[s.vertex.number], w.tasks[s.id])
			w.placementsOf[s.vertex.number] = append(w.placementsOf[s.vertex.number], s)
			if s.component.IsSpout() {
				w.spoutsLeft.Add(1)
			}
		}
	}
	for _, v := range l.vertices {
		if !v.component.IsSpout() && len(w.tasksOf[v.number]) > 0 {
			w.junctions = append(w.junctions, newJunction(w, v))
		}
	}
	for i := range w.peers {
		if i != cfg.Self {
			w.peers[i] = newPeer(w, i)
		}
	}
	for _, t := range w.local { // emitters can be connected only now that every receiver exists
		for _, s := range t.component.Streams {
			t.emitters = append(t.emitters, t.connect(s))
		}
		if l.routesLetters(t.component) {
			t.letterOut = t.connect(l.letters)
			t.emitters = append(t.emitters, t.letterOut)
		}
	}
	w.sourcesLeft.Store(w.spoutsLeft.Load() - 1)
	w.untried.Store(int32(len(w.local)))
	w.unbuilt.Store(int32(len(w.local)))
	return w, nil
}

// now reads the worker's monotonic clock. It never returns zero, so that zero can mean an unset time.
func (w *Worker) now() time.Duration { return time.Since(w.started) + 1 }

func (w *Worker) checkpointed() bool { return w.cfg.Attempt != nil }

// Peer returns this worker's end of its connection to another worker.
func (w *Worker) Peer(index int) *Peer { return w.peers[index] }

// Ready returns a channel that is closed once every task has been built.
func (w *Worker) Ready() <-chan struct{} { return w.ready }

// Reports returns the state of the worker's tasks.
func (w *Worker) Reports() []*topov1.TaskReport { return w.cfg.Meters.Reports() }

// Problems returns the problems of the worker as a whole.
func (w *Worker) Problems() []*topov1.Problem {
	return append(w.status.Problems(), w.cfg.Guard.Problems()...)
}

// Checkpoints returns nil. In a checkpointed topology, package recovery reports the checkpoints.
func (w *Worker) Checkpoints() *topov1.Checkpoints { return nil }

// Run runs the tasks until they have drained, or something cuts the run short: the end of ctx, a task that cannot
// start, or a drain's deadline, for which the error is an *UnfinishedError.
func (w *Worker) Run(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { w.abort(context.Cause(ctx)) })()
	defer context.AfterFunc(w.ctx, func() {
		for _, t := range w.local {
			t.raise(flagAbort)
		}
	})()

	w.letters.start()
	exits := make(chan *Task, len(w.local))
	for _, t := range w.local {
		go w.runTask(t, exits)
	}
	if w.watch(exits) {
		w.awaitPeers()
	}
	w.abort(errStopped)
	for _, j := range w.junctions {
		j.stop()
	}
	w.keepError(w.letters.close())

	w.control.Lock()
	defer w.control.Unlock()
	if w.deadline != nil {
		w.deadline.Stop()
	}
	if cause := context.Cause(w.ctx); !errors.Is(cause, errStopped) {
		return errors.Join(append([]error{cause}, w.errs...)...)
	}
	return errors.Join(w.errs...)
}

func (w *Worker) runTask(t *Task, exits chan<- *Task) {
	returned := false
	defer func() {
		if !returned {
			w.abort(fmt.Errorf("%s: %w", t, poison.ErrGoexit))
		}
		t.alarm.stop()
		t.startBatch(0, w.now())
		t.setActivity(idle, w.now())
		exits <- t
	}()
	pprof.Do(w.ctx, pprof.Labels("component", t.component.Name, "task", t.label()), func(labels context.Context) {
		t.labels = labels
		t.executor.run()
	})
	returned = true
}

// keepError adds an error, which may be nil, to the errors that Run returns.
func (w *Worker) keepError(err error) {
	w.control.Lock()
	defer w.control.Unlock()
	w.errs = append(w.errs, err) // errors.Join drops nil
}

func (w *Worker) wakeAll() {
	for _, t := range w.local {
		wait.Wake(t.wake)
	}
}
