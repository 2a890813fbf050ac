// Package trend keeps the last hour of each topology's load figures in bounded memory, for the web page's charts.
package trend

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// Every is how often a topology should be sampled.
	Every = 5 * time.Second

	keep       = time.Hour
	maxSamples = int(keep / Every)
	// maxComponents is the limit across all topologies. An hour of one component takes about 30 KiB.
	maxComponents = 2000
	glanceSamples = 60
)

// figures are the fields of Load that are kept.
var figures = [...]protoreflect.Name{
	"in_rate", "out_rate", "failure_rate", "dead_letter_rate", "busy", "execute_p99", "complete_p99", "pending", "lag",
}

var unknown = float32(math.NaN())

// Store is safe for concurrent use. Its zero value is empty.
type Store struct {
	mu         sync.Mutex
	topologies map[string]*topology
	sampled    *timestamppb.Timestamp
}

// topology is the history of one submission.
type topology struct {
	deployment string
	since      *timestamppb.Timestamp // the time of the first sample, which may have been dropped since
	outline    *topov1.Outline
	samples    []sample // oldest first
	finding    *topov1.Finding
	health     *topov1.Health
	leftOut    int
}

type sample struct {
	at    time.Time
	cause topov1.Cause
	state topov1.HealthState
	rate  float32
	// names shares its array with the previous sample if the components are unchanged.
	names  []string
	points [][len(figures)]float32
}

// Add records one sample of every topology in the cluster, and forgets the topologies that are not among the statuses.
func (s *Store) Add(at time.Time, statuses []*topov1.TopologyStatus) {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept, room := map[string]*topology{}, maxComponents
	for _, st := range statuses {
		t := s.topologies[st.GetName()]
		if t == nil || t.deployment != st.GetDeployment() {
			t = &topology{deployment: st.GetDeployment(), since: timestamppb.New(at)}
		}
		t.outline = outlineOf(st)
		kept[st.GetName()] = t
		room -= t.add(at, st, room)
	}
	s.topologies, s.sampled = kept, timestamppb.New(at)
}

// add records a sample of at most room components, and returns how many it recorded.
func (t *topology) add(at time.Time, st *topov1.TopologyStatus, room int) int {
	t.finding = nil
	if len(st.GetDiagnosis()) > 0 {
		t.finding = st.GetDiagnosis()[0]
	}
	spouts := map[string]bool{}
	for _, c := range st.GetGraph().GetComponents() {
		spouts[c.GetName()] = len(c.GetInputs()) == 0
	}
	n := min(len(st.GetLoads()), room)
	next := sample{at: at.Round(0), cause: t.finding.GetCause(), points: make([][len(figures)]float32, n)}
	t.health, next.state = st.GetHealth(), st.GetHealth().GetState()
	for i, c := range st.GetLoads() {
		if spouts[c.GetName()] {
			next.rate += float32(c.GetLoad().GetInRate())
		}
		if i < n {
			next.names, next.points[i] = append(next.names, c.GetName()), pointOf(c)
		}
	}
	if last := len(t.samples) - 1; last >= 0 && slices.Equal(t.samples[last].names, next.names) {
		next.names = t.samples[last].names
	}
	// Samples that are in the future were taken before the clock was set back, and are dropped too.
	t.samples = slices.DeleteFunc(t.samples, func(s sample) bool { return !s.at.Before(at) || at.Sub(s.at) >= keep })
	t.samples = append(slices.Delete(t.samples, 0, max(0, len(t.samples)+1-maxSamples)), next)
	t.leftOut = len(st.GetLoads()) - n
	return n
}

func pointOf(c *topov1.ComponentLoad) (point [len(figures)]float32) {
	load := c.GetLoad().ProtoReflect()
	for i, name := range figures {
		switch field := load.Descriptor().Fields().ByName(name); {
		case len(c.GetTasks()) == 0, field.HasPresence() && !load.Has(field):
			point[i] = unknown
		case field.Kind() == protoreflect.Uint64Kind:
			point[i] = float32(load.Get(field).Uint())
		default:
			point[i] = float32(load.Get(field).Float())
		}
	}
	return point
}

// Overview returns a summary of every topology. Pass it to Select to answer a request.
func (s *Store) Overview() *topov1.OverviewResponse {
	s.mu.Lock()
	defer s.mu.Unlock()
	resp := &topov1.OverviewResponse{Sampled: s.sampled}
	for _, name := range slices.Sorted(maps.Keys(s.topologies)) {
		t := s.topologies[name]
		g := &topov1.Glance{Name: name, Time: timestamppb.New(t.samples[len(t.samples)-1].at), Finding: t.finding, Health: t.health}
		g.Outline = t.outline
		for _, sample := range t.samples[max(0, len(t.samples)-glanceSamples):] {
			g.Rates = append(g.Rates, sample.rate)
		}
		resp.Topologies = append(resp.Topologies, g)
	}
	return resp
}

// Trends returns a topology's samples that are later than after, for the components in its latest sample. The response
// is empty for an unknown topology.
func (s *Store) Trends(name string, after time.Time) *topov1.TrendsResponse {
	s.mu.Lock()
	defer s.mu.Unlock()
	resp, t := &topov1.TrendsResponse{}, s.topologies[name]
	if t == nil {
		return resp
	}
	resp.Deployment, resp.Since, resp.LeftOut = t.deployment, t.since, uint32(t.leftOut)
	samples := slices.DeleteFunc(slices.Clone(t.samples), func(s sample) bool { return !s.at.After(after) })
	trends := map[string][]*topov1.Trend{}
	for _, component := range t.samples[len(t.samples)-1].names {
		for _, figure := range figures {
			trend := &topov1.Trend{
				Component: component, Figure: string(figure), Values: slices.Repeat([]float32{unknown}, len(samples)),
			}
			trends[component], resp.Trends = append(trends[component], trend), append(resp.Trends, trend)
		}
	}
	for i, sample := range samples {
		resp.Times, resp.Causes = append(resp.Times, timestamppb.New(sample.at)), append(resp.Causes, sample.cause)
		resp.States = append(resp.States, sample.state)
		for c, component := range sample.names {
			for f, trend := range trends[component] {
				trend.Values[i] = sample.points[c][f]
			}
		}
	}
	return resp
}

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
