package engine

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/wait"
)

// QueueSpout names the replay spout that each worker has of its own. No declared component can have that name.
const QueueSpout = "(replay)"

// queuePoll is how often a worker looks into its host's queue of letters to replay.
const queuePoll = time.Second

func newQueueComponent() (*Component, error) {
	c := &Component{Name: QueueSpout}
	return c, SetReplay(c, func(_ context.Context, t *Task) (SpoutInstance[deadletter.Letter, string], error) {
		q := &queueReader{task: t, acks: make(chan struct{}, 1), unreadable: map[string]bool{}}
		return SpoutInstance[deadletter.Letter, string]{Next: q.next, Ack: q.ack, Close: q.release}, nil
	})
}

// queueReader reads the letters that an operator has queued, a segment at a time. They leave the queue once acked: as
// processed, or as dead letters again.
type queueReader struct {
	task       *Task
	claim      *deadletter.Claim
	unreadable map[string]bool // segments to leave alone
	acks       chan struct{}

	mu      sync.Mutex
	unacked int
	acked   map[string]bool
}

func (q *queueReader) next(ctx context.Context) (deadletter.Letter, string, error) {
	for ctx.Err() == nil {
		if q.claim == nil {
			if err := q.awaitClaim(ctx); err != nil {
				return deadletter.Letter{}, "", err
			}
		}
		switch l, err := q.claim.Next(); {
		case err == nil:
			q.mu.Lock()
			q.unacked++
			q.mu.Unlock()
			return l, l.ID, nil
		case !errors.Is(err, io.EOF):
			q.unreadable[q.claim.Name()] = true
			q.task.SetProblem(q.claim.Name(), err)
		case q.awaitAcks(ctx):
			name := q.claim.Name()
			if err := q.release(); err != nil { // claiming it again would repeat its letters without end
				q.unreadable[name] = true
				q.task.SetProblem(name, err)
			}
		}
	}
	return deadletter.Letter{}, "", ctx.Err()
}

// awaitClaim waits for a segment. In a run alone it gives io.EOF once there is none and the other spouts have ended.
func (q *queueReader) awaitClaim(ctx context.Context) error {
	w := q.task.worker
	var sourcesDone <-chan struct{}
	if w.cfg.Alone {
		sourcesDone = w.sourcesDone
	}
	for {
		var err error
		q.claim, err = deadletter.ClaimNext(deadletter.Dir(w.cfg.Dir), func(name string) bool {
			return q.unreadable[name] || w.halted.Load() // an inactive topology would keep it from a purge
		})
		if q.task.SetProblem("queue", err); q.claim != nil {
			q.acked = map[string]bool{}
			return nil
		}
		select {
		case <-time.After(queuePoll):
		case <-sourcesDone:
			return io.EOF
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (q *queueReader) awaitAcks(ctx context.Context) bool {
	for {
		q.mu.Lock()
		unacked := q.unacked
		q.mu.Unlock()
		if unacked == 0 {
			return true
		}
		select {
		case <-q.acks:
		case <-ctx.Done():
			return false
		}
	}
}

func (q *queueReader) ack(id string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.acked[id] = true
	if q.unacked--; q.unacked == 0 {
		wait.Wake(q.acks)
	}
}

// release is called when no ack can come.
func (q *queueReader) release() error {
	claim := q.claim
	if claim == nil {
		return nil
	}
	q.claim = nil
	return claim.Release(func(l deadletter.Letter) bool { return q.acked[l.ID] })
}
