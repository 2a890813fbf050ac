package tail

import (
	"sync"
	"sync/atomic"
	"syscall"
)

const (
	// maxHeld is how many files a process holds open at most. Others are opened for a moment at a time.
	maxHeld = 4096
	// fewHeld is how many files a follower can hold from the reserve, which the backlog of another cannot use up.
	fewHeld = 16
)

// A budget is the descriptors that followers may keep open.
type budget struct {
	limit int64
	used  atomic.Int64
}

// processBudget is global because the limit on open files is. It leaves half of that limit to sinks and to the engine.
var processBudget = sync.OnceValue(func() *budget {
	limit := syscall.Rlimit{Cur: 256}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // it fails only for a bad argument
	return &budget{limit: int64(min(limit.Cur/2, maxHeld))}
})

// take reserves a descriptor for a follower that already holds some, if one is to be had.
func (b *budget) take(held int) bool {
	limit := b.limit
	if held >= fewHeld {
		limit -= limit / 4
	}
	if b.used.Add(1) > limit {
		b.give()
		return false
	}
	return true
}

func (b *budget) give() { b.used.Add(-1) }
