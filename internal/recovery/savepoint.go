package recovery

import (
	"context"
	"fmt"
	"time"
)

// request asks for a savepoint.
type request struct {
	ctx    context.Context
	result chan<- result
}

type result struct {
	url string
	err error
}

func (l *leader) savepoint(ctx context.Context) (string, error) {
	results := make(chan result, 1)
	l.requests.put(request{ctx, results})
	select {
	case r := <-results:
		return r.url, r.err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// answer saves the checkpoint that has just been taken, unless that failed. No other is taken or collected meanwhile.
func (l *leader) answer(ctx context.Context, requests []request, failed error) {
	for _, r := range requests {
		if failed != nil {
			r.result <- result{err: fmt.Errorf("the checkpoint for it failed: %w", failed)}
		} else if r.ctx.Err() == nil {
			c, _ := l.log.Latest()
			now := time.Now().UTC().Format("20060102T150405.000Z")
			to := l.root.Below("savepoints", fmt.Sprintf("%s-%d", now, c.Number))
			r.result <- result{to.String(), l.log.Save(ctx, c, to)}
		}
	}
}
