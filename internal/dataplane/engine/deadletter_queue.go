package engine

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/deadletter"
)

const (
	// queuePoll is how often a worker scans its host's queue for dead letters to replay.
	queuePoll = time.Second
	// maxClaims is how many segments a worker replays at once. Each takes two file descriptors.
	maxClaims = 128
	// lastSyncWithin bounds the update of the backup as the spout closes. The next run makes up for one that fails.
	lastSyncWithin = 2 * time.Second

	subjectQueue = "queue"
)

func newQueueComponent() (*Component, error) {
	c := &Component{Name: deadletter.QueueSpout}
	return c, SetReplay(c, func(_ context.Context, t *Task) (SpoutInstance[deadletter.Letter, queuedID], error) {
		store := t.worker.letters
		q := &queueReader{task: t, store: store, queue: deadletter.NewQueue(store.dir), changed: make(chan struct{}, 1)}
		if a := t.worker.cfg.Attempt; a != nil {
			q.queue = q.queue.In(a.Timeline)
		}
		return SpoutInstance[deadletter.Letter, queuedID]{
			Next: q.next, Ack: q.ack, Close: q.close, completed: q.completed, prepare: q.prepare,
		}, nil
	})
}

// queueReader reads the dead letters that an operator has queued for replay. A dead letter leaves the queue once it is
// acked, whether it was processed or dead-lettered again. The reader continues while earlier segments wait for their
// acks, so one checkpoint serves many segments.
//
// With state, a replay is a two-phase commit. At a barrier the reader stamps, in the queue, the dead letters that it
// has emitted. After a crash, the restored checkpoint's timeline says for each of them whether the state includes its
// effect.
type queueReader struct {
	task    *Task
	store   *letterStore
	changed chan struct{} // signalled when a segment may be finished

	// These belong to the goroutine that calls next.
	queue    *deadletter.Queue
	reading  *claim // the last element of claims, until it has been read to its end
	unsynced bool   // the backup still has dead letters that have been released

	mu     sync.Mutex // guards the rest, and the methods of every claim
	claims []*claim
	open   int  // the number of incomplete trees; counted only with state
	uncut  bool // dead letters have been emitted since the last request for a checkpoint
}

type claim struct {
	*deadletter.Claim
	open int // this segment's share of queueReader.open
}

type queuedID struct {
	claim *claim
	index int
}

func (q *queueReader) next(ctx context.Context) (deadletter.Letter, queuedID, error) {
	for ctx.Err() == nil {
		if q.reading == nil {
			if err := q.awaitClaim(ctx); err != nil {
				return deadletter.Letter{}, queuedID{}, err
			}
		}
		l, index, err := q.read()
		switch err {
		case nil:
			return l, queuedID{q.reading, index}, nil
		case io.EOF: //nolint:errorlint // the error for a truncated dead letter wraps io.EOF
			q.reading = nil
		default:
			q.skip(q.reading, err)
		}
	}
	return deadletter.Letter{}, queuedID{}, ctx.Err()
}

func (q *queueReader) read() (deadletter.Letter, int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l, index, err := q.reading.Next()
	if err == nil && q.task.worker.checkpointed() {
		q.reading.open++
		q.open++
		q.uncut = true
	}
	return l, index, err
}

// skip ignores a segment from now on, since claiming it again would repeat its error without end.
func (q *queueReader) skip(c *claim, err error) {
	q.queue.Skip(c.Claim)
	q.task.SetProblem(c.Name(), err)
}

// awaitClaim waits for a segment to read, and meanwhile releases finished segments. In a standalone run it returns
// io.EOF once no segment is left and the other spouts have ended.
func (q *queueReader) awaitClaim(ctx context.Context) error {
	w := q.task.worker

	select {
	case <-q.store.tried:
	case <-ctx.Done():
		return ctx.Err()
	}
	for {
		held := q.releaseFinished()
		var err error
		if held < maxClaims && !w.paused.Load() { // an inactive topology's claims would block a purge
			err = q.claim(ctx)
		}
		if q.reading != nil {
			return nil
		}
		q.requestCheckpoint()
		q.task.SetProblem(subjectQueue, errors.Join(err, q.sync(ctx)))

		var end <-chan struct{}
		if w.cfg.Standalone && held == 0 {
			end = w.sourcesDone
		}
		select {
		case <-q.changed:
		case <-time.After(queuePoll):
		case <-end:
			return io.EOF
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// claim starts on the next segment, if there is one.
func (q *queueReader) claim(ctx context.Context) error {
	if !q.store.opened.Load() {
		return nil
	}
	if trialStamp := q.task.worker.cfg.TrialStamp; trialStamp != nil {
		if size, err := deadletter.Size(deadletter.QueueDir(q.store.dir)); size == 0 { // an empty queue does not need the checkpoint store
			return err
		}
		now, err := trialStamp(ctx)
		if err != nil {
			return err
		}
		q.queue.During(now)
	}
	c, err := q.queue.Claim()
	if c != nil {
		q.reading = &claim{Claim: c}
		q.mu.Lock()
		defer q.mu.Unlock()
		q.claims = append(q.claims, q.reading)
	}
	return err
}

// requestCheckpoint asks for a checkpoint if the emitted dead letters wait for nothing else.
func (q *queueReader) requestCheckpoint() {
	q.mu.Lock()
	due := q.uncut && q.open == 0
	q.uncut = q.uncut && !due
	q.mu.Unlock()
	if due {
		q.task.worker.cfg.Attempt.RequestCheckpoint()
	}
}

// releaseFinished releases the finished segments, and returns how many are still claimed. A checkpoint can cover a dead
// letter whose input is still parked. Its segment stays claimed until the retries end, so that the replay command can
// report the outcome.
func (q *queueReader) releaseFinished() int {
	q.mu.Lock()
	var finished []*claim
	q.claims = slices.DeleteFunc(q.claims, func(c *claim) bool {
		if c.Waiting() > 0 || c.open > 0 {
			return false
		}
		finished = append(finished, c)
		return true
	})
	held := len(q.claims)
	q.mu.Unlock()
	for _, c := range finished {
		q.unsynced = true
		if err := c.Release(); err != nil {
			q.skip(c, err)
		}
	}
	return held
}

func (q *queueReader) sync(ctx context.Context) error {
	if !q.unsynced {
		return nil
	}
	err := q.store.backup.Sync(ctx)
	q.unsynced = err != nil
	return err
}

func (q *queueReader) ack(id queuedID) {
	q.mu.Lock()
	defer q.mu.Unlock()
	id.claim.Done(id.index)
	if id.claim.Waiting() == 0 {
		wait.Wake(q.changed)
	}
}

func (q *queueReader) completed(id queuedID) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.open--
	id.claim.open--
	if id.claim.open == 0 {
		wait.Wake(q.changed)
	}
}

// prepare stamps the dead letters that have been emitted since the last barrier. It returns false if the run is cut
// short first.
func (q *queueReader) prepare(ids []queuedID) bool {
	t := q.task
	defer t.inRuntime.Store(t.inRuntime.Swap(true))
	stamp := t.stamp(nil)
	return retry(t.worker.ctx, func() error {
		if err := q.stampAll(ids, stamp); err != nil {
			return err
		}
		return q.store.watchBackup(t.worker.ctx, q.store.backup.Sync, t.setLetterProblem)
	}, t.setLetterProblem)
}

func (q *queueReader) stampAll(ids []queuedID, stamp *deadletter.Stamp) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i, id := range ids { // ids are in reading order, so stamping each segment's last id covers the rest
		if i+1 < len(ids) && ids[i+1].claim == id.claim {
			continue
		}
		if err := id.claim.Stamp(id.index, stamp); err != nil {
			return err
		}
	}
	return nil
}

// close releases all claims. It is called when no more acks can arrive.
func (q *queueReader) close() (err error) {
	for _, c := range q.claims {
		err = errors.Join(err, c.Release())
		q.unsynced = true
	}
	ctx, cancel := context.WithTimeout(q.task.worker.ctx, lastSyncWithin)
	defer cancel()
	if syncErr := q.sync(ctx); syncErr != nil && !q.task.aborted() {
		q.task.log.Warn("the checkpoint store still has dead letters that have been replayed", "error", syncErr)
	}
	return err
}
