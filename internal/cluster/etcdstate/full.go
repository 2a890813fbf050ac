package etcdstate

// An etcd that has outgrown its quota raises the alarm NOSPACE. Until an operator disarms that, it refuses every put and
// every new lease. It still serves reads, watches and deletes, and renews the leases that it has.

import (
	"context"
	"errors"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/topo/topo/internal/rpc/privatepb"
)

// ErrFull is in the error for a write that etcd has refused for want of space. Its text follows etcd's name.
var ErrFull = errors.New("is full and has raised the alarm NOSPACE")

// CheckSpace returns nil if etcd would take a nimbus's write now. It writes nothing.
func (s *Store) CheckSpace(ctx context.Context) error {
	never := clientv3.Compare(clientv3.Version(s.prefix+clusterKey), "<", 0)
	t := txn{store: s, guards: []clientv3.Cmp{never}}
	t.put(clusterKey, &privatepb.Cluster{})
	if _, err := t.commit(ctx); !errors.Is(err, ErrStale) {
		return err
	}
	return nil
}

// Remove is all of a kill that a full etcd allows. It deletes a topology without storing how that went, so its supervisors
// stop its workers without a drain. It needs no term, since a full etcd can elect no leader. It returns its revision, and
// fails with ErrStale if the topology is no longer as in snap.
func (s *Store) Remove(ctx context.Context, snap *Snapshot, name string) (int64, error) {
	t := txn{store: s}
	t.unchanged(snap, topologiesDir+name)
	t.deleteTopology(name)
	if snap.Unreadable[pinsDir+name] != nil {
		t.delete(pinsDir + name)
	}
	return t.commit(ctx)
}
