package etcdstate

import (
	"cmp"
	"context"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// maxTxnKeys keeps a transaction within etcd's limit of 128 conditions or operations.
const maxTxnKeys = 100

// Term is one period of leadership. It is the only way to write a topology or its assignment.
type Term struct {
	store *Store
	won   int64 // the revision at which the leader's key was written
	// ConnectedSince is the time since which this nimbus has been connected to etcd without a break. It may precede the
	// term.
	ConnectedSince time.Time
}

// MayLead reports whether self should stand for election.
func (s *Snapshot) MayLead(self *topov1.Leader) bool {
	return !s.hasNewerNimbus() && (s.Leader == nil || s.Leader.GetId() == self.GetId())
}

// Elect makes self the leader for as long as the lease lasts. It fails with ErrStale if the leader's key has changed
// since snap.
func (s *Store) Elect(ctx context.Context, snap *Snapshot, self *topov1.Leader, lease Lease) (*Term, error) {
	t := txn{store: s}
	t.unchanged(snap, leaderKey)
	t.put(leaderKey, self, lease.option())
	if snap.Cluster == nil {
		t.unchanged(snap, clusterKey)
		t.put(clusterKey, &privatepb.Cluster{Id: NewID()})
	}
	won, err := t.commit(ctx)
	if err != nil {
		return nil, err
	}
	return &Term{store: s, won: won}, nil
}

// BeganBy reports whether snap is from after the election.
func (term *Term) BeganBy(snap *Snapshot) bool { return snap.Revision >= term.won }

// EndedBy reports whether snap shows that the term is over.
func (term *Term) EndedBy(snap *Snapshot) bool {
	return term.BeganBy(snap) && snap.modified[leaderKey] != term.won
}

// begin starts a transaction that fails once the term is over.
func (term *Term) begin() *txn {
	leading := clientv3.Compare(clientv3.ModRevision(term.store.prefix+leaderKey), "=", term.won)
	return &txn{store: term.store, guards: []clientv3.Cmp{leading}}
}

// Change is a write to the keys of one topology or, if Host is set, to the cordon of one host. A field that is not set
// leaves its key unchanged.
type Change struct {
	Name string
	// Reason says why, for the log.
	Reason string

	Topology   *privatepb.Topology
	History    *topov1.History
	Assignment *topov1.Assignment
	Pins       *privatepb.Pins
	// Killed removes the topology with its history, assignment and notices, and stores the kill's outcome. The pins
	// stay.
	Killed *topov1.KillOutcome
	// ForgetKill removes the outcome of an earlier kill.
	ForgetKill bool
	// Retire moves the pins of a name that has no topology out of the snapshots. Store.Recall still finds them.
	Retire bool
	// Host, if set, is given Cordon. If Cordon is nil, the host's cordon is removed.
	Host   string
	Cordon *topov1.Cordon
	// AbsentHosts lists hosts that the change assumes to be absent. The change is stale if one of them has returned.
	AbsentHosts []string
}

// Commit writes the change and returns its revision. It fails with ErrStale if the term is over, or if the topology,
// its assignment or its pins have changed since snap. A new assignment is also stale if any host has been cordoned
// since snap.
//
// While one of a topology's keys is unreadable, Commit refuses every change to it except a kill.
func (term *Term) Commit(ctx context.Context, snap *Snapshot, c Change) (int64, error) {
	if err := snap.CheckReadable(c.Name); err != nil && c.Killed == nil && c.Topology.GetKill() == nil {
		return 0, err
	}
	t := term.begin()
	t.unchanged(snap, topologiesDir+c.Name)
	t.unchanged(snap, assignmentDir+c.Name)
	t.unchanged(snap, pinsDir+c.Name)
	for _, host := range c.AbsentHosts[:min(len(c.AbsentHosts), maxTxnKeys)] {
		t.unchanged(snap, hostsDir+host)
	}

	if c.Topology != nil {
		t.put(topologiesDir+c.Name, c.Topology)
	}
	if c.History != nil {
		t.unchanged(snap, historiesDir+c.Name)
		t.put(historiesDir+c.Name, c.History)
	}
	if c.Assignment != nil {
		closed := clientv3.ModRevision(term.store.prefix + cordonsDir).WithPrefix()
		t.guards = append(t.guards, clientv3.Compare(closed, "<", snap.Revision+1))
		t.put(assignmentDir+c.Name, c.Assignment)
		t.dropNotices(c.Name, snap.Assignments[c.Name], c.Assignment)
	}
	if snap.recalled[c.Name] {
		c.Pins = cmp.Or(c.Pins, snap.Pins[c.Name])
		t.delete(retiredDir + c.Name)
	}
	if c.Retire {
		t.put(retiredDir+c.Name, snap.Pins[c.Name])
		t.delete(pinsDir + c.Name)
	}
	if c.Pins != nil {
		t.put(pinsDir+c.Name, c.Pins)
	}
	if c.Killed != nil {
		t.deleteTopology(c.Name)
		t.put(killsDir+c.Name, c.Killed)
	}
	if c.Cordon != nil {
		t.put(cordonsDir+c.Host, c.Cordon)
	} else if c.Host != "" {
		t.delete(cordonsDir + c.Host)
	}
	if c.ForgetKill {
		t.unchanged(snap, killsDir+c.Name)
		t.delete(killsDir + c.Name)
	}
	return t.commit(ctx)
}

// deleteTopology deletes the keys that last only as long as a submission.
func (t *txn) deleteTopology(name string) {
	t.delete(topologiesDir + name)
	t.delete(historiesDir + name)
	t.delete(assignmentDir + name)
	t.delete(noticesDir+name+"/", clientv3.WithPrefix())
}
