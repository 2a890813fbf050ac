package nimbus

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/diagnosis"
	"github.com/topo/topo/internal/endpoint"
	"github.com/topo/topo/internal/pki"
	"github.com/topo/topo/internal/release"
	"github.com/topo/topo/internal/scheduler"
	"github.com/topo/topo/internal/state"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// askTimeout is how long a supervisor has to answer. It gives its own workers less.
const askTimeout = 8 * time.Second

// Status implements topov1.NimbusServer.
func (s *server) Status(ctx context.Context, req *topov1.StatusRequest) (*topov1.TopologyStatus, error) {
	snap, err := s.read(ctx)
	if err != nil {
		return nil, err
	}
	t, err := find(snap, req.GetName())
	if err != nil {
		return nil, err
	}
	return s.statusOf(ctx, snap, t), nil
}

// statusOf has t's workers, running and staged, report afresh.
func (s *server) statusOf(ctx context.Context, snap *state.Snapshot, t *topov1.Topology) *topov1.TopologyStatus {
	a := snap.Assignment(t.GetName())
	st := s.survey(ctx, snap, slices.Concat(a.GetHosts(), a.GetNext().GetHosts()), t.GetName()).status(t)
	diagnosis.Complete(st, time.Now())
	return st
}

// List implements topov1.NimbusServer.
func (s *server) List(ctx context.Context, _ *topov1.ListRequest) (*topov1.ListResponse, error) {
	snap, err := s.read(ctx)
	if err != nil {
		return nil, err
	}
	var hosts []string
	for _, a := range snap.Assignments {
		hosts = append(append(hosts, a.GetHosts()...), a.GetNext().GetHosts()...)
	}
	found := s.survey(ctx, snap, hosts, "")
	resp := &topov1.ListResponse{}
	for _, name := range slices.Sorted(maps.Keys(snap.Topologies)) {
		resp.Topologies = append(resp.Topologies, found.status(snap.Topologies[name]))
	}
	return resp, nil
}

// findings joins a snapshot with what supervisors said. Counts travel only this way, and never through etcd.
type findings struct {
	snap    *state.Snapshot
	blocked map[string]string // by topology
	silent  map[string]string // by host, why it did not answer
	workers map[workerKey]*topov1.WorkerStatus
}

type workerKey struct {
	deployment string
	epoch      uint64
	index      uint32
}

// survey asks those of the hosts that are live, all at once, about the workers of one topology, or of all if it is "".
func (s *server) survey(ctx context.Context, snap *state.Snapshot, hosts []string, topology string) *findings {
	f := &findings{
		snap:    snap,
		blocked: scheduler.Next(snap, time.Now(), nil).Blocked,
		silent:  map[string]string{},
		workers: map[workerKey]*topov1.WorkerStatus{},
	}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, id := range distinct(hosts) {
		host := snap.Hosts[id]
		if host == nil {
			continue
		}
		asking.Go(func() {
			resp, err := s.ask(ctx, host, topology)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				f.silent[id] = status.Convert(err).Message()
			}
			for _, w := range resp.GetWorkers() {
				f.workers[workerKey{w.GetDeployment(), w.GetEpoch(), w.GetIndex()}] = w
			}
		})
	}
	asking.Wait()
	return f
}

func (s *server) ask(ctx context.Context, host *topov1.Host, topology string) (*topov1.WorkersResponse, error) {
	conn, err := endpoint.Dial(host.GetAddress(), s.trust, pki.Supervisor)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return topov1.NewSupervisorClient(conn).Workers(ctx, &topov1.WorkersRequest{Topology: topology})
}

func (f *findings) status(t *topov1.Topology) *topov1.TopologyStatus {
	a := f.snap.Assignment(t.GetName())
	st := &topov1.TopologyStatus{
		Name: t.GetName(), Deployment: t.GetDeployment(), Submitted: t.GetSubmitted(), Revision: t.GetRevision(),
		Graph:    cmp.Or(a.GetBlueprint().GetGraph(), t.GetGraph()),
		Inactive: t.GetInactive(), Killing: t.GetKill() != nil, Assignment: withoutPrograms(a),
		Workers: f.workersOf(t.GetName(), a), Staged: f.workersOf(t.GetName(), a.GetNext()),
		Record: t.GetRecord(), TroubledHosts: troubledHosts(f.snap, a),
		Release: release.Summarize(t, f.snap.Histories[t.GetName()]),
	}
	if why := f.blocked[t.GetName()]; why != "" {
		st.Problems = append(st.Problems, why)
	}
	for _, host := range distinct(slices.Concat(a.GetHosts(), a.GetNext().GetHosts())) {
		if f.snap.Hosts[host] == nil {
			st.Problems = append(st.Problems, fmt.Sprintf("supervisor %s is lost: unless it is soon back, its tasks are "+
				"moved, but for pinned ones, which wait until it is started again on its folder", host))
		} else if why := f.silent[host]; why != "" {
			st.Problems = append(st.Problems, fmt.Sprintf("supervisor %s does not answer: %s", host, why))
		}
	}
	return st
}

// workersOf returns the workers of one epoch of a topology, which may be nil.
func (f *findings) workersOf(topology string, a *topov1.Assignment) (workers []*topov1.WorkerStatus) {
	for i, host := range a.GetHosts() {
		w := f.workers[workerKey{a.GetDeployment(), a.GetEpoch(), uint32(i)}]
		if w == nil {
			w = &topov1.WorkerStatus{
				Deployment: a.GetDeployment(), Epoch: a.GetEpoch(), Index: uint32(i), Host: host,
				Address: f.snap.NoticeIn(topology, a, i).GetAddress(),
			}
			if f.snap.Hosts[host] == nil {
				w.State = topov1.WorkerState_WORKER_STATE_LOST
			} else if f.silent[host] == "" {
				w.State = topov1.WorkerState_WORKER_STATE_PREPARING
			}
		}
		workers = append(workers, w)
	}
	return workers
}

// withoutPrograms returns a copy of a for a reply. Arguments and variables are the submitter's own business.
func withoutPrograms(a *topov1.Assignment) *topov1.Assignment {
	a = proto.CloneOf(a)
	for _, epoch := range state.Epochs(a) {
		if b := epoch.GetBlueprint(); b != nil {
			b.Program = nil
		}
	}
	return a
}

func distinct(hosts []string) []string { return slices.Compact(slices.Sorted(slices.Values(hosts))) }
