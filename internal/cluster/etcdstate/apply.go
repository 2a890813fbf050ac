package etcdstate

import (
	"errors"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/base/name"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

var errStray = errors.New("no topology or host can have that name, so the key is ignored")

// entry is one key, without the prefix, as read from etcd.
type entry struct {
	key      string
	value    []byte
	modified int64
	deleted  bool
	lease    Lease
}

func (s *Store) entryOf(kv *mvccpb.KeyValue) entry {
	return entry{key: strings.TrimPrefix(string(kv.Key), s.prefix), value: kv.Value, modified: kv.ModRevision, lease: Lease(kv.Lease)}
}

// splitKey returns a key's folder, including the slash, and the rest. For a key without a folder, dir is the whole key.
func splitKey(key string) (dir, id string) {
	if i := strings.IndexByte(key, '/'); i >= 0 {
		return key[:i+1], key[i+1:]
	}
	return key, ""
}

// apply updates s with e. It ignores the values of unknown keys, which a newer release may have written.
func (s *Snapshot) apply(e entry) {
	dir, id := splitKey(e.key)
	if dir == retiredDir {
		s.retired = &retiredCache{}
		return
	}
	s.modified[e.key], s.leases[e.key] = e.modified, e.lease
	if e.deleted {
		delete(s.modified, e.key)
	}
	if e.deleted || e.lease == 0 {
		delete(s.leases, e.key)
	}
	if isTopologyDir(dir) {
		s.dropPlaceholder(id)
		defer s.addPlaceholder(id)
	}
	delete(s.Unreadable, e.key)
	if err := s.decode(dir, id, e); err != nil {
		s.markUnreadable(e, err)
	}
}

// decode stores e's value in the matching field of s. If the value cannot be read, the field keeps its old value.
func (s *Snapshot) decode(dir, id string, e entry) error {
	switch dir {
	case clusterKey:
		return set(&s.Cluster, id, e, checkCluster)
	case leaderKey:
		return set(&s.Leader, id, e, checkLeader)
	case reachKey:
		return set(&s.Reachability, id, e, noCheck)
	case nimbusesDir:
		return update(s.Nimbuses, id, e, checkNimbus)
	case hostsDir:
		return update(s.Hosts, id, e, checkHost)
	case cordonsDir:
		return update(s.Cordons, id, e, noCheck)
	case topologiesDir:
		return update(s.Topologies, id, e, checkTopology)
	case historiesDir:
		err := update(s.Histories, id, e, checkHistory)
		if h := s.Histories[id]; h != nil && s.brief {
			s.Histories[id] = briefHistory(h)
		}
		return err
	case assignmentDir:
		return update(s.Assignments, id, e, checkAssignment)
	case pinsDir:
		return update(s.Pins, id, e, checkPins)
	case killsDir:
		return update(s.Kills, id, e, noCheck)
	case noticesDir:
		return update(s.Notices, id, e, checkNotice)
	}
	return nil
}

// briefHistory returns the part of h that a supervisor needs: which revision is accepted, and which blobs to keep.
func briefHistory(h *topov1.History) *topov1.History {
	brief := &topov1.History{Deployment: h.GetDeployment()}
	for _, r := range h.GetRevisions() {
		blobs := &topov1.Program{Binary: r.GetProgram().GetBinary(), Files: r.GetProgram().GetFiles()}
		brief.Revisions = append(brief.Revisions, &topov1.Revision{Number: r.GetNumber(), State: r.GetState(), Program: blobs})
	}
	return brief
}

type message[T any] interface {
	*T
	proto.Message
}

// set stores e's value in place, unless the value cannot be decoded or fails the check.
func set[T any, M message[T]](place *M, id string, e entry, check func(id string, m M) error) error {
	if e.deleted {
		*place = nil
		return nil
	}
	m := M(new(T))
	if err := Decode(e.value, m); err != nil {
		return err
	}
	if err := check(id, m); err != nil {
		return err
	}
	*place = m
	return nil
}

func noCheck[M any](string, M) error { return nil }

// update is like set, for the element id of a map.
func update[T any, M message[T]](values map[string]M, id string, e entry, check func(id string, m M) error) error {
	if e.deleted {
		delete(values, id)
		return nil
	}
	if !strings.HasPrefix(e.key, noticesDir) && name.Check("key", id) != nil {
		return errStray
	}
	var m M
	err := set(&m, id, e, check)
	if err == nil {
		values[id] = m
	}
	return err
}
