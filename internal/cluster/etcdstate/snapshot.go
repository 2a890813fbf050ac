package etcdstate

import (
	"maps"
	"slices"

	"github.com/topo/topo/internal/cluster/program"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// The keys, below the cluster's prefix.
const (
	clusterKey    = "cluster"
	leaderKey     = "leader"
	reachKey      = "reachability"
	nimbusesDir   = "nimbuses/"    // + nimbus id
	hostsDir      = "hosts/"       // + host id
	cordonsDir    = "cordons/"     // + host id
	topologiesDir = "topologies/"  // + name
	historiesDir  = "histories/"   // + name
	assignmentDir = "assignments/" // + name
	pinsDir       = "pins/"        // + name
	retiredDir    = "retired/"     // + name; the only keys that are not in a snapshot
	killsDir      = "kills/"       // + name
	noticesDir    = "workers/"     // + WorkerKey
)

// Snapshot is the state of the whole cluster at one revision of etcd. It is shared between goroutines, so nothing in it
// may be modified. The maps are keyed by topology name unless their comments say otherwise.
//
// An unreadable key does not affect the other keys. unreadable.go describes what the maps hold in its place.
type Snapshot struct {
	Revision    int64
	Cluster     *privatepb.Cluster        // nil until there has been a leader
	Leader      *topov1.Leader            // nil while there is none
	Nimbuses    map[string]*topov1.Leader // the live ones, leading or not, by id
	Hosts       map[string]*topov1.Host   // the live ones, by id
	Cordons     map[string]*topov1.Cordon // by host id
	Topologies  map[string]*privatepb.Topology
	Histories   map[string]*topov1.History // only of topologies that have been upgraded
	Assignments map[string]*topov1.Assignment
	Pins        map[string]*privatepb.Pins
	Kills       map[string]*topov1.KillOutcome
	Notices     map[string]*privatepb.WorkerNotice // by WorkerKey

	// Reachability may be nil. Read it through [Snapshot.Unreachable].
	Reachability *privatepb.Reachability

	// Unreadable maps each unreadable key, without the prefix, to its error.
	Unreadable map[string]error

	prefix       string           // the store's, for messages
	brief        bool             // the histories have only what a supervisor needs
	placeholders map[string]bool  // the names whose Topology is a placeholder
	recalled     map[string]bool  // the names whose Pins come from their retired keys
	modified     map[string]int64 // each key's revision, which guards a write that was planned from this snapshot
	leases       map[string]Lease // of the keys that have one
	retired      *retiredCache    // shared with the neighbouring snapshots that have the same retired keys
}

// NewSnapshot returns the snapshot of an empty cluster.
func NewSnapshot() *Snapshot {
	return &Snapshot{
		Nimbuses:     map[string]*topov1.Leader{},
		Hosts:        map[string]*topov1.Host{},
		Cordons:      map[string]*topov1.Cordon{},
		Topologies:   map[string]*privatepb.Topology{},
		Histories:    map[string]*topov1.History{},
		Assignments:  map[string]*topov1.Assignment{},
		Pins:         map[string]*privatepb.Pins{},
		Kills:        map[string]*topov1.KillOutcome{},
		Notices:      map[string]*privatepb.WorkerNotice{},
		Unreadable:   map[string]error{},
		placeholders: map[string]bool{},
		modified:     map[string]int64{},
		leases:       map[string]Lease{},
		retired:      &retiredCache{},
	}
}

// Assignment returns the assignment of the topology's present submission, or nil.
func (s *Snapshot) Assignment(topology string) *topov1.Assignment {
	if a := s.Assignments[topology]; a.GetDeployment() == s.Topologies[topology].GetDeployment() {
		return a
	}
	return nil
}

func (s *Snapshot) clone() *Snapshot {
	c := *s
	c.Hosts, c.Topologies, c.Assignments = maps.Clone(s.Hosts), maps.Clone(s.Topologies), maps.Clone(s.Assignments)
	c.Pins, c.Kills, c.Notices = maps.Clone(s.Pins), maps.Clone(s.Kills), maps.Clone(s.Notices)
	c.Cordons, c.modified = maps.Clone(s.Cordons), maps.Clone(s.modified)
	c.Nimbuses, c.Histories = maps.Clone(s.Nimbuses), maps.Clone(s.Histories)
	c.leases, c.Unreadable, c.placeholders = maps.Clone(s.leases), maps.Clone(s.Unreadable), maps.Clone(s.placeholders)
	return &c
}

// NimbusAddresses returns the address of every live nimbus, sorted and each once. s may be nil.
func (s *Snapshot) NimbusAddresses() []string {
	if s == nil {
		return nil
	}
	var addresses []string
	if s.Leader.GetAddress() != "" { // it may be elected before it has registered
		addresses = append(addresses, s.Leader.GetAddress())
	}
	for _, n := range s.Nimbuses {
		addresses = append(addresses, n.GetAddress())
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

// Blobs returns the digests of the binaries and files of every program that runs, is about to run, or could be rolled
// back to.
func (s *Snapshot) Blobs() map[string]bool {
	needed := map[string]bool{}
	add := func(p *topov1.Program) {
		for _, digest := range program.Blobs(p) {
			needed[digest] = true
		}
	}
	for name, t := range s.Topologies {
		add(t.GetProgram())
		for _, a := range Epochs(s.Assignment(name)) {
			add(a.GetBlueprint().GetProgram())
		}
	}
	for _, h := range s.Histories {
		for _, r := range h.GetRevisions() {
			add(r.GetProgram())
		}
	}
	return needed
}
