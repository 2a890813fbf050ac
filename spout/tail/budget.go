package tail

import (
	"sync"
	"sync/atomic"
	"syscall"
)

const (
	// maxHeld is the most files that a process holds open. Further files are opened briefly for each read.
	maxHeld = 4096
	// A follower that holds fewer than fewHeld files may use the last quarter of the budget, so that another follower's
	// backlog cannot starve it.
	fewHeld = 16
)

// A budget limits the file descriptors that followers keep open.
type budget struct {
	limit int64
	used  atomic.Int64
}

// processBudget is shared by the whole process, as the limit on open files is. It leaves half of that limit to sinks
// and to the engine.
var processBudget = sync.OnceValue(func() *budget {
	limit := syscall.Rlimit{Cur: 256}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // it fails only for a bad argument
	return &budget{limit: int64(min(limit.Cur/2, maxHeld))}
})

// take reserves a descriptor for a follower that already holds the given number, and reports whether one was free.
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
