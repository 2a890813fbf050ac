package nimbus

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/diagnosis"
	"github.com/topo/topo/internal/release"
	"github.com/topo/topo/internal/state"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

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

func (s *server) statusOf(ctx context.Context, snap *state.Snapshot, t *topov1.Topology) *topov1.TopologyStatus {
	return s.statuses(ctx, snap, []string{t.GetName()})[0]
}

// statuses returns the complete status of each of the topologies, which snap must have. A status, a list, a scrape and
// the page's samples all come from here, so they give the same verdict.
func (s *server) statuses(ctx context.Context, snap *state.Snapshot, topologies []string) []*topov1.TopologyStatus {
	found := s.survey(ctx, snap, topologies)
	now, statuses := time.Now(), make([]*topov1.TopologyStatus, len(topologies))
	var completing sync.WaitGroup
	cores := min(runtime.GOMAXPROCS(0), len(topologies))
	for first := range cores {
		completing.Go(func() {
			for i := first; i < len(topologies); i += cores {
				statuses[i] = found.status(snap.Topologies[topologies[i]])
				diagnosis.Complete(statuses[i], now)
			}
		})
	}
	completing.Wait()
	return statuses
}

func topologyNames(snap *state.Snapshot) []string { return slices.Sorted(maps.Keys(snap.Topologies)) }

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
	if f.snap.Frozen(t.GetName()) {
		st.Frozen = f.blocked[t.GetName()]
	}
	if why := f.blocked[t.GetName()]; why != "" {
		st.Problems = append(st.Problems, why)
	}
	for _, host := range hostsOf(f.snap, t.GetName()) {
		if f.snap.Hosts[host] == nil {
			st.Problems = append(st.Problems, fmt.Sprintf("supervisor %s is lost: unless it is soon back, its tasks are "+
				"moved, but for pinned ones, which wait until it is started again on its folder", host))
		} else if err := f.silent[host]; err != nil {
			st.Problems = append(st.Problems, fmt.Sprintf("supervisor %s does not answer: %s", host, status.Convert(err).Message()))
		}
	}
	return st
}

// workersOf returns the workers of one epoch of a topology, which may be nil.
func (f *findings) workersOf(topology string, a *topov1.Assignment) (workers []*topov1.WorkerStatus) {
	for i, host := range a.GetHosts() {
		w := f.workers[workerKey{topology, a.GetDeployment(), a.GetEpoch(), uint32(i)}]
		if w == nil {
			w = &topov1.WorkerStatus{
				Topology: topology, Deployment: a.GetDeployment(), Epoch: a.GetEpoch(), Index: uint32(i), Host: host,
				Address: f.snap.NoticeIn(topology, a, i).GetAddress(),
			}
			if f.snap.Hosts[host] == nil {
				w.State = topov1.WorkerState_WORKER_STATE_LOST
			} else if f.silent[host] == nil {
				w.State = topov1.WorkerState_WORKER_STATE_PREPARING
			}
		}
		workers = append(workers, w)
	}
	return workers
}

// withoutPrograms returns a, which may be nil, for a reply. Arguments and variables are the submitter's own business.
// Only the epochs and their blueprints are copies.
func withoutPrograms(a *topov1.Assignment) *topov1.Assignment {
	if a == nil {
		return nil
	}
	a = shallowCopy(a)
	a.Next = withoutPrograms(a.GetNext())
	if a.GetBlueprint() != nil {
		a.Blueprint = shallowCopy(a.GetBlueprint())
		a.Blueprint.Program = nil
	}
	return a
}

func distinct(hosts []string) []string { return slices.Compact(slices.Sorted(slices.Values(hosts))) }
