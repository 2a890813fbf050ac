package recovery

import (
	"context"
	"fmt"
	"time"

	"github.com/topo/topo/internal/dataplane/checkpoint"
)

// checkpointRequest asks the leader for a new checkpoint, which stays pinned until ctx is cancelled.
type checkpointRequest struct {
	ctx    context.Context
	result chan<- checkpointResult
}

type checkpointResult struct {
	log   *checkpoint.Log
	taken *checkpoint.Checkpoint
	err   error
}

// awaitCheckpoint requests a checkpoint and waits for it. The caller must cancel ctx to unpin the checkpoint.
func (l *leader) awaitCheckpoint(ctx context.Context) checkpointResult {
	results := make(chan checkpointResult, 1)
	l.requests.put(checkpointRequest{ctx, results})
	select {
	case r := <-results:
		return r
	case <-ctx.Done():
		return checkpointResult{err: context.Cause(ctx)}
	}
}

// savepoint takes a checkpoint and copies it. The copy runs on the caller's goroutine, so that the leader continues
// with checkpoints and restores meanwhile.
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

// answer replies to the requests with the checkpoint that was just taken, or with its error.
func (l *leader) answer(requests []checkpointRequest, failed error) {
	for _, r := range requests {
		if failed != nil {
			r.result <- checkpointResult{err: fmt.Errorf("the checkpoint for it failed: %w", failed)}
			continue
		}
		taken, _ := l.log.Latest() // it has just been committed
		context.AfterFunc(r.ctx, l.log.Pin(taken))
		r.result <- checkpointResult{log: l.log, taken: taken}
	}
}
