package bolt

import (
	"errors"
	"fmt"
	"time"

	"github.com/topo/topo/bolt/internal/bisect"
	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/topology"
)

// itemTries is how often an item that fails with a plain error is written before its input fails.
const itemTries = 3

// A destinationWriter writes the batches of one destination, and retries until each item has an outcome.
type destinationWriter[T any] struct {
	*batcher[T]
	queue   *queue[T]
	subject string // the subject of its problem in the task's status
	hasSlot bool

	hasProblem bool // the status shows its failure
	probing    bool // it is the one destination that is retried while the store is down
}

// acquire waits for a slot to write in. It need not watch ctx: closing ends every write, which frees the slots.
func (w *destinationWriter[T]) acquire() {
	for {
		w.slots <- struct{}{}
		w.hasSlot = true
		if w.storeIsDown() == nil {
			return
		}
		w.release()
		w.awaitStore()
	}
}

func (w *destinationWriter[T]) awaitStore() {
	if back := w.storeIsDown(); back != nil {
		select {
		case <-back:
		case <-w.ctx.Done():
		}
	}
}

func (w *destinationWriter[T]) release() {
	if w.hasSlot {
		<-w.slots
		w.hasSlot = false
	}
}

// store writes items until each of their inputs is done, or the batcher closes. It rearranges both slices.
func (w *destinationWriter[T]) store(items []T, held []topology.Held) {
	bisect.Run(items, func(part []T) []T {
		start := cap(items) - cap(part) // part is a subslice of items
		return w.write(part, held[start:start+len(part)])
	})
}

// write retries items until each has an outcome or the batcher closes. If several fail together with an error that may
// be the fault of only one, it stops and returns them as a prefix of items, to be written in halves.
func (w *destinationWriter[T]) write(items []T, held []topology.Held) (suspects []T) {
	var tries []uint8 // by item, once any has failed
	for round := 1; w.ctx.Err() == nil; round++ {
		began := time.Now()
		err := engine.Protect(func() error { return w.writer.Write(w.ctx, items) })
		if w.ctx.Err() != nil {
			return nil
		}
		w.sizes.Observe(float64(len(items)))
		w.seconds.Observe(time.Since(began).Seconds())
		results, itemised := errors.AsType[ItemErrors](err)
		if itemised && len(results) != len(items) {
			err, itemised = fmt.Errorf("the writer gave %d results for %d items", len(results), len(items)), false
		}
		if err != nil && !itemised && len(items) > 1 && !topology.IsUnavailable(err) {
			w.retries.Add(uint64(len(items)))
			return items
		}

		if err != nil && tries == nil {
			tries = make([]uint8, len(items))
		}
		var outage error
		kept := 0
		for i := range items {
			if itemised {
				err = results[i]
			}
			switch {
			case topology.IsUnavailable(err):
				outage = err
			case err == nil || topology.IsPermanent(err) || tries[i]+1 == itemTries:
				held[i].Done(err)
				continue
			default:
				tries[i]++
			}
			items[kept], held[kept], tries[kept] = items[i], held[i], tries[i]
			kept++
		}
		w.report(outage)
		// Other errors are retried at once, since a wait would hold up the destination. If these tries fail too, the
		// engine retries the tuple after its own back-off.
		items, held = items[:kept], held[:kept]
		if kept == 0 || outage != nil && !w.backOff(round) {
			return nil
		}
		w.retries.Add(uint64(kept))
	}
	return nil
}

// backOff waits before a retry, and leaves its slot to the healthy destinations. It returns false on closing.
func (w *destinationWriter[T]) backOff(round int) bool {
	w.mu.Lock()
	w.setBehind(w.queue, true)
	w.mu.Unlock()
	w.release()
	if w.hasProblem {
		wait.Sleep(w.ctx, engine.Backoff(round))
	} else {
		w.awaitRecovery()
	}
	w.awaitStore()
	if w.cfg.MaxWrites == 1 {
		w.acquire()
	}
	return w.ctx.Err() == nil
}
