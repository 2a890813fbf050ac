package etcdstate

// A name's pins outlive its topology, so that a later submission returns to its pinned hosts and its dead letters and
// logs can still be found. But most killed names never come back. So their pins are retired: they move to keys that are
// not part of snapshots, and are read only on demand.

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/topo/topo/internal/rpc/privatepb"
)

// MaxRetired is how many killed names a cluster remembers.
const MaxRetired = 10_000

func (s *Store) retiredRange() keyRange {
	return keyRange{s.prefix + retiredDir, clientv3.GetPrefixRangeEnd(s.prefix + retiredDir)}
}

func decodeRetired(e entry) (name string, pins *privatepb.Pins, err error) {
	_, name = splitKey(e.key)
	err = set(&pins, name, e, checkPins)
	return name, pins, err
}

// Recall returns snap with the name's retired pins added, if it has any. Committing a change to that name from the
// result makes the pins live again. After an error, Recall returns snap unchanged.
func (s *Store) Recall(ctx context.Context, snap *Snapshot, name string) (*Snapshot, error) {
	if snap.Pins[name] != nil || snap.Topologies[name] != nil {
		return snap, nil
	}
	resp, err := s.get(ctx, retiredDir+name)
	if err != nil || len(resp.Kvs) == 0 {
		return snap, err
	}
	_, pins, err := decodeRetired(s.entryOf(resp.Kvs[0]))
	if err != nil {
		return snap, fmt.Errorf("cannot read the etcd key %s, which says where %s has run: %w; put its value back from a "+
			"backup, or forget those hosts with `etcdctl del %[1]s`", s.prefix+retiredDir+name, name, err)
	}
	return snap.withRetired(map[string]*privatepb.Pins{name: pins}), nil
}

// RecallHost is like Recall, for every name that has had a worker on the host. It skips unreadable keys.
func (s *Store) RecallHost(ctx context.Context, snap *Snapshot, host string) (*Snapshot, error) {
	return s.recallHosts(ctx, snap, func(id string) bool { return id == host })
}

// RecallAbsentHosts is like RecallHost, for all the hosts that are not live.
func (s *Store) RecallAbsentHosts(ctx context.Context, snap *Snapshot) (*Snapshot, error) {
	return s.recallHosts(ctx, snap, func(id string) bool { return snap.Hosts[id] == nil })
}

func (s *Store) recallHosts(ctx context.Context, snap *Snapshot, wanted func(host string) bool) (*Snapshot, error) {
	all, err := s.allRetired(ctx, snap.retired)
	found := map[string]*privatepb.Pins{}
	for name, pins := range all {
		if slices.ContainsFunc(pins.GetHosts(), wanted) && snap.Pins[name] == nil && snap.Topologies[name] == nil {
			found[name] = pins
		}
	}
	return snap.withRetired(found), err
}

// retiredCache holds the pins of all retired names, once someone has asked for them. The web page lists the hosts at
// every poll, which would otherwise read up to MaxRetired keys each time. A write to a retired key gives the mirror's
// next snapshot an empty cache.
type retiredCache = atomic.Pointer[map[string]*privatepb.Pins]

// allRetired returns the pins of every retired name, with nil for a key that cannot be read. The map is shared.
func (s *Store) allRetired(ctx context.Context, cache *retiredCache) (map[string]*privatepb.Pins, error) {
	if cached := cache.Load(); cached != nil {
		return *cached, nil
	}
	all := map[string]*privatepb.Pins{}
	err := s.scan(ctx, s.retiredRange(), 0, func(e entry) error {
		name, pins, _ := decodeRetired(e)
		all[name] = pins
		return nil
	})
	if err == nil {
		cache.Store(&all)
	}
	return all, err
}

func (s *Snapshot) withRetired(retired map[string]*privatepb.Pins) *Snapshot {
	c := *s
	c.Pins, c.recalled = maps.Clone(s.Pins), map[string]bool{}
	maps.Copy(c.recalled, s.recalled)
	for name, pins := range retired {
		c.Pins[name], c.recalled[name] = pins, true
	}
	return &c
}

// TrimRetired deletes retired names if there are more than limit. It goes a tenth below the limit, so that it is seldom
// needed. It deletes the oldest first, but names with pinned tasks only after all others.
func (term *Term) TrimRetired(ctx context.Context, limit int) error {
	s := term.store
	count, err := s.get(ctx, retiredDir, clientv3.WithPrefix(), clientv3.WithCountOnly())
	if err != nil || count.Count <= int64(limit) {
		return err
	}
	type retiree struct {
		key      string
		pinned   int
		modified int64
	}
	var all []retiree
	err = s.scan(ctx, s.retiredRange(), 0, func(e entry) error {
		_, pins, _ := decodeRetired(e) // an unreadable key counts as having no pinned tasks
		all = append(all, retiree{e.key, min(1, len(pins.GetComponents())), e.modified})
		return nil
	})
	if err != nil {
		return err
	}
	slices.SortFunc(all, func(a, b retiree) int { return cmp.Or(a.pinned-b.pinned, cmp.Compare(a.modified, b.modified)) })
	for batch := range slices.Chunk(all[:max(0, len(all)-limit+limit/10)], maxTxnKeys) {
		t := term.begin()
		for _, r := range batch {
			t.delete(r.key)
		}
		if _, err := t.commit(ctx); err != nil {
			return err
		}
	}
	return nil
}
