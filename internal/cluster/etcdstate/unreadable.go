package etcdstate

// What a key that cannot be read means. It is listed in Snapshot.Unreadable, and its place in the snapshot keeps its last
// readable value, if the mirror has seen that or etcd still has it. So the room of its workers stays booked.
//
//   - A topology with such a key is frozen until the key is put right or the topology is killed: nothing is changed on the
//     strength of a value that may be out of date. It is always in Snapshot.Topologies, if need be as a stand-in.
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

// topologyDirs holds the folders of the keys that cannot be rebuilt, each with what deleting such a key does.
var topologyDirs = []struct{ dir, deletion string }{
	{topologiesDir, "stops the workers without a drain"},
	{assignmentDir, "has the topology placed anew"},
	{historiesDir, "forgets only the earlier revisions"},
	{pinsDir, "forgets only where the topology has run before"},
}

func isTopologyDir(dir string) bool {
	return dir == topologiesDir || dir == assignmentDir || dir == historiesDir || dir == pinsDir
}

// AssignmentIsLost reports whether a topology has an assignment of which nothing is known.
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

// setAside notes that e cannot be read, and decides what stands for it, unless it is a topology's.
func (s *Snapshot) setAside(e entry, err error) {
	s.Unreadable[e.key] = err
	if errors.Is(err, errStray) {
		return
	}
	// Only a lease shows that a daemon lives. Whatever overwrites a key from outside also takes its lease away.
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
	case dir == cordonsDir: // that it exists is all that it says
		s.Cordons[id] = cmp.Or(s.Cordons[id], &topov1.Cordon{})
	case dir == killsDir: // the scheduler deletes it as old
		s.Kills[id] = &topov1.KillOutcome{}
	}
}

// addStandIn makes up a Topology for a name that has an unreadable key and no readable Topology, so that it can be listed
// and killed.
func (s *Snapshot) addStandIn(name string) {
	if s.Topologies[name] != nil || s.CheckReadable(name) == nil {
		return
	}
	var written int64
	for _, d := range topologyDirs {
		written = max(written, s.modified[d.dir+name])
	}
	a := s.Assignments[name]
	t := &privatepb.Topology{Name: name, Deployment: cmp.Or(a.GetDeployment(), fmt.Sprint("unreadable-", written)), Submitted: a.GetSince()}
	s.Topologies[name], s.standIns[name] = WithBlueprint(t, a.GetBlueprint()), true
}

func (s *Snapshot) dropStandIn(name string) {
	if s.standIns[name] {
		delete(s.standIns, name)
		delete(s.Topologies, name)
	}
}

// hasNewerNimbus reports whether a live nimbus writes a format that this one cannot read. That one should lead.
func (s *Snapshot) hasNewerNimbus() bool {
	for key, err := range s.Unreadable {
		if strings.HasPrefix(key, nimbusesDir) && s.leases[key] != 0 && errors.Is(err, stored.ErrNewerVersion) {
			return true
		}
	}
	return false
}

// nextValue waits until a daemon must write its own key again, and returns what to write. That is an update, or else
// the present value once the key that was written at the given revision is gone, is unreadable or has lost its lease.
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

// RepairCluster writes the cluster's id again if its key is unreadable or gone: the old id if that is known.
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
