// Package wait has the ways in which a loop pauses between rounds: a sleep, a wake-up signal, and a retry with back-off.
package wait

import (
	"context"
	"time"
)

// Sleep waits for d, and returns false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Wake wakes the goroutine that receives from c, which must have a buffer of one. It never blocks: several wake-ups
// that the goroutine has not yet received merge into one.
func Wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
