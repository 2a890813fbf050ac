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
// The task's goroutine adds items. A destination with a batch that is due has a goroutine, which writes until nothing
// is due and then ends (write.go). A timer marks waiting items as due every FlushAfter. So an idle batcher has no
// goroutine, and a destination that has gone quiet is forgotten.
type batcher[T any] struct {
	cfg     BatchConfig[T]
	task    topology.Task
	writer  Writer[T]
	ctx     context.Context
	cancel  context.CancelFunc
	slots   chan struct{} // one for each Write under way
	writers sync.WaitGroup
	spare   sync.Pool // of *batch[T]

	sizes, seconds topology.Histogram // of each Write
	retries        topology.Counter

	mu     sync.Mutex
	queues map[string]*queue[T]
	last   *queue[T] // most items have the destination of the one before
	quiet  bool      // no item has come since the input ran dry
	timer  *time.Timer
	timing bool
	behind int // the queues that are

	// A queue that is due gets its goroutine only once few others wait for their first turn. Until then it is in line.
	line      []*queue[T]
	notInLine map[*queue[T]]struct{}
	starting  int // goroutines that wait for their first turn
	outages   outages
}

// maxStarting bounds the goroutines that wait for their first turn, since a stream can invent destinations.
const maxStarting = 64

// batch is a run of items with the inputs that they came from.
type batch[T any] struct {
	items []T
	held  []topology.Held
	bytes int
	due   bool // it takes more items until it is written, but need not wait for them
}

// queue is what waits for one destination. Every batch but the last is full.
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
		retries: task.Counter(metrics.Retries), notInLine: map[*queue[T]]struct{}{},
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
			b.notInLine[q] = struct{}{}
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

// setBehind has the task count as busy while any destination is behind. A write of a smaller batch does not count: one is
// nearly always in flight, at any load, and more load only makes it larger.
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
	b.line = append(b.line, q)
	delete(b.notInLine, q)
}

// startNext follows a goroutine's first turn, and gives its place to the first queue in line.
func (b *batcher[T]) startNext() {
	if len(b.line) == 0 || b.ctx.Err() != nil {
		b.starting--
		return
	}
	q := b.line[0]
	b.line[0] = nil
	b.line = b.line[1:]
	b.notInLine[q] = struct{}{}
	q.batches[len(q.batches)-1].due = true // it may have missed a flush
	b.writers.Go(func() { b.serve(q) })
}

// hurry has what waits written without more company: if quiet is set, unless input comes first; or else in any case.
func (b *batcher[T]) hurry(quiet bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.quiet = b.quiet || quiet
	for q := range b.notInLine {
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
	b.hurry(false)
}

// take returns the next batch that is due. With none, the destination's goroutine must end.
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
		delete(b.notInLine, q)
		b.last = nil
	}
	return nil
}

// serve is a destination's goroutine. It takes a batch only when it may write, so that the batch grows until then.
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

// close abandons what has not been written. After a whole drain that is nothing; otherwise the runtime has it replayed.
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
