package recovery

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/topo/topo/internal/dataplane/checkpoint"
	"github.com/topo/topo/internal/dataplane/engine"
)

// maxWrites is how many parts a worker writes at once.
const maxWrites = 4

// attempt is this worker's part of one run of the topology from a checkpoint.
type attempt struct {
	worker *Worker
	id     uint64
	plan   *startPlan
	engine *engine.Worker

	ctx     context.Context
	cancel  context.CancelCauseFunc
	started bool // msgGo has arrived; only the goroutine of Worker.Run uses this field
	begun   chan struct{}
	over    chan struct{}
	err     error // valid once over is closed

	writes     *semaphore.Weighted
	helpers    sync.WaitGroup
	storeCheck storeCheck
}

func (w *Worker) begin(ctx context.Context, msg message) *attempt {
	a := &attempt{
		worker: w, id: msg.Attempt, plan: msg.Start, writes: semaphore.NewWeighted(maxWrites),
		begun: make(chan struct{}), over: make(chan struct{}),
	}
	a.storeCheck.expect(a.plan.LastRecord)
	a.ctx, a.cancel = context.WithCancelCause(ctx)
	a.engine, a.err = w.newEngine(&engine.Attempt{
		From: a.plan.From, Precautions: a.plan.Precautions, Timeline: a.plan.Timeline,
		Cut: a.write, RequestCheckpoint: func() { a.report(message{Kind: msgCheckpointNow}) },
	})
	go func() {
		defer close(a.over)
		defer a.helpers.Wait()
		defer a.cancel(nil)
		if a.err == nil {
			a.err = a.run()
		}
	}()
	return a
}

func (a *attempt) report(msg message) {
	msg.Attempt = a.id
	a.worker.sendTo(0, msg)
}

// end aborts the attempt, and waits until it is over.
func (a *attempt) end(cause error) {
	a.cancel(cause)
	<-a.over
}

func (a *attempt) handle(msg message) {
	switch {
	case a.engine == nil:
	case msg.Kind == msgGo && !a.started:
		a.started = true
		close(a.begun)
	case msg.Kind == msgBarrier:
		a.engine.Barrier()
	case msg.Kind == msgRewrite:
		a.storeCheck.invalidate()
		a.engine.Rewrite()
		a.report(message{Kind: msgPrepared})
	case msg.Kind == msgCommitted:
		a.storeCheck.expect(msg.LastRecord)
		a.engine.SetOldestCheckpoint(msg.Oldest)
		a.engine.Committed(msg.Last, msg.ParkedFor)
	}
}

func (a *attempt) run() error {
	w := a.worker
	defer w.eachPeer((*peerEndpoint).unbind)
	if err := a.prepare(); err != nil {
		return err
	}
	a.report(message{Kind: msgPrepared})
	select {
	case <-a.begun:
	case <-a.engine.Stopped():
		return a.engine.Cause()
	case <-a.ctx.Done():
		return context.Cause(a.ctx)
	}

	w.eachPeer((*peerEndpoint).flow)
	w.mu.Lock()
	w.running = a.engine
	w.applyControls()
	w.mu.Unlock()
	a.helpers.Go(func() {
		select {
		case <-a.engine.Ready():
			w.markReady()
		case <-a.ctx.Done():
		}
	})
	err := a.engine.Run(a.ctx)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running = nil
	unfinished, ok := errors.AsType[*engine.UnfinishedError](err)
	if !ok { // after an unfinished drain the meters stay, so that the last report shows what was left
		w.engine.Meters.ClearPending()
		return err
	}
	for _, p := range w.problems.Problems() { // such as a store that could not take the last checkpoint
		unfinished.Left = append(unfinished.Left, p.GetSubject()+": "+p.GetError())
	}
	return err
}

// prepare loads the state, and binds each peer's endpoint to this attempt once its stream is open.
func (a *attempt) prepare() error {
	w := a.worker
	if w.leader == nil {
		if err := w.retryStore(a.ctx, func() error { return a.plan.LastRecord.CheckShared(a.ctx, w.store) }); err != nil {
			return err
		}
	}
	err := a.engine.Restore(w.declared.converting(a.plan.From, func(p checkpoint.Part) (run []byte, err error) {
		if a.ctx.Err() != nil {
			return nil, context.Cause(a.ctx)
		}
		err = w.retryStore(a.ctx, func() (err error) {
			run, err = p.Read(a.ctx, w.store)
			return err
		})
		return run, err
	}))
	if err != nil {
		return err
	}
	for i, l := range w.peers {
		for l != nil && !l.bind(a.id, a.engine.Peer(i)) {
			select {
			case <-w.connected:
			case <-a.ctx.Done():
				return context.Cause(a.ctx)
			}
		}
	}
	return nil
}

func (w *Worker) eachPeer(do func(*peerEndpoint)) {
	for _, l := range w.peers {
		if l != nil {
			do(l)
		}
	}
}

// write stores a task's snapshots in the background while the task continues. It reports the cut to the leader once the
// task's earlier dead letters are stored too, since a restore of this checkpoint would not read their records again.
func (a *attempt) write(c engine.Cut, lettersStored <-chan struct{}) {
	a.helpers.Go(func() {
		for i := range c.Shards {
			shard := &c.Shards[i]
			for _, run := range shard.Runs {
				part := checkpoint.NewPart(a.plan.Claim, run)
				if a.put(part, run) != nil {
					return // put fails only when the attempt has ended
				}
				shard.Parts = append(shard.Parts, part)
			}
			shard.Recycle()
			shard.Runs = nil
		}
		if lettersStored != nil {
			select {
			case <-lettersStored:
			case <-a.ctx.Done():
				return
			}
		}
		a.report(message{Kind: msgCut, Cut: &c})
	})
}

func (a *attempt) put(part checkpoint.Part, run []byte) error {
	if err := a.writes.Acquire(a.ctx, 1); err != nil {
		return err
	}
	defer a.writes.Release(1)
	w := a.worker
	err := w.retryStore(a.ctx, func() error {
		err := a.storeCheck.check(a.ctx, w.store)
		if err == nil {
			err = w.store.Put(a.ctx, part.Name, run)
		}
		if err != nil {
			a.storeCheck.invalidate()
		}
		return err
	})
	return errors.Join(err, a.ctx.Err())
}
