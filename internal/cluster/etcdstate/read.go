package etcdstate

import (
	"context"
	"errors"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// pageKeys is how many keys one call reads. Paging keeps each call within callTimeout, however large the cluster is.
const pageKeys = 128

// keyRange is a half-open range of keys. Both ends include the prefix.
type keyRange struct{ from, to string }

// snapshotRanges returns the ranges of the keys that a snapshot has.
func (s *Store) snapshotRanges() []keyRange {
	retired := s.retiredRange()
	return []keyRange{{s.prefix, retired.from}, {retired.to, clientv3.GetPrefixRangeEnd(s.prefix)}}
}

// Read returns a snapshot by reading every key. Daemons call [Mirror.Current] instead.
func (s *Store) Read(ctx context.Context) (*Snapshot, error) { return s.read(ctx, false) }

// read is like Read. If brief is set, the histories are reduced as in NewBriefMirror.
func (s *Store) read(ctx context.Context, brief bool) (*Snapshot, error) {
	revision, err := s.revision(ctx)
	if err != nil {
		return nil, err
	}
	snap := NewSnapshot()
	snap.Revision, snap.prefix, snap.brief = revision, s.prefix, brief
	for _, keys := range s.snapshotRanges() {
		err := s.scan(ctx, keys, revision, func(e entry) error {
			snap.apply(e)
			if snap.Unreadable[e.key] == nil {
				return nil
			}
			return s.applyOverPrevious(ctx, snap, e)
		})
		if err != nil {
			return nil, err
		}
	}
	return snap, nil
}

// applyOverPrevious loads the value that an unreadable entry replaced, unless etcd has compacted it. A daemon that
// starts after the damage then knows as much as a daemon that was running at the time.
func (s *Store) applyOverPrevious(ctx context.Context, snap *Snapshot, e entry) error {
	resp, err := s.get(ctx, e.key, clientv3.WithRev(e.modified-1))
	if errors.Is(err, rpctypes.ErrCompacted) {
		return nil
	}
	if err != nil {
		return err
	}
	for _, kv := range resp.Kvs {
		snap.apply(s.entryOf(kv))
		snap.apply(e)
	}
	return nil
}

// scan calls visit with each key in the range, as of the given revision. With revision 0, each page has the latest
// values.
func (s *Store) scan(ctx context.Context, keys keyRange, revision int64, visit func(entry) error) error {
	for next := keys.from[len(s.prefix):]; ; {
		page, err := s.get(ctx, next, clientv3.WithRange(keys.to), clientv3.WithRev(revision), clientv3.WithLimit(pageKeys))
		if err != nil {
			return err
		}
		for _, kv := range page.Kvs {
			e := s.entryOf(kv)
			if err := visit(e); err != nil {
				return err
			}
			next = e.key + "\x00"
		}
		if !page.More {
			return nil
		}
	}
}
