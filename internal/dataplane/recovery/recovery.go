// Package recovery runs one worker of a checkpointed topology, as a series of attempts.
//
// An attempt is an engine.Worker that starts from a checkpoint. When any worker's attempt fails, or any stream between
// two workers breaks, all workers start a new attempt. Worker 0 is the leader. Only the leader writes records to the
// checkpoint store, and it directs the others with control messages, which share the streams with the attempts' frames.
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
// The goroutine that calls Run handles the leader's messages (recovery.go). Each attempt has a goroutine, plus one for
// each cut that is being written (attempt.go). The leader has one goroutine (leader.go). Nothing here needs a nimbus or
// a supervisor.
package recovery

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"strconv"
	"sync"
	"time"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/dataplane/checkpoint"
	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/internal/dataplane/transport"
	"github.com/topo/topo/internal/encoding/stored"
	"github.com/topo/topo/internal/observe/metrics"
	"github.com/topo/topo/internal/storage/objects"
	"github.com/topo/topo/internal/storage/s3creds"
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

	// Cluster and Epoch are empty for a standalone topology.
	Cluster string
	Epoch   uint64
	// Savepoint is the URL of a savepoint to start from. Each Deployment adopts it only once.
	Savepoint, Deployment string
	// Revision, Accepted and Checkpointed are as in checkpoint.Owner.
	Revision, Accepted uint64
	Checkpointed       bool
}

// Worker has the methods of an engine.Worker, and runs a series of those, one for each attempt.
type Worker struct {
	cfg      Config
	engine   engine.Config
	root     objects.Store // the topology's folder
	store    objects.Store // its checkpoints
	declared *Declaration
	problems *engine.Board
	peers    []*peerEndpoint // by worker; nil for this one
	leader   *leader         // nil except in worker 0

	commands        mailbox[message]
	connected       chan struct{} // signalled when a peer's stream opens
	controlsChanged chan struct{} // signalled when the controls change
	ready           chan struct{}
	markReady       func()
	first           chan struct{} // closed at the first checkpoint

	mu       sync.Mutex
	controls controls
	running  *engine.Worker // the current attempt's engine, once it runs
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
		problems: engine.NewBoard(engineConfig.Log), peers: make([]*peerEndpoint, engineConfig.Workers),
		commands: newMailbox[message](), connected: make(chan struct{}, 1), controlsChanged: make(chan struct{}, 1),
		ready: make(chan struct{}), first: make(chan struct{}), progress: progress{last: time.Now()},
	}
	if w.declared, err = Declare(cfg, engineConfig.Components); err != nil {
		return nil, err
	}
	w.markReady = sync.OnceFunc(func() { close(w.ready) })
	for i := range w.peers {
		if i != engineConfig.Self {
			w.peers[i] = &peerEndpoint{worker: w, index: i}
		}
	}
	if engineConfig.Self == 0 {
		w.leader = &leader{
			Worker: w, inbox: newMailbox[message](), requests: newMailbox[checkpointRequest](),
			precautions: map[engine.Precaution]time.Time{},
		}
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
		case <-w.commands.ready:
			for _, msg := range w.commands.take() {
				if a != nil && (msg.Kind == msgStart || msg.Kind == msgStop) {
					a.end(&engine.RestoreError{Reason: msg.Reason})
					if again, err := w.handleResult(a); !again {
						return err
					}
					a = nil
				}
				if msg.Kind == msgStart {
					a = w.begin(ctx, msg)
				} else if a != nil && a.id == msg.Attempt {
					a.handle(msg)
				}
			}
		case <-over:
			if again, err := w.handleResult(a); !again {
				return err
			}
			a = nil
		case <-w.controlsChanged:
			if w.stopping() && (a == nil || !a.started) { // nothing has happened since the last checkpoint, so there is nothing to drain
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

// handleResult reports the result of a finished attempt to the leader. If no further attempt is to follow, again is
// false and err is the result of Run.
func (w *Worker) handleResult(a *attempt) (again bool, err error) {
	restore, needsRestore := errors.AsType[*engine.RestoreError](a.err)
	switch {
	case errors.Is(a.err, checkpoint.ErrDamaged):
		w.sendTo(0, message{Kind: msgFailed, Attempt: a.id, Reason: a.err.Error(), Damaged: true})
	case !needsRestore || hung(a.err) != nil:
		return false, a.err
	case w.stopping():
		return false, &engine.UnfinishedError{Left: []string{
			restore.Reason, "the next run repeats what came after the last checkpoint"}}
	default:
		w.sendTo(0, message{Kind: msgFailed, Attempt: a.id, Reason: restore.Reason, Precautions: restore.Precautions})
	}
	return true, nil
}

// hung returns err if it reports a task that never returned, and otherwise nil. No further attempt can run beside such
// a task.
func hung(err error) error {
	if errors.Is(err, engine.ErrHung) {
		return err
	}
	return nil
}

// Endpoint returns the transport endpoint for another worker.
func (w *Worker) Endpoint(index int) transport.Endpoint { return w.peers[index] }

// Ready is closed once every task has been built for the first time.
func (w *Worker) Ready() <-chan struct{} { return w.ready }

// Reports returns the state of the worker's tasks, with counts over all attempts.
func (w *Worker) Reports() []*topov1.TaskReport { return w.engine.Meters.Reports() }

// Problems returns the conditions of the worker as a whole.
func (w *Worker) Problems() []*topov1.Problem {
	return append(w.problems.Problems(), w.engine.Guard.Problems()...)
}

// Savepoint takes a checkpoint, copies it to a folder that is never garbage-collected, and returns the folder's URL. It
// works only in worker 0, and only during Run.
func (w *Worker) Savepoint(ctx context.Context) (string, error) {
	if w.leader == nil {
		return "", fmt.Errorf("worker %d takes no savepoints: ask worker 0", w.engine.Self)
	}
	return w.leader.savepoint(ctx)
}

// retryStore calls try, with back-off, until it succeeds or returns an error that a retry cannot fix.
// Meanwhile it shows the store's outage as a problem.
func (w *Worker) retryStore(ctx context.Context, try func() error) error {
	const subject = metrics.SubjectStore
	for failures := 1; ; failures++ {
		err := w.watchCall(try)
		_, refused := errors.AsType[checkpoint.Refusal](err)
		if err == nil || refused || errors.Is(err, checkpoint.ErrDamaged) || errors.Is(err, s3creds.ErrHalfPair) {
			w.problems.SetProblem(subject, nil)
			return err
		}
		if errors.Is(err, fs.ErrPermission) {
			err = fmt.Errorf("%w: the user %s must be able to write there", err, userName())
		}
		if ctx.Err() == nil {
			w.problems.SetProblem(subject, fmt.Errorf("%w; retrying", err))
		}
		if !wait.Sleep(ctx, engine.Backoff(failures)) {
			return context.Cause(ctx)
		}
	}
}

// userName returns the name of the user that this process runs as, or else the user's id.
func userName() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return strconv.Itoa(os.Getuid())
}
