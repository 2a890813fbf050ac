package trend

import (
	"cmp"
	"slices"
	"strings"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

func outlineOf(st *topov1.TopologyStatus) *topov1.Outline {
	a := st.GetAssignment()
	o := &topov1.Outline{Submitted: st.GetSubmitted(), Revision: a.GetBlueprint().GetRevision(), Workers: uint32(len(a.GetHosts()))}
	for _, placed := range a.GetTasks() {
		o.Tasks += uint32(len(placed.GetWorkers()))
	}
	return o
}

// Select computes totals over all the topologies in an overview, and returns them with only the topologies that the
// request asks for. This keeps the data that the page fetches and draws from growing with the cluster.
func Select(all *topov1.OverviewResponse, req *topov1.OverviewRequest) *topov1.OverviewResponse {
	resp := &topov1.OverviewResponse{Sampled: all.GetSampled(), States: map[string]uint32{}}
	name := strings.ToLower(req.GetNameContains())
	for _, g := range all.GetTopologies() {
		state := g.GetHealth().GetState()
		resp.States[state.String()]++
		resp.Workers += g.GetOutline().GetWorkers()
		resp.WorkersRunning += g.GetHealth().GetWorkersRunning()
		if rates := g.GetRates(); len(rates) > 0 {
			resp.Rate += float64(rates[len(rates)-1])
		}
		if cmp.Or(req.GetState(), state) == state && strings.Contains(strings.ToLower(g.GetName()), name) {
			resp.Topologies = append(resp.Topologies, g)
		}
	}
	resp.Matching = uint32(len(resp.GetTopologies()))
	if req.GetGravest() > 0 {
		slices.SortStableFunc(resp.Topologies, func(a, b *topov1.Glance) int {
			return cmp.Compare(b.GetHealth().GetState(), a.GetHealth().GetState())
		})
		resp.Topologies = resp.Topologies[:min(req.GetGravest(), resp.GetMatching())]
	}
	return resp
}
