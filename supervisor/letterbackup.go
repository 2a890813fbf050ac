package supervisor

// The workers back up the dead letters that they write. The supervisor keeps the backup up to date when it changes the
// folder itself, and takes from it the letters of hosts that are lost, and those of a folder that this host has lost.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/deadletter"
)

// adoptRetry is the pause before an adoption that has failed is tried again.
const adoptRetry = 15 * time.Second

// backupOf returns the backup of a topology's letters on this host, or nil if it has no checkpoint store. That is the one
// which its last worker here had, or else the supervisor's. The caller has the rights of the topology's user.
func (s *supervisor) backupOf(topology string) (*deadletter.Backup, error) {
	dir := deadletter.Dir(s.dataDir(topology))
	known, err := deadletter.Registered(dir)
	url := cmp.Or(known.URL, s.cfg.Checkpoints)
	if err != nil || url == "" {
		return nil, err
	}
	store, err := s.storeOf(topology, url)
	if err != nil {
		return nil, err
	}
	return deadletter.NewBackup(dir, s.host.GetId(), store, topology), nil
}

// withBackup calls change, which moves a topology's letters, with the rights of its user. Before that the folder learns
// what has happened elsewhere, and after it the backup learns what has happened here.
func (s *supervisor) withBackup(ctx context.Context, topology string, change func() error) error {
	return s.users.of(topology).as(func() error {
		backup, err := s.backupOf(topology)
		if err != nil {
			return err
		}
		if err := backup.Recover(ctx); err != nil {
			return err
		}
		return errors.Join(change(), backup.Sync(ctx))
	})
}

// hostsOf returns the hosts that have, or have had, a worker of the topology.
func hostsOf(snap *etcdstate.Snapshot, topology string) []string {
	return slices.Concat(snap.Assignment(topology).GetHosts(), snap.Pins[topology].GetHosts())
}

// adopts reports whether this is the one host that takes a topology's letters from those that are lost.
func (s *supervisor) adopts(snap *etcdstate.Snapshot, topology string) bool {
	if snap == nil {
		return false
	}
	hosts := append(hostsOf(snap, topology), slices.Sorted(maps.Keys(snap.Hosts))...)
	hosts = slices.DeleteFunc(hosts, func(id string) bool { return snap.Hosts[id] == nil || snap.Cordons[id] != nil })
	i := max(0, slices.IndexFunc(hosts, func(id string) bool { return snap.Hosts[id].GetProblem() == "" }))
	return len(hosts) > 0 && hosts[i] == s.host.GetId()
}

// shareOf returns what says how much of another folder's letters to adopt. A host counts as lost only by a read that a
// quorum of etcd has served: where this host is the one that is cut off, the mirror misleads.
func (s *supervisor) shareOf(ctx context.Context, snap *etcdstate.Snapshot, topology string) func(string) deadletter.Share {
	if !s.adopts(snap, topology) {
		return deadletter.Own(s.host.GetId())
	}
	read := sync.OnceValues(func() (*etcdstate.Snapshot, error) { return s.mirror.Current(ctx) })
	return func(host string) deadletter.Share {
		if host == s.host.GetId() { // the topology's folder has been lost, and not the host's
			return deadletter.All
		}
		if host == "" || snap.Hosts[host] != nil {
			return deadletter.None
		}
		switch now, err := read(); {
		case err != nil || now.Hosts[host] != nil:
			return deadletter.None
		case slices.Contains(now.Assignment(topology).GetHosts(), host):
			return deadletter.Stored
		}
		return deadletter.All
	}
}

// lostHosts returns those of a topology's hosts that are not live.
func lostHosts(snap *etcdstate.Snapshot, topology string) []string {
	return slices.DeleteFunc(hostsOf(snap, topology), func(id string) bool { return snap.Hosts[id] != nil })
}

// adoptLetters takes the letters of the folders that no worker can be using, until ctx ends. It looks whenever a topology
// has moved, so a replay that a lost host had begun goes on with no command.
func (s *supervisor) adoptLetters(ctx context.Context) {
	handled, logged := map[string]string{}, lastErrors{} // by topology
	s.mirror.Loop(ctx, nil, func(snap *etcdstate.Snapshot) (retry time.Duration) {
		for topology := range snap.Topologies {
			if !slices.Contains(snap.Assignment(topology).GetHosts(), s.host.GetId()) {
				continue
			}
			err := s.users.of(topology).as(func() error { return s.adoptUnused(ctx, snap, topology, handled) })
			if err != nil {
				retry = adoptRetry
			}
			if logged.isNew(topology, err) && ctx.Err() == nil {
				s.log.Warn("cannot look for the dead letters of lost hosts; will keep trying", "topology", topology, "error", err)
			}
		}
		return retry
	})
}

// adoptUnused adopts, unless the topology's situation is still the one that has been seen to. It returns that.
func (s *supervisor) adoptUnused(ctx context.Context, snap *etcdstate.Snapshot, topology string, handled map[string]string) error {
	known, _ := deadletter.Registered(deadletter.Dir(s.dataDir(topology))) // the worker reports a damaged file
	situation := fmt.Sprint(known, snap.Assignment(topology).GetEpoch(), lostHosts(snap, topology))
	if known.URL == "" || situation == handled[topology] {
		return nil
	}
	backup, err := s.backupOf(topology)
	if err != nil {
		return err
	}
	shareOf := s.shareOf(ctx, snap, topology)
	_, err = backup.Adopt(ctx, func(host string) deadletter.Share {
		if shareOf(host) == deadletter.All {
			return deadletter.All
		}
		return deadletter.None // its supervisor may only be restarting
	})
	if err == nil {
		handled[topology] = situation
	}
	return err
}
