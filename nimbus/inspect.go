package nimbus

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/leader"
	"github.com/topo/topo/internal/observe/inspect"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// This file serves topov1.Inspect for the whole cluster, by relaying calls to the supervisors.

// findToInspect finds a topology, and calls validate to check the request against the graph that is running.
func (s *server) findToInspect(ctx context.Context, name string, validate func(*topov1.Graph) error) (*etcdstate.Snapshot, error) {
	snap, t, err := s.readTopology(ctx, name)
	if err != nil {
		return nil, err
	}
	if err := validate(cmp.Or(snap.Assignment(name).GetBlueprint().GetGraph(), t.GetGraph())); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return snap, nil
}

// Tap implements topov1.InspectServer. Every worker may send at the full rate, because a single worker may have all the
// traffic, so nimbus limits the total.
func (s *server) Tap(req *topov1.TapRequest, stream topov1.Inspect_TapServer) error {
	_, err := s.findToInspect(stream.Context(), req.GetName(), func(g *topov1.Graph) error { return inspect.SettleTap(req, g) })
	if err != nil {
		return err
	}
	if err := stream.SendHeader(nil); err != nil { // confirms the call even if no tuple ever comes
		return err
	}
	send, limit := inspect.OneAtATime(stream.Send), rate.NewLimiter(rate.Limit(req.GetRate()), int(req.GetRate()))
	return s.followHosts(stream.Context(), req.GetName(),
		func(ctx context.Context, _ string, supervisor topov1.InspectClient) error {
			parts, err := supervisor.Tap(ctx, req)
			return inspect.Each(parts, err, func(part *topov1.TapPart) error {
				if part.GetTuple() != nil && !limit.Allow() {
					return nil
				}
				return send(part)
			})
		},
		func(problem string) { _ = send(&topov1.TapPart{Problem: problem}) }) // a failed Send ends the context
}

// Profile implements topov1.InspectServer.
func (s *server) Profile(req *topov1.ProfileRequest, stream topov1.Inspect_ProfileServer) error {
	snap, err := s.findToInspect(stream.Context(), req.GetName(), func(*topov1.Graph) error { return inspect.SettleProfile(req) })
	if err != nil {
		return err
	}
	hosts := snap.Assignment(req.GetName()).GetHosts()
	if err := inspect.CheckWorkers(req.GetName(), req.GetWorkers(), len(hosts)); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	send, answered := inspect.OneAtATime(stream.Send), new(sync.Map)
	problems := s.askHosts(stream.Context(), snap, hosts, req.GetDuration().AsDuration()+time.Minute,
		func(ctx context.Context, _ string, supervisor topov1.InspectClient) error {
			parts, err := supervisor.Profile(ctx, req)
			return inspect.Each(parts, err, func(part *topov1.ProfilePart) error {
				answered.Store(part.GetWorker(), nil)
				return send(part)
			})
		})
	for index := range uint32(len(hosts)) {
		if _, ok := answered.Load(index); !ok && inspect.Selects(req.GetWorkers(), index) {
			problems = append(problems, fmt.Sprintf("worker %d is not running, or cannot be reached", index))
		}
	}
	for _, problem := range problems {
		if err := send(&topov1.ProfilePart{Problem: problem}); err != nil {
			return err
		}
	}
	return nil
}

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
