package nimbus

// This file relays calls of topov1.Inspect to the supervisors.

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

// callHosts calls all the hosts concurrently, and returns a message for each host that is lost or has failed.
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

// followHosts keeps the call running on each host of the topology, until ctx ends or the topology has gone. It reads
// only the mirror, so it continues during an outage of etcd. It reports a repeated failure once.
func (s *server) followHosts(ctx context.Context, topology string, call hostCall, reportProblem func(string)) error {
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
					reportProblem(last)
				}
			}
		}
	}

	followed := map[string]bool{}
	_, err := s.mirror.Await(ctx, func(now *etcdstate.Snapshot) bool {
		for _, host := range leader.HostsOf(now, topology) { // none once the topology has gone
			if !followed[host] {
				followed[host] = true
				following.Go(func() { follow(host) })
			}
		}
		return now.Topologies[topology] == nil
	})
	wait.Sleep(ctx, callAgainAfter) // let its last lines and tuples arrive
	return status.FromContextError(err).Err()
}
