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
	// sparse is the gap between values from which a batch is not worth waiting for.
	sparse = 200 * time.Microsecond
)

// reading is one result of Next.
type readResult[T, ID any] struct {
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
	limit load                // of what has been read and not yet acked
	ring  []readResult[T, ID] // its length is a power of two
	room  chan struct{}       // the task signals it when a limit may have lifted
	done  atomic.Bool
	err   error // why it stopped, or nil if it was told to; valid once done
	// backOffs grows as each back-off after an Unavailable error begins and ends, so it is odd during one.
	backOffs atomic.Int64

	spout   SpoutInstance[T, ID]
	values  []T // for NextBatch to fill, with ids
	ids     []ID
	largest int // the size of the largest value of the last batch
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

// ringSize is the length of the ring of each of a spout's tasks. Many tasks have shorter ones, as they have lower limits.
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
			if r.spout.Partway != nil && r.spout.Partway() { // only the end of the run stops it now, and not the start of a drain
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

// backOff waits, and reports false if ctx ends first. The task hears of it, since an outage is not idleness.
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

// readBatch puts the values of one call of NextBatch in the ring. It asks for as many as there is room for, if none
// is larger than the largest of the last call.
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
	r.ahead.Store(min(max(ahead, minWindow), int64(len(r.ring))))
}
