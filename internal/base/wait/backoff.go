package wait

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

// Backoff is a schedule of retries. The delay starts at First and doubles with each failure, up to Max.
type Backoff struct {
	First, Max time.Duration
	// Jitter is the largest fraction by which a delay is randomly lengthened or shortened.
	Jitter float64

	// Tries and Timeout limit how often and how long Retry tries. Zero means no limit.
	Tries   int
	Timeout time.Duration
}

// Delay returns how long to wait after the nth failure in a row, counted from 1.
func (b Backoff) Delay(n int) time.Duration {
	delay := b.Max
	if doublings := max(n-1, 0); b.First <= b.Max>>doublings {
		delay = b.First << doublings
	}
	return delay + time.Duration(float64(delay)*b.Jitter*(2*rand.Float64()-1))
}

type permanentError struct{ error }

// Permanent marks an error that Retry must return at once. Retry removes the mark.
func Permanent(err error) error { return permanentError{err} }

// Retry calls try until it succeeds, fails with a Permanent error, or reaches a limit of b, and returns the last
// result. If ctx ends between two tries, the error is the cause of that.
func Retry[T any](ctx context.Context, b Backoff, try func() (T, error)) (T, error) {
	start := time.Now()
	for n := 1; ; n++ {
		result, err := try()
		if permanent, ok := errors.AsType[permanentError](err); ok {
			return result, permanent.error
		}
		delay := b.Delay(n)
		if err == nil || n == b.Tries || b.Timeout > 0 && time.Since(start)+delay > b.Timeout {
			return result, err
		}
		if !Sleep(ctx, delay) {
			return result, context.Cause(ctx)
		}
	}
}
