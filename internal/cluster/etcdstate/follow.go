package etcdstate

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/topo/topo/internal/base/wait"
)

// Both a supervisor's work per snapshot and the number of changes grow with the cluster. So a supervisor's mirror
// pauses after each snapshot, for a time proportional to the number of keys, and merges the changes that arrive
// meanwhile into one snapshot. The pause is 35 ms for 1,000 topologies.
const (
	restPerKey = 5 * time.Microsecond
	maxRest    = 100 * time.Millisecond
)

// follower keeps a mirror up to date. It reads all keys once, and after that applies changes from a watch. When the
// watch breaks, it resumes from the same revision, unless etcd has compacted that revision or has been restored from a
// backup.
type follower struct {
	mirror *Mirror
	store  *Store
	log    *slog.Logger

	snap   *Snapshot // nil if everything must be read
	synced int64     // like Mirror.synced, but kept between watches
	newest entry     // the last write that snap has, without its value
}

// follow keeps the mirror up to date until one watch ends.
func (f *follower) follow(ctx context.Context, working func()) error {
	if err := f.resume(ctx); err != nil {
		return err
	}
	f.mirror.set(f.snap, f.synced)
	working()

	err := f.store.watch(ctx, f.snap.Revision, f.mirror.probe, func(changes []entry, revision int64) {
		f.advance(changes, revision)
		if f.mirror.brief && len(changes) > 0 {
			wait.Sleep(ctx, min(restPerKey*time.Duration(len(f.snap.modified)), maxRest))
		}
	})
	f.mirror.set(f.snap, 0)
	if errors.Is(err, rpctypes.ErrCompacted) {
		f.snap = nil
		return nil
	}
	return err
}

// resume makes sure that f.snap is a snapshot from which a watch can continue, reading all keys if necessary.
func (f *follower) resume(ctx context.Context) error {
	if f.snap != nil {
		if same, err := f.sameHistory(ctx); same || err != nil {
			return err
		}
	}
	snap, err := f.store.read(ctx, f.mirror.brief)
	if err != nil {
		return err
	}
	f.logUnreadable(snap)
	f.snap, f.synced, f.newest = snap, snap.Revision, entry{key: clusterKey}
	for key, modified := range snap.modified {
		if modified > f.newest.modified {
			f.newest = entry{key: key, modified: modified, lease: snap.leases[key]}
		}
	}
	return nil
}

// sameHistory reports whether etcd still has the history that the snapshot came from. An etcd that has been restored or
// replaced either lacks the revision or has other keys at that revision. sameHistory detects other keys by comparing
// the last write and the number of keys.
func (f *follower) sameHistory(ctx context.Context) (bool, error) {
	at := clientv3.WithRev(f.synced)
	reads := []clientv3.Op{clientv3.OpGet(f.store.prefix+f.newest.key, at)}
	for _, keys := range f.store.snapshotRanges() {
		reads = append(reads, clientv3.OpGet(keys.from, clientv3.WithRange(keys.to), at, clientv3.WithCountOnly()))
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	resp, err := f.store.client.Txn(ctx).Then(reads...).Commit()
	if errors.Is(err, rpctypes.ErrCompacted) || errors.Is(err, rpctypes.ErrFutureRev) {
		return false, nil
	}
	if err != nil {
		return false, f.store.explain(err)
	}
	same := f.newest.deleted || f.newest.modified == 0
	for _, kv := range resp.Responses[0].GetResponseRange().GetKvs() {
		same = !f.newest.deleted && kv.ModRevision == f.newest.modified && Lease(kv.Lease) == f.newest.lease
	}
	var keys int64
	for _, count := range resp.Responses[1:] {
		keys += count.GetResponseRange().GetCount()
	}
	return same && keys == int64(len(f.snap.modified)), nil
}

// advance applies the changes up to a revision, and publishes the result as one new snapshot.
func (f *follower) advance(changes []entry, revision int64) {
	next := f.snap
	for _, e := range changes {
		if e.modified <= f.snap.Revision {
			continue
		}
		if next == f.snap {
			next = f.snap.clone()
		}
		next.Revision = e.modified
		next.apply(e)
		f.newest = entry{key: e.key, modified: e.modified, deleted: e.deleted, lease: e.lease}
	}
	f.logUnreadable(next)
	f.snap, f.synced = next, max(f.synced, revision)
	f.mirror.set(f.snap, f.synced)
}

// logUnreadable logs each unreadable value in next that the mirror's current snapshot does not have.
func (f *follower) logUnreadable(next *Snapshot) {
	old, _ := f.mirror.Latest()
	for key, err := range next.Unreadable {
		if old == nil || old.modified[key] != next.modified[key] {
			f.log.Warn("cannot read a key in etcd; everything else continues", "key", f.store.prefix+key, "error", err)
		}
	}
}
