package recovery

import (
	"context"
	"fmt"
	"time"

	"github.com/topo/topo/internal/dataplane/checkpoint"
)

// request asks the leader for a new checkpoint, which is then kept from collection until ctx ends.
type request struct {
	ctx    context.Context
	result chan<- result
}

type result struct {
	log   *checkpoint.Log
	taken *checkpoint.Checkpoint
	err   error
}

// awaitCheckpoint makes a request. The caller must end ctx.
func (l *leader) awaitCheckpoint(ctx context.Context) result {
	results := make(chan result, 1)
	l.requests.put(request{ctx, results})
	select {
	case r := <-results:
		return r
	case <-ctx.Done():
		return result{err: context.Cause(ctx)}
	}
}

// savepoint copies on its caller's goroutine, so the leader goes on with checkpoints and restores meanwhile.
func (l *leader) savepoint(ctx context.Context) (string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r := l.awaitCheckpoint(ctx)
	if r.err != nil {
		return "", r.err
	}
	name := fmt.Sprintf("%s-%d", time.Now().UTC().Format("20060102T150405.000Z"), r.taken.Number)
	return r.log.Save(ctx, r.taken, l.root.Below("savepoints"), name, l.outstanding(ctx))
}

// answer gives the requests the checkpoint that has just been taken, unless that failed.
func (l *leader) answer(requests []request, failed error) {
	for _, r := range requests {
		if failed != nil {
			r.result <- result{err: fmt.Errorf("the checkpoint for it failed: %w", failed)}
			continue
		}
		taken, _ := l.log.Latest() // it has just been committed
		context.AfterFunc(r.ctx, l.log.Pin(taken))
		r.result <- result{log: l.log, taken: taken}
	}
}
