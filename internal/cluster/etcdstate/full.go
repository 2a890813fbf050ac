package etcdstate

// An etcd that has outgrown its quota raises the alarm NOSPACE. Until an operator disarms that, it refuses every put and
// every new lease. It still serves reads, watches and deletes, and renews the leases that it has.

import (
	"context"
	"errors"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/topo/topo/internal/rpc/privatepb"
)

// ErrFull is wrapped by the error of a write that etcd has refused for lack of space. Its text completes a sentence
// that starts with etcd's address.
var ErrFull = errors.New("is full and has raised the alarm NOSPACE")

// CheckSpace returns nil if etcd would accept a write from nimbus now. It writes nothing: etcd checks its quota before
// it evaluates the guard, which always fails.
func (s *Store) CheckSpace(ctx context.Context) error {
	never := clientv3.Compare(clientv3.Version(s.prefix+clusterKey), "<", 0)
	t := txn{store: s, guards: []clientv3.Cmp{never}}
	t.put(clusterKey, &privatepb.Cluster{})
	if _, err := t.commit(ctx); !errors.Is(err, ErrStale) {
		return err
	}
	return nil
}

// Remove kills a topology using only deletes, which a full etcd still allows. It stores no order to drain and no
// outcome, so the supervisors stop the workers at once. It needs no term, because a full etcd cannot elect a leader. It
// returns the revision of the write, and fails with ErrStale if the topology has changed since snap.
func (s *Store) Remove(ctx context.Context, snap *Snapshot, name string) (int64, error) {
	t := txn{store: s}
	t.unchanged(snap, topologiesDir+name)
	t.deleteTopology(name)
	if snap.Unreadable[pinsDir+name] != nil {
		t.delete(pinsDir + name)
	}
	return t.commit(ctx)
}
