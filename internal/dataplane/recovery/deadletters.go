package recovery

import (
	"context"

	"github.com/topo/topo/internal/dataplane/checkpoint"
	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/storage/objects"
)

func (l *leader) spouts() (spouts []string) {
	for _, c := range l.engine.Components {
		if c.IsSpout() {
			spouts = append(spouts, c.Name)
		}
	}
	return spouts
}

// outstanding returns the source of a savepoint's dead letters, or nil if the store has no copy of the dead letters.
func (l *leader) outstanding(ctx context.Context) checkpoint.Letters {
	backup := l.engine.Backup()
	if backup == nil {
		return nil
	}
	return func(t deadletter.Timeline, take func(deadletter.Letter) error) error {
		_, err := backup.Outstanding(ctx, t, take, func(damage error) {
			l.engine.Log.Warn("the savepoint lacks dead letters that cannot be read", "error", damage)
		})
		return err
	}
}

// importLetters stores the dead letters of a savepoint that is being adopted. It must run before the commit, because
// the savepoint is not read again afterwards.
func (l *leader) importLetters(ctx context.Context, c *checkpoint.Checkpoint, savepoint objects.Store) error {
	defer func() { c.Outstanding = nil }()
	backup := l.engine.Backup()
	if backup == nil || c.Letters == nil || len(c.Outstanding) == 0 {
		return nil
	}
	return l.retryStore(ctx, func() error {
		return backup.Import(ctx, *c.Letters, func(take func([]deadletter.Letter) error) error {
			return c.EachOutstanding(ctx, savepoint, take)
		})
	})
}
