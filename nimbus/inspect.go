package nimbus

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/inspect"
	"github.com/topo/topo/internal/state"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// inspector serves topov1.Inspect for the cluster, from what the supervisors serve for their hosts.
type inspector struct {
	topov1.UnimplementedInspectServer
	s *server
}

// open finds a topology, and has settle check the request against the graph that runs.
func (in inspector) open(ctx context.Context, name string, settle func(*topov1.Graph) error) (*state.Snapshot, error) {
	snap, err := in.s.read(ctx)
	if err != nil {
		return nil, err
	}
	t, err := find(snap, name)
	if err != nil {
		return nil, err
	}
	if err := settle(cmp.Or(snap.Assignment(name).GetBlueprint().GetGraph(), t.GetGraph())); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return snap, nil
}

// Tap implements topov1.InspectServer. Each worker may send at the whole rate, since one may have all the traffic.
func (in inspector) Tap(req *topov1.TapRequest, stream topov1.Inspect_TapServer) error {
	snap, err := in.open(stream.Context(), req.GetName(), func(g *topov1.Graph) error { return inspect.SettleTap(req, g) })
	if err != nil {
		return err
	}
	if err := stream.SendHeader(nil); err != nil { // the caller learns that it is accepted, however quiet the stream
		return err
	}
	send, limit := inspect.OneAtATime(stream.Send), rate.NewLimiter(rate.Limit(req.GetRate()), int(req.GetRate()))
	return in.s.followHosts(stream.Context(), snap, req.GetName(),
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

// Logs implements topov1.InspectServer. It merges the past lines of every host that the topology has been on, and then
// follows each host from where those ended.
func (in inspector) Logs(req *topov1.LogsRequest, stream topov1.Inspect_LogsServer) error {
	if err := inspect.CheckLogs(req); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	ctx, name, began := stream.Context(), req.GetName(), timestamppb.Now()
	snap, err := in.s.read(ctx)
	if err != nil {
		return err
	}
	if _, err := find(snap, name); err != nil && snap.Pins[name] == nil {
		return err
	}

	var mu sync.Mutex
	var past []*topov1.LogLine
	offsets := map[string]map[uint32]int64{} // by host
	read := func(ctx context.Context, host string, supervisor topov1.InspectClient, req *topov1.LogsRequest,
		take func(*topov1.LogsPart) error,
	) error {
		mu.Lock()
		if offsets[host] == nil {
			offsets[host] = map[uint32]int64{}
		}
		req, own := proto.CloneOf(req), offsets[host] // one call at a time has a host's
		mu.Unlock()
		req.Offsets = maps.Clone(own)
		parts, err := supervisor.Logs(ctx, req)
		return inspect.Each(parts, err, func(part *topov1.LogsPart) error {
			maps.Copy(own, part.GetOffsets())
			return take(part)
		})
	}

	once := &topov1.LogsRequest{Name: name, Tail: req.GetTail(), Since: req.GetSince(), Workers: req.GetWorkers()}
	hosts := slices.Concat(hostsOf(snap, name), snap.Pins[name].GetHosts())
	for host := range snap.Cordons { // a drain takes a host off that list, and leaves its logs there
		if snap.Hosts[host] != nil {
			hosts = append(hosts, host)
		}
	}
	problems := in.s.askHosts(ctx, snap, hosts, 4*askTimeout,
		func(ctx context.Context, host string, supervisor topov1.InspectClient) error {
			return read(ctx, host, supervisor, once, func(part *topov1.LogsPart) error {
				mu.Lock()
				defer mu.Unlock()
				past = latest(append(past, part.GetLines()...), int(req.GetTail()))
				return nil
			})
		})
	send := inspect.OneAtATime(stream.Send)
	complain := func(problem string) { _ = send(&topov1.LogsPart{Problem: problem}) } // a failed Send ends the context
	if err := stream.SendHeader(nil); err != nil {
		return err
	}
	for _, problem := range problems {
		complain(problem)
	}
	if err := inspect.SendLines(past, send); err != nil || !req.GetFollow() {
		return err
	}

	// Only a log that has no offset is read by time: it is on a host that was away, or is new to the topology.
	on := &topov1.LogsRequest{Name: name, Tail: inspect.MaxTail, Since: began, Follow: true, Workers: req.GetWorkers()}
	return in.s.followHosts(ctx, snap, name, func(ctx context.Context, host string, supervisor topov1.InspectClient) error {
		return read(ctx, host, supervisor, on, func(part *topov1.LogsPart) error {
			if part.GetProblem() != "" {
				complain(part.GetProblem())
			}
			return inspect.SendLines(part.GetLines(), send)
		})
	}, complain)
}

// latest returns the last n lines by time. Those of one worker and one time keep their order, and stay together.
func latest(lines []*topov1.LogLine, n int) []*topov1.LogLine {
	slices.SortStableFunc(lines, func(a, b *topov1.LogLine) int {
		return cmp.Or(a.GetTime().AsTime().Compare(b.GetTime().AsTime()), cmp.Compare(a.GetWorker(), b.GetWorker()))
	})
	return slices.Delete(lines, 0, max(0, len(lines)-n))
}

// SetLogLevel implements topov1.InspectServer.
func (in inspector) SetLogLevel(ctx context.Context, req *topov1.LogLevelRequest) (*topov1.LogLevelResponse, error) {
	snap, err := in.open(ctx, req.GetName(), func(g *topov1.Graph) error { return inspect.SettleLogLevel(req, g) })
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	sum := &topov1.LogLevelResponse{}
	problems := in.s.askHosts(ctx, snap, hostsOf(snap, req.GetName()), 4*askTimeout,
		func(ctx context.Context, _ string, supervisor topov1.InspectClient) error {
			resp, err := supervisor.SetLogLevel(ctx, req)
			mu.Lock()
			defer mu.Unlock()
			sum.Workers, sum.Problems = sum.GetWorkers()+resp.GetWorkers(), append(sum.Problems, resp.GetProblems()...)
			return err
		})
	sum.Problems = append(sum.Problems, problems...)
	if all := len(snap.Assignment(req.GetName()).GetHosts()); int(sum.GetWorkers()) < all && sum.Problems == nil {
		sum.Problems = []string{fmt.Sprintf("only %d of %d workers are running", sum.GetWorkers(), all)}
	}
	return sum, nil
}

// Profile implements topov1.InspectServer.
func (in inspector) Profile(req *topov1.ProfileRequest, stream topov1.Inspect_ProfileServer) error {
	snap, err := in.open(stream.Context(), req.GetName(), func(*topov1.Graph) error { return inspect.SettleProfile(req) })
	if err != nil {
		return err
	}
	hosts := snap.Assignment(req.GetName()).GetHosts()
	if len(req.GetWorkers()) > 0 && int(slices.Max(req.GetWorkers())) >= len(hosts) {
		return status.Errorf(codes.InvalidArgument, "%s has no worker %d: it has %d, from 0",
			req.GetName(), slices.Max(req.GetWorkers()), len(hosts))
	}
	send, answered := inspect.OneAtATime(stream.Send), new(sync.Map)
	problems := in.s.askHosts(stream.Context(), snap, hosts, req.GetDuration().AsDuration()+time.Minute,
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
