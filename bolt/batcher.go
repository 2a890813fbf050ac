package bolt

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/topo/topo/internal/observe/metrics"
	"github.com/topo/topo/topology"
)

// batcher gathers the items of one task, by destination.
//
// The task's goroutine adds items. A destination with a batch that is due gets a goroutine, which writes until nothing
// is due and then exits (see write.go). A timer marks waiting items as due every FlushAfter. An idle batcher thus has
// no goroutine, and a destination without items takes no memory.
type batcher[T any] struct {
	cfg     BatchConfig[T]
	task    topology.Task
	writer  Writer[T]
	ctx     context.Context
	cancel  context.CancelFunc
	slots   chan struct{} // a semaphore of the Writes in flight
	writers sync.WaitGroup
	spare   sync.Pool // of *batch[T]

	sizes, seconds topology.Histogram // of each Write
	retries        topology.Counter

	mu     sync.Mutex
	queues map[string]*queue[T]
	last   *queue[T] // a cache: most items have the same destination as the previous one
	quiet  bool      // no item has arrived since the task's input queue was last empty
	timer  *time.Timer
	timing bool
	behind int // the number of queues whose field behind is set

	// A queue that is due gets a goroutine only while fewer than maxStarting others wait for their first write slot.
	// Otherwise it waits in the backlog.
	backlog      []*queue[T]
	notInBacklog map[*queue[T]]struct{}
	starting     int // goroutines that wait for their first write slot
	outages      outages
}

// maxStarting bounds the goroutines that wait for their first write slot, because the items can name any number of
// destinations.
const maxStarting = 64

// batch is a run of items with the inputs that they came from.
type batch[T any] struct {
	items []T
	held  []topology.Held
	bytes int
	due   bool // the batch may be written now, but accepts more items until it is
}

// queue holds the batches that wait for one destination. Every batch but the last is full.
type queue[T any] struct {
	destination string
	batches     []*batch[T]
	writing     bool
	behind      bool // it has a full batch, or one that is being retried
}

func newBatcher[T any](ctx context.Context, cfg BatchConfig[T], task topology.Task, writer Writer[T]) *batcher[T] {
	b := &batcher[T]{
		cfg: cfg, task: task, writer: writer, slots: make(chan struct{}, cfg.MaxWrites), queues: map[string]*queue[T]{},
		sizes: task.Histogram(metrics.BatchItems, 1, 100_000), seconds: task.Histogram(metrics.WriteSeconds, 0.001, 100),
		retries: task.Counter(metrics.Retries), notInBacklog: map[*queue[T]]struct{}{},
	}
	b.ctx, b.cancel = context.WithCancel(ctx)
	b.spare.New = func() any { return new(batch[T]) }
	b.timer = time.AfterFunc(cfg.FlushAfter, b.expire)
	return b
}

func (b *batcher[T]) add(destination string, item T, size int, held topology.Held) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.quiet = false
	q := b.last
	if q == nil || q.destination != destination {
		if q = b.queues[destination]; q == nil {
			q = &queue[T]{destination: destination}
			b.queues[destination] = q
			b.notInBacklog[q] = struct{}{}
		}
		b.last = q
	}
	if n := len(q.batches); n == 0 || !b.fits(q.batches[n-1], size) {
		q.batches = append(q.batches, b.spare.Get().(*batch[T]))
		if n > 0 {
			b.setBehind(q, true)
		}
		if !b.timing {
			b.timing = true
			b.timer.Reset(b.cfg.FlushAfter)
		}
	}
	open := q.batches[len(q.batches)-1]
	open.items, open.held = append(open.items, item), append(open.held, held)
	open.bytes += size
	b.startIfDue(q)
}

// setBehind marks a queue as behind or not, and reports the task as busy while any queue is behind. The write of a
// partial batch does not count as busy: one is nearly always in flight at any load, and more load only makes it larger.
func (b *batcher[T]) setBehind(q *queue[T], behind bool) {
	if behind == q.behind {
		return
	}
	q.behind = behind
	if behind {
		b.behind++
	} else {
		b.behind--
	}
	b.task.SetBusy(b.behind > 0)
}

func (b *batcher[T]) fits(open *batch[T], size int) bool {
	return len(open.items) < b.cfg.MaxItems && open.bytes+size <= b.cfg.MaxBytes
}

func (b *batcher[T]) isDue(q *queue[T]) bool {
	return len(q.batches) > 1 || len(q.batches) == 1 && (b.quiet || q.batches[0].due || !b.fits(q.batches[0], 1))
}

func (b *batcher[T]) startIfDue(q *queue[T]) {
	if q.writing || !b.isDue(q) || b.ctx.Err() != nil {
		return
	}
	q.writing = true
	if b.starting < maxStarting {
		b.starting++
		b.writers.Go(func() { b.serve(q) })
		return
	}
	b.backlog = append(b.backlog, q)
	delete(b.notInBacklog, q)
}

// startNext is called when a goroutine has got its first write slot. It starts a goroutine for the first queue in the
// backlog.
func (b *batcher[T]) startNext() {
	if len(b.backlog) == 0 || b.ctx.Err() != nil {
		b.starting--
		return
	}
	q := b.backlog[0]
	b.backlog[0] = nil
	b.backlog = b.backlog[1:]
	b.notInBacklog[q] = struct{}{}
	q.batches[len(q.batches)-1].due = true // it may have missed a flush
	b.writers.Go(func() { b.serve(q) })
}

// flushSoon writes the queued items without waiting for their batches to fill. With quiet set, the request lapses if
// more input arrives before the write starts.
func (b *batcher[T]) flushSoon(quiet bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.quiet = b.quiet || quiet
	for q := range b.notInBacklog {
		if n := len(q.batches); n > 0 && !quiet {
			q.batches[n-1].due = true
		}
		b.startIfDue(q)
	}
}

func (b *batcher[T]) expire() {
	b.mu.Lock()
	b.timing = false
	b.mu.Unlock()
	b.flushSoon(false)
}

// take returns the next batch that is due. If it returns nil, the destination's goroutine must exit.
func (b *batcher[T]) take(q *queue[T], started bool) *batch[T] {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !started {
		b.startNext()
	}
	if b.ctx.Err() == nil && (!started || b.isDue(q)) {
		next := q.batches[0]
		b.setBehind(q, len(q.batches) > 1 || !b.fits(next, 1))
		q.batches[0] = nil
		q.batches = q.batches[1:]
		return next
	}
	q.writing = false
	b.setBehind(q, false)
	if len(q.batches) == 0 {
		delete(b.queues, q.destination)
		delete(b.notInBacklog, q)
		b.last = nil
	}
	return nil
}

// serve is a destination's goroutine. It takes a batch only once it has a write slot, so that the batch keeps growing
// until then.
func (b *batcher[T]) serve(q *queue[T]) {
	w := destinationWriter[T]{batcher: b, queue: q, subject: metrics.SubjectWriting}
	if q.destination != "" {
		w.subject = q.destination
	}
	defer w.report(nil)
	for started := false; ; started = true {
		w.acquire()
		next := b.take(q, started)
		if next == nil {
			w.release()
			return
		}
		w.store(next.items, next.held)
		w.release()
		clear(next.items)
		*next = batch[T]{items: next.items[:0], held: next.held[:0]}
		b.spare.Put(next)
	}
}

// close abandons the unwritten items. A complete drain leaves none, and otherwise the runtime replays their inputs.
func (b *batcher[T]) close() error {
	b.mu.Lock()
	b.cancel()
	b.timer.Stop()
	b.mu.Unlock()
	b.writers.Wait()
	if closer, ok := b.writer.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
