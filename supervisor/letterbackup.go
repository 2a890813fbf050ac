package supervisor

// Workers copy the dead letters that they write to a backup in the checkpoint store. The supervisor updates the backup
// when it changes the folder of dead letters itself. It also adopts dead letters from the backup: those of lost hosts,
// and its own if the folder has been lost.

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

// backupOf returns the backup of a topology's dead letters on this host, or nil if there is no checkpoint store. It
// uses the store of the topology's last worker here, or else Config.Checkpoints. The caller must be acting as the
// topology's user.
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

// withBackup calls change, which moves a topology's dead letters, as the topology's user. It first updates the folder
// from the backup, and afterwards updates the backup from the folder.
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

// adopts reports whether this host is the one that adopts a topology's dead letters from lost hosts. Every supervisor
// computes the same choice from the same snapshot.
func (s *supervisor) adopts(snap *etcdstate.Snapshot, topology string) bool {
	if snap == nil {
		return false
	}
	hosts := append(hostsOf(snap, topology), slices.Sorted(maps.Keys(snap.Hosts))...)
	hosts = slices.DeleteFunc(hosts, func(id string) bool { return snap.Hosts[id] == nil || snap.Cordons[id] != nil })
	i := max(0, slices.IndexFunc(hosts, func(id string) bool { return snap.Hosts[id].GetProblem() == "" }))
	return len(hosts) > 0 && hosts[i] == s.host.GetId()
}

// shareOf returns a function that says how much of a given host's dead letters to adopt. A host counts as lost only if
// a quorum read of etcd confirms it, because the mirror is stale when this host is the one that is cut off.
func (s *supervisor) shareOf(ctx context.Context, snap *etcdstate.Snapshot, topology string) func(string) deadletter.Share {
	if !s.adopts(snap, topology) {
		return deadletter.Own(s.host.GetId())
	}
	read := sync.OnceValues(func() (*etcdstate.Snapshot, error) { return s.mirror.Current(ctx) })
	return func(host string) deadletter.Share {
		if host == s.host.GetId() { // this host has lost the topology's folder but kept its id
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

// lostHosts returns the topology's present and past hosts that are not live.
func lostHosts(snap *etcdstate.Snapshot, topology string) []string {
	return slices.DeleteFunc(hostsOf(snap, topology), func(id string) bool { return snap.Hosts[id] != nil })
}

// adoptLetters adopts the dead letters of folders that no worker can be using, until ctx ends. It checks whenever a
// topology has moved, so a replay that a lost host had begun continues without another command.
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

// adoptUnused does adoptLetters's work for one topology, as that topology's user. handled records the store, epoch and
// lost hosts at the last success, and adoptUnused does nothing while they are unchanged.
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
