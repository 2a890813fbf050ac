// Package wait has the two ways in which Topo's loops rest between rounds: for a time, or until they are woken.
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

// Wake wakes the goroutine that receives from c, which has room for one. It never blocks: wake-ups that have not been
// taken yet count as one.
func Wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
