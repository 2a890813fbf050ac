package etcdstate

import (
	"context"
	"maps"

	"github.com/topo/topo/internal/rpc/privatepb"
)

// Unreachable reports whether a host is live, but the leader has found that its supervisor does not answer.
func (s *Snapshot) Unreachable(host string) bool {
	lease, listed := s.Reachability.GetUnreachable()[host]
	return listed && s.Hosts[host] != nil && Lease(lease) == s.HostLease(host)
}

// WithUnreachable returns a copy of s in which exactly those live hosts are unreachable for which is returns true.
func (s *Snapshot) WithUnreachable(is func(host string) bool) *Snapshot {
	c := *s
	c.Reachability = &privatepb.Reachability{Unreachable: map[string]int64{}}
	for host := range s.Hosts {
		if is(host) {
			c.Reachability.Unreachable[host] = int64(s.HostLease(host))
		}
	}
	return &c
}

// StoreUnreachable stores the live hosts for which is returns true as the unreachable ones. It writes nothing if snap
// says so already, and fails with ErrStale if the stored list has changed since snap.
func (term *Term) StoreUnreachable(ctx context.Context, snap *Snapshot, is func(host string) bool) error {
	next := snap.WithUnreachable(is).Reachability
	if maps.Equal(next.GetUnreachable(), snap.Reachability.GetUnreachable()) && snap.Unreadable[reachKey] == nil {
		return nil
	}
	t := term.begin()
	t.unchanged(snap, reachKey)
	t.put(reachKey, next)
	_, err := t.commit(ctx)
	return err
}
