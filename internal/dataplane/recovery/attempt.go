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

// attempt is one worker's share of one run from a checkpoint.
type attempt struct {
	worker *Worker
	id     uint64
	plan   *start
	engine *engine.Worker

	ctx     context.Context
	cancel  context.CancelCauseFunc
	started bool // the leader has said go; it belongs to the caller of Run
	begun   chan struct{}
	over    chan struct{}
	err     error // valid once over

	writes   *semaphore.Weighted
	helpers  sync.WaitGroup
	presence presence
}

func (w *Worker) begin(ctx context.Context, n note) *attempt {
	a := &attempt{
		worker: w, id: n.Attempt, plan: n.Start, writes: semaphore.NewWeighted(maxWrites),
		begun: make(chan struct{}), over: make(chan struct{}),
	}
	a.presence.expect(a.plan.Witness)
	a.ctx, a.cancel = context.WithCancelCause(ctx)
	a.engine, a.err = w.newEngine(&engine.Attempt{
		From: a.plan.From, Precautions: a.plan.Precautions, Timeline: a.plan.Timeline,
		Cut: a.write, RequestCheckpoint: func() { a.report(note{Kind: noteHurry}) },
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

func (a *attempt) report(n note) {
	n.Attempt = a.id
	a.worker.tell(0, n)
}

// end cuts the attempt short, and waits until it is over.
func (a *attempt) end(cause error) {
	a.cancel(cause)
	<-a.over
}

func (a *attempt) obey(n note) {
	switch {
	case a.engine == nil:
	case n.Kind == noteGo && !a.started:
		a.started = true
		close(a.begun)
	case n.Kind == noteBarrier:
		a.engine.Barrier()
	case n.Kind == noteRewrite:
		a.presence.doubt()
		a.engine.Rewrite()
		a.report(note{Kind: notePrepared})
	case n.Kind == noteCommitted:
		a.presence.expect(n.Witness)
		a.engine.SetOldestCheckpoint(n.Oldest)
		a.engine.Committed(n.Last, n.ParkedFor)
	}
}

func (a *attempt) run() error {
	w := a.worker
	defer w.eachLink((*link).unbind)
	if err := a.prepare(); err != nil {
		return err
	}
	a.report(note{Kind: notePrepared})
	select {
	case <-a.begun:
	case <-a.engine.Stopped():
		return a.engine.Cause()
	case <-a.ctx.Done():
		return context.Cause(a.ctx)
	}

	w.eachLink((*link).flow)
	w.mu.Lock()
	w.running = a.engine
	w.applyWishes()
	w.mu.Unlock()
	a.helpers.Go(func() {
		select {
		case <-a.engine.Ready():
			w.isReady()
		case <-a.ctx.Done():
		}
	})
	err := a.engine.Run(a.ctx)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running = nil
	unfinished, ok := errors.AsType[*engine.UnfinishedError](err)
	if !ok { // the last report says what a drain has left
		w.engine.Meters.ClearPending()
		return err
	}
	for _, p := range w.problems.Problems() { // such as what has kept the last checkpoint from the store
		unfinished.Left = append(unfinished.Left, p.GetSubject()+": "+p.GetError())
	}
	return err
}

// prepare loads the state, and binds every link once it is open.
func (a *attempt) prepare() error {
	w := a.worker
	if w.leader == nil {
		if err := w.persist(a.ctx, func() error { return a.plan.Witness.Sees(a.ctx, w.store) }); err != nil {
			return err
		}
	}
	err := a.engine.Restore(w.declared.converting(a.plan.From, func(p checkpoint.Part) (run []byte, err error) {
		if a.ctx.Err() != nil {
			return nil, context.Cause(a.ctx)
		}
		err = w.persist(a.ctx, func() (err error) {
			run, err = p.Read(a.ctx, w.store)
			return err
		})
		return run, err
	}))
	if err != nil {
		return err
	}
	for i, l := range w.links {
		for l != nil && !l.bind(a.id, a.engine.Peer(i)) {
			select {
			case <-w.linked:
			case <-a.ctx.Done():
				return context.Cause(a.ctx)
			}
		}
	}
	return nil
}

func (w *Worker) eachLink(do func(*link)) {
	for _, l := range w.links {
		if l != nil {
			do(l)
		}
	}
}

// write stores a task's snapshots while the task goes on, and then reports its cut.
func (a *attempt) write(c engine.Cut) {
	a.helpers.Go(func() {
		written := &cut{
			Component: c.Component, Positions: c.Positions, Done: c.Done, Letters: c.Letters, ParkedFor: c.ParkedFor,
			Watermark: c.Watermark, BeforeEnd: c.BeforeEnd,
		}
		for _, shard := range c.Shards {
			for _, run := range shard.Runs {
				part := checkpoint.NewPart(a.plan.Claim, run)
				if a.put(part, run) != nil {
					return // only the attempt's end makes it give up
				}
				shard.Parts = append(shard.Parts, part)
			}
			shard.Recycle()
			written.Shards = append(written.Shards, shardCut{shard.Shard, shard.Whole})
		}
		a.report(note{Kind: noteCut, Cut: written})
	})
}

func (a *attempt) put(part checkpoint.Part, run []byte) error {
	if err := a.writes.Acquire(a.ctx, 1); err != nil {
		return err
	}
	defer a.writes.Release(1)
	w := a.worker
	err := w.persist(a.ctx, func() error {
		err := a.presence.check(a.ctx, w.store)
		if err == nil {
			err = w.store.Put(a.ctx, part.Name, run)
		}
		if err != nil {
			a.presence.doubt()
		}
		return err
	})
	return errors.Join(err, a.ctx.Err())
}
