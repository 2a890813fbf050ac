package trend

import (
	"fmt"
	"testing"
	"time"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

var start = time.Date(2026, 3, 1, 8, 0, 0, 0, time.UTC)

// status has spouts that all read at the rate. At a negative rate they have not reported.
func status(name string, rate float64, components ...string) *topov1.TopologyStatus {
	st := &topov1.TopologyStatus{Name: name, Graph: &topov1.Graph{}, Diagnosis: []*topov1.Finding{{Cause: topov1.Cause_CAUSE_HEALTHY}}}
	for _, c := range components {
		load := &topov1.ComponentLoad{Name: c}
		if rate >= 0 {
			load.Load = &topov1.Load{InRate: rate, Pending: 7}
			load.Tasks = map[uint32]*topov1.Load{0: load.GetLoad()}
		}
		st.Graph.Components, st.Loads = append(st.Graph.Components, &topov1.Component{Name: c}), append(st.Loads, load)
	}
	return st
}

func values(resp *topov1.TrendsResponse, component, figure string) string {
	for _, trend := range resp.GetTrends() {
		if trend.GetComponent() == component && trend.GetFigure() == figure {
			return fmt.Sprint(trend.GetValues())
		}
	}
	return "none"
}

func TestTrendsFollowAChangingGraph(t *testing.T) {
	var s Store
	for i, st := range []*topov1.TopologyStatus{
		status("t", 1, "old", "kept"), status("t", -1, "old", "kept"), status("t", 3, "kept", "new"),
	} {
		s.Add(start.Add(time.Duration(i)*Every), []*topov1.TopologyStatus{st})
	}
	all := s.Trends("t", time.Time{})
	for want, got := range map[string]string{
		"[1 NaN 3]": values(all, "kept", "in_rate"), "[NaN NaN 7]": values(all, "new", "pending"),
		"[NaN NaN NaN]": values(all, "kept", "lag"), "none": values(all, "old", "in_rate"),
		"[NaN 3]": values(s.Trends("t", start), "kept", "in_rate"),
		"[2 0 6]": fmt.Sprint(s.Overview().GetTopologies()[0].GetRates()),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestMemoryIsBounded(t *testing.T) {
	var s Store
	one := []*topov1.TopologyStatus{status("t", 1, "a")}
	count := func() int { return len(s.Trends("t", time.Time{}).GetTimes()) }
	for i := range 2 * maxSamples {
		s.Add(start.Add(time.Duration(i)*time.Second), one)
	}
	if count() != maxSamples {
		t.Errorf("it keeps %d samples", count())
	}
	for _, at := range []time.Time{start.Add(2 * keep), start} { // the clock jumps ahead, and back
		s.Add(at, one)
		if count() != 1 {
			t.Errorf("at %v it keeps %d samples", at, count())
		}
	}

	var many []string
	for i := range maxComponents - 1 {
		many = append(many, fmt.Sprint(i))
	}
	s.Add(start.Add(Every), []*topov1.TopologyStatus{status("large", 1, many...), status("late", 1, "a", "b", "c")})
	if late := s.Trends("late", time.Time{}); count() != 0 || late.GetLeftOut() != 2 || len(late.GetTrends()) != len(figures) {
		t.Errorf("it keeps %d samples of a topology that has gone, and of the last: %v", count(), late)
	}
}
