package nimbus

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/leader"
	"github.com/topo/topo/internal/observe/inspect"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// SetLogLevel implements topov1.InspectServer. It stores the level for workers that start later, and then sends it to
// the running workers.
func (s *server) SetLogLevel(ctx context.Context, req *topov1.LogLevelRequest) (*topov1.LogLevelResponse, error) {
	var decidedOn *etcdstate.Snapshot
	_, err := s.change(ctx, func(snap *etcdstate.Snapshot) (*etcdstate.Change, error) {
		decidedOn = snap
		return levelChange(snap, req)
	})
	if err != nil {
		return nil, err
	}

	a, wanted := decidedOn.Assignment(req.GetName()), 0
	var hosts []string
	for _, epoch := range []*topov1.Assignment{a, a.GetNext()} {
		for index, host := range epoch.GetHosts() {
			if !inspect.Selects(req.GetWorkers(), uint32(index)) {
				continue
			}
			hosts = append(hosts, host)
			if epoch == a {
				wanted++
			}
		}
	}
	var mu sync.Mutex
	sum := &topov1.LogLevelResponse{}
	problems := s.askHosts(ctx, decidedOn, hosts, 4*askTimeout,
		func(ctx context.Context, _ string, supervisor topov1.InspectClient) error {
			resp, err := supervisor.SetLogLevel(ctx, req)
			mu.Lock()
			defer mu.Unlock()
			sum.Workers += resp.GetWorkers()
			sum.Problems = append(sum.Problems, resp.GetProblems()...)
			return err
		})
	sum.Problems = append(sum.Problems, problems...)
	if int(sum.GetWorkers()) < wanted && sum.Problems == nil {
		sum.Problems = []string{fmt.Sprintf("only %d of %d workers are running; the others take it when they start",
			sum.GetWorkers(), wanted)}
	}
	return sum, nil
}

// levelChange checks a request, fills in its defaults, and returns the change that stores its level.
func levelChange(snap *etcdstate.Snapshot, req *topov1.LogLevelRequest) (*etcdstate.Change, error) {
	t, err := leader.FindToChange(snap, req.GetName(), req.GetDeployment())
	if err != nil {
		return nil, err
	}
	a := snap.Assignment(t.GetName())
	t = proto.CloneOf(t)
	err = cmp.Or(inspect.SettleLogLevel(req, cmp.Or(a.GetBlueprint().GetGraph(), t.GetGraph())),
		inspect.CheckWorkers(t.GetName(), req.GetWorkers(), len(a.GetHosts())))
	if err == nil {
		t.LogLevels, err = inspect.WithLevel(t.GetLogLevels(), req, time.Now())
	}
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return &etcdstate.Change{Name: t.GetName(), Reason: "given the log level " + req.GetLevel(), Topology: t}, nil
}

// LogLevels implements topov1.InspectServer.
func (s *server) LogLevels(ctx context.Context, req *topov1.LogLevelsRequest) (*topov1.LogLevelsResponse, error) {
	_, t, err := s.readTopology(ctx, req.GetName())
	if err != nil {
		return nil, err
	}
	return &topov1.LogLevelsResponse{Levels: inspect.InForce(t.GetLogLevels(), time.Now())}, nil
}
