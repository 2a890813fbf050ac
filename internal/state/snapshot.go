package state

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/name"
	"github.com/topo/topo/internal/program"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// The keys, below the cluster's prefix.
const (
	clusterKey    = "cluster"
	leaderKey     = "leader"
	nimbusesDir   = "nimbuses/"    // + nimbus id
	hostsDir      = "hosts/"       // + host id
	cordonsDir    = "cordons/"     // + host id
	topologiesDir = "topologies/"  // + name
	historiesDir  = "histories/"   // + name
	assignmentDir = "assignments/" // + name
	pinsDir       = "pins/"        // + name
	killsDir      = "kills/"       // + name
	noticesDir    = "workers/"     // + WorkerKey
)

// Snapshot is the whole cluster at one revision of etcd. It is shared, so nothing in it may be changed. The maps are
// keyed by the topology's name unless they say otherwise.
type Snapshot struct {
	Revision    int64
	Cluster     *topov1.Cluster           // nil until there has been a leader
	Leader      *topov1.Leader            // nil while there is none
	Nimbuses    map[string]*topov1.Leader // the live ones, leading or not, by id
	Hosts       map[string]*topov1.Host   // the live ones, by id
	Cordons     map[string]*topov1.Cordon // by host id
	Topologies  map[string]*topov1.Topology
	Histories   map[string]*topov1.History // of those that have been upgraded
	Assignments map[string]*topov1.Assignment
	Pins        map[string]*topov1.Pins
	Kills       map[string]*topov1.KillOutcome
	Notices     map[string]*topov1.WorkerNotice // by WorkerKey

	modified map[string]int64 // each key's revision, which guards a write that was planned from this snapshot
	leases   map[string]Lease // of the keys that have one
}

// NewSnapshot returns the snapshot of an empty cluster.
func NewSnapshot() *Snapshot {
	return &Snapshot{
		Nimbuses:    map[string]*topov1.Leader{},
		Hosts:       map[string]*topov1.Host{},
		Cordons:     map[string]*topov1.Cordon{},
		Topologies:  map[string]*topov1.Topology{},
		Histories:   map[string]*topov1.History{},
		Assignments: map[string]*topov1.Assignment{},
		Pins:        map[string]*topov1.Pins{},
		Kills:       map[string]*topov1.KillOutcome{},
		Notices:     map[string]*topov1.WorkerNotice{},
		modified:    map[string]int64{},
		leases:      map[string]Lease{},
	}
}

// Assignment returns where the present submission of a topology runs, or nil.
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
	c.leases = maps.Clone(s.leases)
	return &c
}

// entry is one key as etcd gave it, without the prefix.
type entry struct {
	key      string
	value    []byte
	modified int64
	deleted  bool
	lease    Lease
}

// apply brings s up to date with e. Keys that it does not know are left to the releases that do.
func (s *Snapshot) apply(e entry) (err error) {
	if s.modified[e.key] = e.modified; e.deleted {
		delete(s.modified, e.key)
	}
	s.leases[e.key] = e.lease
	if e.deleted || e.lease == 0 {
		delete(s.leases, e.key)
	}
	dir, id, _ := strings.Cut(e.key, "/")
	switch dir + "/" {
	case clusterKey + "/":
		s.Cluster, err = decodeEntry[topov1.Cluster](e)
	case leaderKey + "/":
		s.Leader, err = decodeEntry[topov1.Leader](e)
	case nimbusesDir:
		err = update(s.Nimbuses, id, e)
	case hostsDir:
		err = update(s.Hosts, id, e)
	case cordonsDir:
		err = update(s.Cordons, id, e)
	case topologiesDir:
		if err = update(s.Topologies, id, e); err == nil && !e.deleted {
			err = checkTopology(id, s.Topologies[id])
		}
	case historiesDir:
		err = update(s.Histories, id, e)
	case assignmentDir:
		if err = update(s.Assignments, id, e); err == nil {
			err = checkAssignment(s.Assignments[id])
		}
	case pinsDir:
		err = update(s.Pins, id, e)
	case killsDir:
		err = update(s.Kills, id, e)
	case noticesDir:
		err = update(s.Notices, id, e)
	}
	return err
}

// checkTopology vouches for the parts of a topology from which supervisors make paths.
func checkTopology(key string, t *topov1.Topology) error {
	if t.GetName() != key {
		return fmt.Errorf("it holds the topology %.80q", t.GetName())
	}
	return errors.Join(name.Check("topology", key), name.Check("deployment", t.GetDeployment()),
		program.Check(t.GetProgram()))
}

type message[T any] interface {
	*T
	proto.Message
}

func decodeEntry[T any, M message[T]](e entry) (M, error) {
	if e.deleted {
		return nil, nil
	}
	m := M(new(T))
	return m, Decode(e.value, m)
}

func update[T any, M message[T]](values map[string]M, id string, e entry) (err error) {
	if values[id], err = decodeEntry[T, M](e); e.deleted {
		delete(values, id)
	}
	return err
}
