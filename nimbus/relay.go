package nimbus

// How a call of topov1.Inspect reaches the supervisors.

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/leader"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// callAgainAfter is the pause before a supervisor whose stream has ended is followed again.
const callAgainAfter = time.Second

// hostCall is a call to one host's supervisor.
type hostCall func(ctx context.Context, host string, supervisor topov1.InspectClient) error

// callHosts makes the call to all the hosts at once, and returns why any failed, in words.
func (s *server) callHosts(ctx context.Context, snap *etcdstate.Snapshot, hosts []string, call hostCall) (problems []string) {
	failures := s.fanOut(snap, hosts, func(host string, conn peerConn) error {
		return call(ctx, host, topov1.NewInspectClient(conn))
	})
	for _, host := range distinct(hosts) {
		if snap.Hosts[host] == nil {
			problems = append(problems, fmt.Sprintf("supervisor %s is lost", host))
		} else if err := failures[host]; err != nil {
			problems = append(problems, fmt.Sprintf("supervisor %s: %s", host, status.Convert(err).Message()))
		}
	}
	return problems
}

// askHosts is callHosts with a timeout.
func (s *server) askHosts(ctx context.Context, snap *etcdstate.Snapshot, hosts []string, timeout time.Duration,
	call hostCall,
) []string {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return s.callHosts(ctx, snap, hosts, call)
}

// followHosts keeps the call going to each host that the topology is on, until ctx ends or the topology has gone. It
// goes by the mirror once that is as new as snap, and so lasts through an absence of etcd. It complains once of a
// failure that repeats.
func (s *server) followHosts(ctx context.Context, topology string, call hostCall, complain func(string)) error {
	var following sync.WaitGroup
	defer following.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	follow := func(host string) {
		for last := ""; ctx.Err() == nil; wait.Sleep(ctx, callAgainAfter) {
			if now, _ := s.mirror.Latest(); slices.Contains(leader.HostsOf(now, topology), host) {
				problems := s.callHosts(ctx, now, []string{host}, call)
				if len(problems) > 0 && problems[0] != last && ctx.Err() == nil {
					last = problems[0]
					complain(last)
				}
			}
		}
	}

	for followed := map[string]bool{}; ; {
		now, changed := s.mirror.Latest()
		if now.Topologies[topology] == nil {
			wait.Sleep(ctx, callAgainAfter) // for its last lines and tuples
			return nil
		}
		for _, host := range leader.HostsOf(now, topology) {
			if !followed[host] {
				followed[host] = true
				following.Go(func() { follow(host) })
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		}
	}
}
