package leader

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/cluster/release"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Survey combines a snapshot with the supervisors' reports on their workers.
type Survey struct {
	// Silent maps each host that did not answer to the error.
	Silent map[string]error

	snap    *etcdstate.Snapshot
	blocked map[string]string
	workers map[workerKey]*topov1.WorkerStatus
}

type workerKey struct {
	topology   string
	deployment string
	epoch      uint64
	index      uint32
}

// NewSurvey returns a survey that has no answers yet. blocked is the Blocked field of the scheduler's plan for snap.
func NewSurvey(snap *etcdstate.Snapshot, blocked map[string]string) *Survey {
	return &Survey{snap: snap, blocked: blocked, workers: map[workerKey]*topov1.WorkerStatus{}}
}

// Add records one supervisor's answer.
func (s *Survey) Add(workers []*topov1.WorkerStatus) {
	for _, w := range workers {
		s.workers[workerKey{w.GetTopology(), w.GetDeployment(), w.GetEpoch(), w.GetIndex()}] = w
	}
}

// Status returns the status of t, without its diagnosis.
func (s *Survey) Status(t *privatepb.Topology) *topov1.TopologyStatus {
	a := s.snap.Assignment(t.GetName())
	st := &topov1.TopologyStatus{
		Name: t.GetName(), Deployment: t.GetDeployment(), Submitted: t.GetSubmitted(), Revision: t.GetRevision(),
		Graph:    cmp.Or(a.GetBlueprint().GetGraph(), t.GetGraph()),
		Inactive: t.GetInactive(), Killing: t.GetKill() != nil, Assignment: WithoutPrograms(a),
		Workers: s.workersOf(t.GetName(), a), Staged: s.workersOf(t.GetName(), a.GetNext()),
		Record: t.GetRecord(), TroubledHosts: troubledHosts(s.snap, a),
		Release: release.Summarize(t, s.snap.Histories[t.GetName()]),
	}
	if s.snap.Frozen(t.GetName()) {
		st.Frozen = s.blocked[t.GetName()]
	}
	if why := s.blocked[t.GetName()]; why != "" {
		st.Problems = append(st.Problems, why)
	}
	for _, host := range HostsOf(s.snap, t.GetName()) {
		if s.snap.Hosts[host] == nil {
			st.Problems = append(st.Problems, fmt.Sprintf("supervisor %s is lost: unless it is soon back, its tasks are "+
				"moved, but for pinned ones, which wait until it is started again on its folder", host))
		} else if err := s.Silent[host]; err != nil {
			st.Problems = append(st.Problems, fmt.Sprintf("supervisor %s does not answer: %s", host, status.Convert(err).Message()))
		}
	}
	return st
}

// workersOf returns the statuses of the workers of epoch a, which may be nil.
func (s *Survey) workersOf(topology string, a *topov1.Assignment) (workers []*topov1.WorkerStatus) {
	for i, host := range a.GetHosts() {
		w := s.workers[workerKey{topology, a.GetDeployment(), a.GetEpoch(), uint32(i)}]
		if w == nil {
			w = &topov1.WorkerStatus{
				Topology: topology, Deployment: a.GetDeployment(), Epoch: a.GetEpoch(), Index: uint32(i), Host: host,
				Address: s.snap.NoticeIn(topology, a, i).GetAddress(),
			}
			if s.snap.Hosts[host] == nil {
				w.State = topov1.WorkerState_WORKER_STATE_LOST
			} else if s.Silent[host] == nil {
				w.State = topov1.WorkerState_WORKER_STATE_PREPARING
			}
		}
		workers = append(workers, w)
	}
	return workers
}

// HostsOf returns the sorted hosts of a topology's running and staged workers.
func HostsOf(snap *etcdstate.Snapshot, topology string) []string {
	a := snap.Assignment(topology)
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a.GetHosts(), a.GetNext().GetHosts()))))
}

// troubledHosts returns the assignment's hosts that have a problem.
func troubledHosts(snap *etcdstate.Snapshot, a *topov1.Assignment) map[string]*topov1.Host {
	hosts := map[string]*topov1.Host{}
	for _, id := range a.GetHosts() {
		if problem := snap.Hosts[id].GetProblem(); problem != "" {
			hosts[id] = &topov1.Host{Id: id, Problem: problem}
		}
	}
	return hosts
}

// WithoutPrograms returns a copy of a, which may be nil, that is safe to put in a reply: it has none of the submitter's
// arguments and variables. Only the epochs and their blueprints are copied, and the other fields are shared with a.
func WithoutPrograms(a *topov1.Assignment) *topov1.Assignment {
	if a == nil {
		return nil
	}
	a = ShallowCopy(a)
	a.Next = WithoutPrograms(a.GetNext())
	if a.GetBlueprint() != nil {
		a.Blueprint = ShallowCopy(a.GetBlueprint())
		a.Blueprint.Program = nil
	}
	return a
}

// ShallowCopy returns a copy of m whose fields can be set without changing m, which may belong to a snapshot. The
// fields' values are shared.
func ShallowCopy[M proto.Message](m M) M {
	c := m.ProtoReflect().New()
	for field, value := range m.ProtoReflect().Range {
		c.Set(field, value)
	}
	return c.Interface().(M)
}
