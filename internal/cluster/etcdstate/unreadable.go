package etcdstate

// A key that cannot be read is listed in Snapshot.Unreadable. The snapshot keeps the key's last readable value, if the
// mirror has seen it or etcd still has it, so the resources of the topology's workers stay booked.
//
//   - A topology with such a key is frozen until the key is fixed or the topology is killed, because its last
//     readable value may be out of date. It is always in Snapshot.Topologies, as a placeholder if necessary.
//   - A host, a nimbus, the leader and a worker's notice are written again by their owners, and the cluster's id by the
//     leader.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/encoding/stored"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// topologyDirs lists the folders of the keys that no daemon can write again, each with the effect of deleting such a
// key.
var topologyDirs = []struct{ dir, deletion string }{
	{topologiesDir, "stops the workers without a drain"},
	{assignmentDir, "has the topology placed again"},
	{historiesDir, "forgets only the earlier revisions"},
	{pinsDir, "forgets only where the topology has run before"},
}

func isTopologyDir(dir string) bool {
	return dir == topologiesDir || dir == assignmentDir || dir == historiesDir || dir == pinsDir
}

// AssignmentIsLost reports whether a topology has an assignment key but no usable value for it.
func (s *Snapshot) AssignmentIsLost(topology string) bool {
	return s.modified[assignmentDir+topology] != 0 && s.Assignment(topology) == nil
}

// UnreadableError says that one of a topology's keys cannot be read, and what to do about it.
type UnreadableError struct {
	topology, key, deletion string
	cause                   error
}

func (e *UnreadableError) Error() string {
	remedy := fmt.Sprintf("Put its value back from a backup, or remove the topology with `topo kill %s`. "+
		"`etcdctl del %s` %s", e.topology, e.key, e.deletion)
	if errors.Is(e.cause, stored.ErrNewerVersion) {
		remedy = fmt.Sprintf("Upgrade the nimbuses and supervisors, or remove the topology with `topo kill %s`", e.topology)
	}
	return fmt.Sprintf("cannot read the etcd key %s: %v. The workers of %s are left as they are, and are not failed over. %s",
		e.key, e.cause, e.topology, remedy)
}

// CheckReadable returns an [UnreadableError] if one of the topology's keys cannot be read.
func (s *Snapshot) CheckReadable(topology string) error {
	if len(s.Unreadable) > 0 {
		for _, d := range topologyDirs {
			if err := s.Unreadable[d.dir+topology]; err != nil && !errors.Is(err, errStray) {
				return &UnreadableError{topology, s.prefix + d.dir + topology, d.deletion, err}
			}
		}
	}
	if s.Topologies[topology] != nil && s.Assignments[topology] != s.Assignment(topology) {
		d := topologyDirs[1]
		return &UnreadableError{topology, s.prefix + d.dir + topology, d.deletion, errors.New("it belongs to another submission")}
	}
	return nil
}

// Frozen reports whether a topology must be left exactly as it is, because one of its keys cannot be read.
func (s *Snapshot) Frozen(topology string) bool {
	return s.CheckReadable(topology) != nil && s.Topologies[topology].GetKill() == nil
}

// markUnreadable records that e cannot be read, and chooses the value that the snapshot uses instead. addPlaceholder
// does that for a topology's keys.
func (s *Snapshot) markUnreadable(e entry, err error) {
	s.Unreadable[e.key] = err
	if errors.Is(err, errStray) {
		return
	}
	// Only a lease shows that a daemon is alive. A write to the key from outside the cluster also removes its lease.
	switch dir, id := splitKey(e.key); {
	case dir == leaderKey && e.lease != 0 && errors.Is(err, stored.ErrNewerVersion):
		s.Leader = cmp.Or(s.Leader, &topov1.Leader{})
	case dir == leaderKey:
		s.Leader = nil
	case dir == hostsDir && e.lease != 0:
		s.Hosts[id] = cmp.Or(s.Hosts[id], &topov1.Host{Id: id, Platform: "an unknown platform"})
	case dir == hostsDir:
		delete(s.Hosts, id)
	case dir == nimbusesDir && e.lease == 0:
		delete(s.Nimbuses, id)
	case dir == cordonsDir: // only the existence of a cordon matters
		s.Cordons[id] = cmp.Or(s.Cordons[id], &topov1.Cordon{})
	case dir == killsDir: // the scheduler deletes it as old
		s.Kills[id] = &topov1.KillOutcome{}
	}
}

// addPlaceholder invents a Topology for a name that has an unreadable key and no readable Topology, so that the name
// can be listed and killed.
func (s *Snapshot) addPlaceholder(name string) {
	if s.Topologies[name] != nil || s.CheckReadable(name) == nil {
		return
	}
	var written int64
	for _, d := range topologyDirs {
		written = max(written, s.modified[d.dir+name])
	}
	a := s.Assignments[name]
	t := &privatepb.Topology{Name: name, Deployment: cmp.Or(a.GetDeployment(), fmt.Sprint("unreadable-", written)), Submitted: a.GetSince()}
	s.Topologies[name], s.placeholders[name] = WithBlueprint(t, a.GetBlueprint()), true
}

func (s *Snapshot) dropPlaceholder(name string) {
	if s.placeholders[name] {
		delete(s.placeholders, name)
		delete(s.Topologies, name)
	}
}

// hasNewerNimbus reports whether a live nimbus writes a format that this build cannot read. The newer nimbus should
// lead.
func (s *Snapshot) hasNewerNimbus() bool {
	for key, err := range s.Unreadable {
		if strings.HasPrefix(key, nimbusesDir) && s.leases[key] != 0 && errors.Is(err, stored.ErrNewerVersion) {
			return true
		}
	}
	return false
}

// nextValue waits until a daemon must write its own key again, and returns the value to write. It returns an update as
// soon as one arrives. It returns the present value if, at or after the revision written, the key is missing, is
// unreadable or has lost its lease.
func nextValue[M any](ctx context.Context, m *Mirror, key string, written int64, present M, updates <-chan M) M {
	notBefore := time.Now().Add(retryDelay) // whatever damages the key may do so again at once
	for {
		snap, changed := m.Latest()
		if snap != nil && snap.Revision >= written && (snap.leases[key] == 0 || snap.Unreadable[key] != nil) {
			wait.Sleep(ctx, time.Until(notBefore))
			return present
		}
		select {
		case <-changed:
		case update := <-updates:
			return update
		case <-ctx.Done():
			return present
		}
	}
}

// RepairCluster writes the cluster's id again if its key is unreadable or missing. It keeps the old id if that is
// known.
func (term *Term) RepairCluster(ctx context.Context, snap *Snapshot) error {
	if snap.Cluster != nil && snap.Unreadable[clusterKey] == nil {
		return nil
	}
	t := term.begin()
	t.unchanged(snap, clusterKey)
	t.put(clusterKey, cmp.Or(snap.Cluster, &privatepb.Cluster{Id: NewID()}))
	_, err := t.commit(ctx)
	return err
}
