package engine

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/topo/topo/internal/codec"
	"github.com/topo/topo/internal/wait"
)

const (
	ringSize   = 2048
	firstAhead = 16
	// sparse is the gap between values from which a batch is not worth waiting for.
	sparse = 200 * time.Microsecond
)

// reading is one result of Next.
type reading[T, ID any] struct {
	value T
	id    ID
	bytes int
}

// reader calls a spout's Next, on a goroutine of its own, and leaves the values in a ring for the task.
//
// Next may block for ever, so a reader that collected batches could strand values in one. The ring publishes each
// value at once, for the price of one atomic store, and the task takes as many as it finds.
type reader[T, ID any] struct {
	task  *Task
	codec *codec.Codec[T]
	limit load // of what has been read and not yet acked
	ring  *[ringSize]reading[T, ID]
	room  chan struct{} // the task signals it when a limit may have lifted
	done  atomic.Bool
	err   error // why it stopped, or nil if it was told to; valid once done

	partway func() bool // the spout's, or nil
	wokeAt  time.Duration

	_       [64]byte // each side writes to its own cache line
	written atomic.Int64
	asleep  atomic.Bool // the task waits, and wants to hear of the next value

	_                        [64]byte
	taken, acked, ackedBytes atomic.Int64
	ahead                    atomic.Int64 // how far past taken it may read

	// The task's own.
	pacedAt    time.Duration
	pacedTaken int64
}

// run reads until Next fails or ctx ends.
func (r *reader[T, ID]) run(ctx context.Context, next func(context.Context) (T, ID, error)) {
	defer wait.Wake(r.task.wake)
	defer r.done.Store(true)
	r.err = errGoexit
	r.err = Protect(func() error { return r.read(ctx, next) })
	if ctx.Err() != nil && (!IsPermanent(r.err) || errors.Is(r.err, ctx.Err())) {
		r.err = nil
	}
}

func (r *reader[T, ID]) read(ctx context.Context, next func(context.Context) (T, ID, error)) error {
	var written, bytes, mayWrite, mayBytes int64
	outages := 0
	for w := r.task.worker; ; {
		for written >= mayWrite || bytes >= mayBytes || w.halted.Load() {
			until, halted := ctx, w.halted.Load()
			if r.partway != nil && r.partway() { // only the end of the run stops it now, and not the start of a drain
				until, halted = w.ctx, false
			}
			if until.Err() != nil {
				return until.Err()
			}
			mayWrite = min(r.taken.Load()+r.ahead.Load(), r.acked.Load()+int64(r.limit.tuples))
			mayBytes = r.ackedBytes.Load() + int64(r.limit.bytes)
			if written < mayWrite && bytes < mayBytes && !halted {
				break
			}
			select {
			case <-r.room:
			case <-until.Done():
			}
		}

		value, id, err := next(ctx)
		if err != nil {
			if ctx.Err() != nil || !IsUnavailable(err) {
				return err
			}
			outages++
			r.task.SetProblem(subjectOutage, err)
			select {
			case <-time.After(Backoff(outages)):
				continue
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if outages > 0 {
			outages = 0
			r.task.SetProblem(subjectOutage, nil)
		}

		slot := &r.ring[written%ringSize]
		slot.value, slot.id = value, id
		slot.bytes = min(r.codec.Size(&slot.value), MaxTupleBytes+1)
		bytes += int64(slot.bytes)
		written++
		r.written.Store(written)
		if r.asleep.Load() && r.asleep.Swap(false) {
			r.wakeTask()
		}
	}
}

// wakeTask tells the task of a value. Go queues the task behind this goroutine, whose next call of Next may well block
// in the kernel; another thread must then start and steal it. So when values are sparse, the reader steps aside.
func (r *reader[T, ID]) wakeTask() {
	wait.Wake(r.task.wake)
	before := r.wokeAt
	if r.wokeAt = r.task.worker.now(); r.wokeAt-before > sparse {
		runtime.Gosched()
	}
}

// waiting is the number of values in the ring.
func (r *reader[T, ID]) waiting() int { return int(r.written.Load() - r.taken.Load()) }

// advance frees the ring up to taken, and sizes the read-ahead as a bolt's queue is sized: by what the task has got
// through of late. A drain has to emit all that was read, so behind a slow bolt that must be little.
func (r *reader[T, ID]) advance(taken int64, now time.Duration) {
	ahead := r.ahead.Load()
	if took := taken - r.taken.Swap(taken); 2*took >= min(ahead, maxBatch) && !r.task.blocked() {
		ahead *= 2
	} else if elapsed := now - r.pacedAt; elapsed >= queueTime {
		ahead = (taken - r.pacedTaken) * int64(queueTime) / int64(elapsed)
		r.pacedAt, r.pacedTaken = now, taken
	}
	r.ahead.Store(min(max(ahead, minWindow), ringSize))
}
