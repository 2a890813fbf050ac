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
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/storage/objects"
	"github.com/topo/topo/internal/storage/s3creds"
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

// The supervisor opens a topology's checkpoint store to reach the backup of its dead letters. The topology chooses the
// store's URL, and its variables can name files and commands, so none of these can be trusted. The supervisor therefore
// uses the topology's credentials, and looks them up as the topology's user. It sends its own credentials only to
// Config.Checkpoints.

// letterStore is a topology's store, kept so that calls share its connections and its temporary credentials.
type letterStore struct {
	objects.Store
	url string
	env []string
}

// storeOf opens the store at url for a topology. The caller may be acting as the topology's user.
func (s *supervisor) storeOf(topology, url string) (objects.Store, error) {
	if !strings.HasPrefix(strings.ToLower(url), "s3:") {
		return objects.Open(url)
	}
	var given []string
	if snap, _ := s.mirror.Latest(); snap != nil {
		given = snap.Topologies[topology].GetProgram().GetEnv()
	}
	process, err := withOwnRights(func() (s3creds.Process, error) { return s.credentialsFor(topology, url, given) })
	if err != nil {
		return nil, err
	}
	last, _ := s.stores.Load(topology)
	if open, ok := last.(letterStore); ok && open.url == url && slices.Equal(open.env, process.Env) {
		return open.Store, nil
	}
	store, err := objects.OpenAs(url, process)
	if err != nil {
		return nil, err
	}
	s.stores.Store(topology, letterStore{store, url, process.Env})
	return store, nil
}

// credentialsFor describes the process whose credentials open a topology's store. given holds the variables that were
// submitted with the topology.
func (s *supervisor) credentialsFor(topology, url string, given []string) (s3creds.Process, error) {
	user := s.users.of(topology)
	env, _, err := s.env.of(topology, user, given)
	if err != nil {
		return s3creds.Process{}, err
	}
	onlyOwn := slices.ContainsFunc(s.env.own, isS3Credential) && !slices.ContainsFunc(env, isS3Credential)
	if s.cfg.Work != nil || onlyOwn && url == s.cfg.Checkpoints {
		return s3creds.Process{Env: s.env.own, ReadFile: (*account)(nil).readFile}, nil
	}
	return s3creds.Process{Env: env, User: user.credential(), ReadFile: user.readFile}, nil
}

// readFile reads a file as user a, whichever user the caller is acting as.
func (a *account) readFile(path string) ([]byte, error) {
	return withOwnRights(func() (data []byte, err error) {
		err = a.as(func() error {
			data, err = os.ReadFile(path)
			return err
		})
		return data, err
	})
}

// withOwnRights calls do as the supervisor's own user, even from within account.as. It uses a new goroutine, because
// account.as affects only the calling goroutine.
func withOwnRights[T any](do func() (T, error)) (result T, err error) {
	var call sync.WaitGroup
	call.Go(func() { result, err = do() })
	call.Wait()
	return result, err
}
