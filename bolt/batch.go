package bolt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"time"

	"github.com/topo/topo/internal/encoding/codec"
	"github.com/topo/topo/topology"
)

// Writer stores batches for [Batch]. If it also implements [io.Closer], it is closed after the last Write.
//
// Write is called concurrently for different destinations, unless [BatchConfig.MaxWrites] is 1.
type Writer[T any] interface {
	// Write stores items, which all have one destination, and returns nil once the store has confirmed them. It must
	// return when ctx ends, and must not keep or change the slice.
	//
	// It returns [ItemErrors] to give each item its own result, or any other error for all of them:
	//
	//   - After a [topology.Unavailable] error the items are written again, after a back-off, for as long as it takes.
	//     The task's status shows the error under the destination's name. Use [StoreDown] if no destination could be written.
	//   - After a [topology.Permanent] error an item's input is dead-lettered.
	//   - After any other error, or a panic, an item is written twice more. Then its input fails, and is tried again.
	//
	// If a whole batch fails with an error of the last two kinds, no item is blamed yet. The batch is halved repeatedly
	// until a single item fails.
	Write(ctx context.Context, items []T) error
}

// ItemErrors is the result of a Write whose items had different outcomes. It has one entry for each item, in order. The
// entry is nil if the item was stored.
type ItemErrors []error

func (e ItemErrors) Error() string {
	var first error
	failed := 0
	for _, err := range e {
		if err != nil {
			first = cmp.Or(first, err)
			failed++
		}
	}
	return fmt.Sprintf("%d of %d items failed, the first with: %v", failed, len(e), first)
}

// BatchConfig says how [Batch] gathers items. The zero value suits most stores.
type BatchConfig[T any] struct {
	// MaxItems and MaxBytes bound a batch; a single item may be larger. The defaults are 1,000 and 4 MiB.
	MaxItems, MaxBytes int
	// FlushAfter is how long an item waits for its batch to fill while the bolt is busy. The default is 1 s.
	FlushAfter time.Duration
	// MaxWrites is how many destinations a task writes to at once. The default is 8. Retries may exceed this
	// limit. With 1, calls of Write never overlap.
	MaxWrites int
	// Destination names the table, index or topic of an item. By default all items have the same destination.
	Destination func(T) string
	// Size returns the bytes that an item counts towards MaxBytes. The default is the item's memory. Set Size if T is
	// not a type that a stream can carry, such as a struct with unexported fields, or MaxBytes has no effect.
	Size func(T) int
}

// Batch is a sink that gathers its inputs, and acks each once a [Writer] has stored it. open is called for each task.
//
// A batch is written when it is full, when it has waited FlushAfter, on a tick, on a drain, and whenever no input is
// waiting and no write to its destination is in flight. So batches grow under load, and a single input is written at
// once. The next batch fills during a write.
//
// Each destination has one write in flight at a time, and its failed items are retried before any later batch. Other
// destinations continue meanwhile. [topology.MaxPendingBytes] bounds the waiting items.
func Batch[T any, W Writer[T]](
	cfg BatchConfig[T], open func(context.Context, topology.Task) (W, error),
) topology.BoltFactory[T, topology.None] {
	return newBatch(func(in T) (T, error) { return in, nil }, false, cfg, open)
}

// BatchOf is [Batch] for inputs that must first be converted into items. An error from convert is the input's outcome.
// A dead letter holds the input, not the item. Both input and item count towards [topology.MaxPendingBytes].
func BatchOf[In, T any, W Writer[T]](
	convert func(In) (T, error), cfg BatchConfig[T], open func(context.Context, topology.Task) (W, error),
) topology.BoltFactory[In, topology.None] {
	return newBatch(convert, true, cfg, open)
}

func newBatch[In, T any, W Writer[T]](
	convert func(In) (T, error), copies bool, cfg BatchConfig[T], open func(context.Context, topology.Task) (W, error),
) topology.BoltFactory[In, topology.None] {
	return func(ctx context.Context, task topology.Task) (topology.Bolt[In, topology.None], error) {
		cfg, err := cfg.withDefaults()
		if err != nil {
			return nil, topology.Permanent(err)
		}
		writer, err := open(ctx, task)
		if err != nil {
			return nil, err
		}
		if _, closes := any(writer).(io.Closer); !closes && reflect.ValueOf(writer).MethodByName("Close").IsValid() {
			return nil, topology.Permanent(fmt.Errorf(
				"method Close of %T would never be called: make it a func() error", writer))
		}
		return &batchBolt[In, T]{convert, copies, newBatcher(ctx, cfg, task, writer)}, nil
	}
}

func (c BatchConfig[T]) withDefaults() (BatchConfig[T], error) {
	if c.MaxItems < 0 || c.MaxBytes < 0 || c.FlushAfter < 0 || c.MaxWrites < 0 {
		return c, errors.New("a limit in BatchConfig is negative: leave it at zero for the default")
	}
	c.MaxItems, c.MaxBytes = cmp.Or(c.MaxItems, 1000), cmp.Or(c.MaxBytes, 4<<20)
	c.FlushAfter, c.MaxWrites = cmp.Or(c.FlushAfter, time.Second), cmp.Or(c.MaxWrites, 8)
	if c.Destination == nil {
		c.Destination = func(T) string { return "" }
	}
	if c.Size == nil {
		c.Size = func(T) int { return 0 }
		if wire, err := codec.For[T](); err == nil {
			item := new(T) // reused, so that measuring allocates nothing
			c.Size = func(v T) int { *item = v; return wire.Size(item) }
		}
	}
	return c, nil
}

type batchBolt[In, T any] struct {
	convert func(In) (T, error)
	copies  bool // items are converted, so they take memory in addition to their inputs
	batcher *batcher[T]
}

func (b *batchBolt[In, T]) Execute(c *topology.Context, in In, _ topology.None) error {
	item, err := b.convert(in)
	if err != nil {
		return err
	}
	cfg := &b.batcher.cfg
	size, extra := cfg.Size(item), 0
	if b.copies {
		extra = size
	}
	b.batcher.add(cfg.Destination(item), item, size, c.HoldWith(extra))
	return nil
}

func (b *batchBolt[In, T]) Idle(*topology.Context, topology.None) error {
	b.batcher.flushSoon(true)
	return nil
}

func (b *batchBolt[In, T]) Tick(*topology.Context, topology.None) error {
	b.batcher.flushSoon(false)
	return nil
}

// Flush need not wait for the writes, since a drain waits for held inputs.
func (b *batchBolt[In, T]) Flush(c *topology.Context, out topology.None) error { return b.Idle(c, out) }

func (b *batchBolt[In, T]) Close() error { return b.batcher.close() }
