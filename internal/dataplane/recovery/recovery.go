// Package recovery runs one worker of a checkpointed topology, as a series of attempts.
//
// An attempt is an engine.Worker that starts from a checkpoint. When any worker's attempt fails, or any stream between
// two workers breaks, all of them start another. Worker 0 leads: it alone writes records to the checkpoint store, and
// it tells the others what to do, by notes that share the streams with the attempts' frames.
//
//	leader                        every worker
//	start(checkpoint)      ──►    load state, bind the streams
//	                       ◄──    prepared
//	go                     ──►    run the tasks
//	barrier                ──►    spouts send barriers; each task's snapshot is written
//	                       ◄──    cut, for each task
//	commit the record
//	committed              ──►    spouts get their acks
//	                       ◄──    failed, at any time
//	stop                   ──►    end the attempt
//
// The caller of Run obeys the notes (recovery.go). An attempt has a goroutine, and one for each cut that is being
// written (attempt.go). The leader has one (leader.go). Nothing here needs a nimbus or a supervisor.
package recovery

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/dataplane/checkpoint"
	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/internal/dataplane/transport"
	"github.com/topo/topo/internal/encoding/stored"
	"github.com/topo/topo/internal/observe/metrics"
	"github.com/topo/topo/internal/storage/objects"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Config says where and how often a topology is checkpointed.
type Config struct {
	// Store is the URL under which each topology has a folder.
	Store string
	// Objects, if it is set, is used in place of the store at that URL.
	Objects objects.Store
	Every   time.Duration
	// Forget and Conversions are the program's topology.Forget and topology.Convert.
	Forget      []string
	Conversions []stored.Conversion

	// Cluster and Epoch are empty for a topology that runs alone.
	Cluster string
	Epoch   uint64
	// Savepoint is the URL of one to start from, once for each Deployment.
	Savepoint, Deployment string
	// Revision, Accepted and Checkpointed are as in checkpoint.Owner.
	Revision, Accepted uint64
	Checkpointed       bool
}

// Worker stands in for an engine.Worker, whose methods these are unless they say otherwise.
type Worker struct {
	cfg      Config
	engine   engine.Config
	root     objects.Store // the topology's folder
	store    objects.Store // its checkpoints
	declared *Declaration
	problems *engine.Board
	links    []*link // by worker; nil for this one
	leader   *leader // nil but in worker 0

	orders  mailbox[note]
	linked  chan struct{} // a link has opened
	wished  chan struct{} // the wishes have changed
	ready   chan struct{}
	isReady func()
	first   chan struct{} // closed at the first checkpoint

	mu       sync.Mutex
	wishes   wishes
	running  *engine.Worker // the present attempt's, once it runs
	progress progress

	slowCalls slowCalls
}

// New prepares a worker. It does no I/O.
func New(cfg Config, engineConfig engine.Config) (_ *Worker, err error) {
	root := cfg.Objects
	if root == nil {
		if root, err = objects.Open(cfg.Store); err != nil {
			return nil, err
		}
	}
	root = root.Below(engineConfig.Topology)
	engineConfig.Meters = new(engine.Meters)
	w := &Worker{
		cfg: cfg, engine: engineConfig, root: root, store: root.Below("checkpoints"),
		problems: engine.NewBoard(engineConfig.Log), links: make([]*link, engineConfig.Workers),
		orders: newMailbox[note](), linked: make(chan struct{}, 1), wished: make(chan struct{}, 1),
		ready: make(chan struct{}), first: make(chan struct{}), progress: progress{last: time.Now()},
	}
	if w.declared, err = Declare(cfg, engineConfig.Components); err != nil {
		return nil, err
	}
	w.isReady = sync.OnceFunc(func() { close(w.ready) })
	for i := range w.links {
		if i != engineConfig.Self {
			w.links[i] = &link{worker: w, index: i}
		}
	}
	if engineConfig.Self == 0 {
		w.leader = newLeader(w)
	}
	if _, err := w.newEngine(&engine.Attempt{}); err != nil { // so that the tasks report from the start
		return nil, err
	}
	return w, nil
}

func (w *Worker) newEngine(a *engine.Attempt) (*engine.Worker, error) {
	cfg := w.engine
	cfg.Attempt, cfg.CheckpointStore = a, w.store.String()
	return engine.New(cfg)
}

// Run runs attempts until one has drained.
func (w *Worker) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var leading sync.WaitGroup
	defer leading.Wait()
	defer cancel(nil)
	if w.leader != nil {
		leading.Go(func() {
			if err := w.leader.run(ctx); err != nil {
				cancel(err)
			}
		})
	}

	var a *attempt
	for {
		var over <-chan struct{}
		if a != nil {
			over = a.over
		}
		select {
		case <-w.orders.ready:
			for _, n := range w.orders.take() {
				if a != nil && (n.Kind == noteStart || n.Kind == noteStop) {
					a.end(&engine.RestoreError{Reason: n.Reason})
					if again, err := w.judge(a); !again {
						return err
					}
					a = nil
				}
				if n.Kind == noteStart {
					a = w.begin(ctx, n)
				} else if a != nil && a.id == n.Attempt {
					a.obey(n)
				}
			}
		case <-over:
			if again, err := w.judge(a); !again {
				return err
			}
			a = nil
		case <-w.wished:
			if w.stopping() && (a == nil || !a.started) { // so nothing has happened since the last checkpoint
				if a != nil {
					a.end(context.Canceled)
				}
				return nil
			}
		case <-ctx.Done():
			if a == nil {
				return context.Cause(ctx)
			}
			<-a.over
			return errors.Join(context.Cause(ctx), hung(a.err))
		}
	}
}

// judge takes the result of an attempt that is over. Unless another is to follow, it returns the worker's own result.
func (w *Worker) judge(a *attempt) (again bool, err error) {
	setback, isSetback := errors.AsType[*engine.RestoreError](a.err)
	switch {
	case errors.Is(a.err, checkpoint.ErrDamaged):
		w.tell(0, note{Kind: noteFailed, Attempt: a.id, Reason: a.err.Error(), Damaged: true})
	case !isSetback || hung(a.err) != nil:
		return false, a.err
	case w.stopping():
		return false, &engine.UnfinishedError{Left: []string{
			setback.Reason, "the next run repeats what came after the last checkpoint"}}
	default:
		w.tell(0, note{Kind: noteFailed, Attempt: a.id, Reason: setback.Reason, Precautions: setback.Precautions})
	}
	return true, nil
}

// hung returns err if it says that a task is left behind, beside which no other attempt can run.
func hung(err error) error {
	if errors.Is(err, engine.ErrHung) {
		return err
	}
	return nil
}

// Endpoint returns the link to another worker.
func (w *Worker) Endpoint(index int) transport.Endpoint { return w.links[index] }

// Ready is closed once every task has been built for the first time.
func (w *Worker) Ready() <-chan struct{} { return w.ready }

// Reports returns the state of the worker's tasks, with counts over all attempts.
func (w *Worker) Reports() []*topov1.TaskReport { return w.engine.Meters.Reports() }

// Problems returns the conditions of the worker as a whole.
func (w *Worker) Problems() []*topov1.Problem {
	return append(w.problems.Problems(), w.engine.Guard.Problems()...)
}

// Savepoint takes a checkpoint, copies it to where it is never collected, and returns that place's URL. Only worker 0
// can, and only while Run runs.
func (w *Worker) Savepoint(ctx context.Context) (string, error) {
	if w.leader == nil {
		return "", fmt.Errorf("worker %d takes no savepoints: ask worker 0", w.engine.Self)
	}
	return w.leader.savepoint(ctx)
}

// persist calls try until it succeeds or is refused, and meanwhile shows the store's outage as a problem.
func (w *Worker) persist(ctx context.Context, try func() error) error {
	const subject = metrics.SubjectStore
	for failures := 1; ; failures++ {
		err := w.watchCall(try)
		if _, refused := errors.AsType[checkpoint.Refusal](err); err == nil || refused || errors.Is(err, checkpoint.ErrDamaged) {
			w.problems.SetProblem(subject, nil)
			return err
		}
		if ctx.Err() == nil {
			w.problems.SetProblem(subject, err)
		}
		if !wait.Sleep(ctx, engine.Backoff(failures)) {
			return context.Cause(ctx)
		}
	}
}
