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
	l := &Log{store: store, owner: owner}
	for range listings {
		c, collected, err := l.peek(ctx)
		switch {
		case collected:
		case err == nil && c == nil && owner.Checkpointed:
			return nil, l.missing()
		default:
			return c, err
		}
	}
	return nil, errors.New("the checkpoints are replaced faster than they can be read")
}

func (l *Log) peek(ctx context.Context) (latest *Checkpoint, collected bool, err error) {
	names, err := l.store.List(ctx)
	if err != nil {
		return nil, false, err
	}
	for _, number := range records(names) {
		switch c, err := read(ctx, l.store, number); {
		case errors.Is(err, fs.ErrNotExist):
			collected = true
		case err != nil: // damage too: only a real start, which reads the parts, can choose what to fall back to
			return nil, false, err
		case !c.Claim && !l.owner.undoes(c):
			return c, false, nil
		}
	}
	return nil, collected, nil
}
