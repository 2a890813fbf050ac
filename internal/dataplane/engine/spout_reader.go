package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/dataplane/poison"
	"github.com/topo/topo/internal/encoding/codec"
	"github.com/topo/topo/internal/observe/metrics"
)

const (
	maxRing    = 2048
	firstAhead = 16
	// maxRead is the most values that one call of NextBatch is asked for.
	maxRead = 256
	// sparse is the gap between values above which waiting for a batch does not pay.
	sparse = 200 * time.Microsecond
)

// readResult is one result of Next.
type readResult[T, ID any] struct {
	value T
	id    ID
	bytes int
}

// reader calls a spout's Next on its own goroutine, and leaves the values in a ring for the task.
//
// Next may block for ever, so a reader that collected batches could strand values in a partial batch. The ring
// publishes each value at once, at the cost of one atomic store, and the task takes as many as it finds.
type reader[T, ID any] struct {
	task  *Task
	codec *codec.Codec[T]
	limit load                // the most that may be read and not yet acked
	ring  []readResult[T, ID] // its length is a power of two
	room  chan struct{}       // the task signals it when a limit may have lifted
	done  atomic.Bool
	err   error // why the reader stopped, or nil if it was told to; valid once done is set
	// backOffs is incremented at the start and at the end of each back-off after an Unavailable error, so it is odd
	// during a back-off.
	backOffs atomic.Int64

	spout   SpoutInstance[T, ID]
	values  []T // values and ids are the buffers for NextBatch
	ids     []ID
	largest int // the size of the largest value of the last batch
	wokeAt  time.Duration

	_       [64]byte // each side writes to its own cache line
	written atomic.Int64
	asleep  atomic.Bool // the task is waiting, and must be woken for the next value

	_                        [64]byte
	taken, acked, ackedBytes atomic.Int64
	ahead                    atomic.Int64 // how far past taken the reader may read

	// These fields belong to the task's goroutine.
	pacedAt    time.Duration
	pacedTaken int64
}

// ringSize returns the ring length for each task of a spout. With many tasks the rings are shorter, like the pending
// limits.
func ringSize(tasks int) int {
	size := maxRing
	for size > maxRead && size*tasks > 2*defaultPending {
		size /= 2
	}
	return size
}

// slot returns the place of the nth value in the ring.
func (r *reader[T, ID]) slot(n int64) *readResult[T, ID] { return &r.ring[n&int64(len(r.ring)-1)] }

// run reads until Next fails or ctx ends.
func (r *reader[T, ID]) run(ctx context.Context) {
	defer wait.Wake(r.task.wake)
	defer r.done.Store(true)
	r.err = poison.ErrGoexit
	r.err = Protect(func() error { return r.read(ctx) })
	if ctx.Err() != nil && (!IsPermanent(r.err) || errors.Is(r.err, ctx.Err())) {
		r.err = nil
	}
}

func (r *reader[T, ID]) read(ctx context.Context) error {
	var written, bytes, mayWrite, mayBytes int64
	outages := 0
	for w := r.task.worker; ; {
		for written >= mayWrite || bytes >= mayBytes || w.paused.Load() {
			until, paused := ctx, w.paused.Load()
			if r.spout.Partway != nil && r.spout.Partway() { // in the middle of a group, a drain does not stop the reader; only an abort does
				until, paused = w.ctx, false
			}
			if until.Err() != nil {
				return until.Err()
			}
			mayWrite = min(r.taken.Load()+r.ahead.Load(), r.acked.Load()+int64(r.limit.tuples))
			mayBytes = r.ackedBytes.Load() + int64(r.limit.bytes)
			if written < mayWrite && bytes < mayBytes && !paused {
				break
			}
			select {
			case <-r.room:
			case <-until.Done():
			}
		}

		var got load
		var err error
		if r.spout.NextBatch != nil {
			got, err = r.readBatch(ctx, written, load{tuples: int(mayWrite - written), bytes: int(mayBytes - bytes)})
		} else if value, id, failed := r.spout.Next(ctx); failed != nil {
			err = failed
		} else {
			slot := r.slot(written)
			slot.value, slot.id = value, id
			got = load{tuples: 1, bytes: r.measure(slot)}
		}
		if got.tuples > 0 {
			written, bytes = written+int64(got.tuples), bytes+int64(got.bytes)
			r.written.Store(written)
			if r.asleep.Load() && r.asleep.Swap(false) {
				r.wakeTask()
			}
		}
		if err != nil {
			if ctx.Err() != nil || !IsUnavailable(err) {
				return err
			}
			outages++
			r.task.SetProblem(metrics.SubjectOutage, err)
			if !r.backOff(ctx, Backoff(outages)) {
				return ctx.Err()
			}
			continue
		}
		if outages > 0 {
			outages = 0
			r.task.SetProblem(metrics.SubjectOutage, nil)
		}
	}
}

// backOff sleeps for d, and returns false if ctx ends first. It wakes the task before and after, so that the task does
// not mistake the outage for idleness.
func (r *reader[T, ID]) backOff(ctx context.Context, d time.Duration) bool {
	signal := func() {
		r.backOffs.Add(1)
		wait.Wake(r.task.wake)
	}
	signal()
	defer signal()
	return wait.Sleep(ctx, d)
}

func (r *reader[T, ID]) measure(slot *readResult[T, ID]) int {
	slot.bytes = min(r.codec.Size(&slot.value), MaxTupleBytes+1)
	return slot.bytes
}

// readBatch puts the values of one call of NextBatch in the ring. It asks for as many values as fit in room, assuming
// that none is larger than the largest value of the last call.
func (r *reader[T, ID]) readBatch(ctx context.Context, written int64, room load) (got load, err error) {
	if r.values == nil {
		r.values, r.ids, r.largest = make([]T, maxRead), make([]ID, maxRead), room.bytes
	}
	want := min(room.tuples, maxRead, max(room.bytes/r.largest, 1))
	n, err := r.spout.NextBatch(ctx, r.values[:want:want], r.ids[:want:want])
	switch {
	case n < 0 || n > want:
		return load{}, Permanent(fmt.Errorf("NextBatch returned %d, with room for %d values", n, want))
	case n == 0:
		return load{}, cmp.Or(err, ctx.Err())
	}
	r.largest = 1
	for i := range n {
		slot := r.slot(written + int64(i))
		slot.value, slot.id = r.values[i], r.ids[i]
		size := r.measure(slot)
		got.bytes, r.largest = got.bytes+size, max(r.largest, size)
	}
	clear(r.values[:n])
	clear(r.ids[:n])
	got.tuples = n
	return got, err
}

// wakeTask wakes the task for a new value. Go queues the task's goroutine behind the reader's, whose next call of Next
// may block in the kernel. Another thread would then have to start and steal the task. So when values are sparse, the
// reader yields.
func (r *reader[T, ID]) wakeTask() {
	wait.Wake(r.task.wake)
	before := r.wokeAt
	if r.wokeAt = r.task.worker.now(); r.wokeAt-before > sparse {
		runtime.Gosched()
	}
}

// waiting is the number of values in the ring.
func (r *reader[T, ID]) waiting() int { return int(r.written.Load() - r.taken.Load()) }

// advance frees the ring up to taken, and sizes the read-ahead by the task's recent throughput, like a bolt's credit
// window. A drain has to emit everything that was read, so the read-ahead must be small behind a slow bolt.
func (r *reader[T, ID]) advance(taken int64, now time.Duration) {
	ahead := r.ahead.Load()
	if took := taken - r.taken.Swap(taken); 2*took >= min(ahead, maxBatch) && !r.task.blocked() {
		ahead *= 2
	} else if elapsed := now - r.pacedAt; elapsed >= queueTime {
		ahead = (taken - r.pacedTaken) * int64(queueTime) / int64(elapsed)
		r.pacedAt, r.pacedTaken = now, taken
	}
	r.ahead.Store(min(max(ahead, minWindow), int64(len(r.ring))))
}
