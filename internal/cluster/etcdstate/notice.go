package etcdstate

import (
	"context"
	"fmt"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// WorkerKey is a worker's key in Snapshot.Notices.
func WorkerKey(topology string, epoch uint64, index int) string {
	return fmt.Sprintf("%s/%d/%d", topology, epoch, index)
}

// Notice returns the published notice of a worker in the topology's present epoch, or nil.
func (s *Snapshot) Notice(topology string, index int) *privatepb.WorkerNotice {
	return s.NoticeIn(topology, s.Assignment(topology), index)
}

// NoticeIn returns the published notice of a worker in a, the topology's present or staged epoch, or nil.
func (s *Snapshot) NoticeIn(topology string, a *topov1.Assignment, index int) *privatepb.WorkerNotice {
	return s.Notices[WorkerKey(topology, a.GetEpoch(), index)]
}

// NoticeIsUnreadable reports whether a worker's key is damaged and must be written again. NoticeIn may still return its
// last readable value.
func (s *Snapshot) NoticeIsUnreadable(topology string, epoch uint64, index int) bool {
	return len(s.Unreadable) > 0 && s.Unreadable[noticesDir+WorkerKey(topology, epoch, index)] != nil
}

// PublishNotice stores a supervisor's notice of a worker, unless the topology's assignment has changed since snap.
func (s *Store) PublishNotice(ctx context.Context, snap *Snapshot, topology string, index int, n *privatepb.WorkerNotice) error {
	t := txn{store: s}
	t.unchanged(snap, assignmentDir+topology)
	t.put(noticesDir+WorkerKey(topology, n.GetEpoch(), index), n)
	_, err := t.commit(ctx)
	return err
}

// dropNotices deletes the notices of the epochs that end when one assignment replaces another.
func (t *txn) dropNotices(topology string, old, next *topov1.Assignment) {
	for _, a := range Epochs(old) {
		if !slices.Contains([]uint64{next.GetEpoch(), next.GetNext().GetEpoch()}, a.GetEpoch()) {
			t.delete(fmt.Sprintf("%s%s/%d/", noticesDir, topology, a.GetEpoch()), clientv3.WithPrefix())
		}
	}
}
