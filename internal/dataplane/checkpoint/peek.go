package checkpoint

import (
	"context"
	"errors"
	"io/fs"

	"github.com/topo/topo/internal/storage/objects"
)

// Peek returns the checkpoint that an owner would restore if it took the log over now, or nil if there is none.
// Peek writes nothing, so the current owner continues, and may garbage-collect that checkpoint at any time.
func Peek(ctx context.Context, store objects.Store, owner Owner) (*Checkpoint, error) {
	const listings = 10 // a listing is stale if the current owner has collected all the records in it
	for range listings {
		names, err := store.List(ctx)
		if err != nil {
			return nil, err
		}
		collected := false
		for _, number := range records(names) {
			switch c, err := read(ctx, store, number); {
			case errors.Is(err, fs.ErrNotExist):
				collected = true
			case err != nil: // damage too: only a real start, which reads the parts, can choose what to fall back to
				return nil, err
			case !c.Claim && !owner.undoes(c):
				return c, nil
			}
		}
		switch {
		case collected:
		case owner.Checkpointed:
			return nil, owner.missingFrom(store)
		default:
			return nil, nil
		}
	}
	return nil, errors.New("the checkpoints are replaced faster than they can be read")
}
