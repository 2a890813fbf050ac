package supervisor

import (
	"context"
	"log/slog"
	"sync/atomic"
)

// maxQueuedRecords is how many lines may wait for the supervisor's own log. Further ones are counted and dropped.
const maxQueuedRecords = 4096

// queuedHandler is a slog.Handler that never blocks. It is for logging under the supervisor's mutex, because the log
// may be a file on a slow disk.
type queuedHandler struct {
	slog.Handler
	queue *logQueue
}

type logQueue struct {
	writes  chan func()
	dropped atomic.Int64
}

func (h queuedHandler) Handle(ctx context.Context, r slog.Record) error {
	r = r.Clone()
	select {
	case h.queue.writes <- func() { _ = h.Handler.Handle(ctx, r) }: // a Logger ignores the error too
	default:
		h.queue.dropped.Add(1)
	}
	return nil
}

func (h queuedHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return queuedHandler{h.Handler.WithAttrs(attrs), h.queue}
}

func (h queuedHandler) WithGroup(name string) slog.Handler {
	return queuedHandler{h.Handler.WithGroup(name), h.queue}
}

// run writes the queued lines until ctx has ended and none is left.
func (q *logQueue) run(ctx context.Context, log *slog.Logger) {
	for ctx.Err() == nil || len(q.writes) > 0 {
		select {
		case write := <-q.writes:
			write()
		case <-ctx.Done():
		}
		if n := q.dropped.Swap(0); n > 0 {
			log.Warn("dropped lines about workers, because this log was too slow", "count", n)
		}
	}
}
