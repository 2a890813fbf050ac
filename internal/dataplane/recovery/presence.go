package recovery

import (
	"context"
	"sync/atomic"

	"github.com/topo/topo/internal/dataplane/checkpoint"
	"github.com/topo/topo/internal/storage/objects"
)

// presence keeps a worker's parts out of the folder that a lost mount has left. It checks the store before the first part
// of each checkpoint. The leader finds any part that goes astray all the same.
type presence struct {
	witness atomic.Pointer[checkpoint.Witness]
	checked atomic.Bool
}

// expect has the next check look for a new record.
func (p *presence) expect(w checkpoint.Witness) {
	p.witness.Store(&w)
	p.doubt()
}

// doubt has the next check ask the store again.
func (p *presence) doubt() { p.checked.Store(false) }

func (p *presence) check(ctx context.Context, store objects.Store) error {
	if p.checked.Load() {
		return nil
	}
	err := p.witness.Load().CheckPresent(ctx, store)
	p.checked.Store(err == nil)
	return err
}
