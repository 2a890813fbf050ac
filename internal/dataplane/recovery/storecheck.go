package recovery

import (
	"context"
	"sync/atomic"

	"github.com/topo/topo/internal/dataplane/checkpoint"
	"github.com/topo/topo/internal/storage/objects"
)

// storeCheck keeps a worker from writing parts to the empty folder that a lost mount leaves behind. It checks the store
// before the first part of each checkpoint. If a part is misplaced anyway, the leader notices at the commit.
type storeCheck struct {
	lastRecord atomic.Pointer[checkpoint.LastRecord]
	checked    atomic.Bool
}

// expect makes the next check look for the given record.
func (p *storeCheck) expect(w checkpoint.LastRecord) {
	p.lastRecord.Store(&w)
	p.invalidate()
}

// invalidate makes the next check ask the store again.
func (p *storeCheck) invalidate() { p.checked.Store(false) }

func (p *storeCheck) check(ctx context.Context, store objects.Store) error {
	if p.checked.Load() {
		return nil
	}
	err := p.lastRecord.Load().CheckPresent(ctx, store)
	p.checked.Store(err == nil)
	return err
}
