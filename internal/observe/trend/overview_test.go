package trend

import (
	"fmt"
	"testing"
	"time"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

func TestSelectGivesTheGravestAndCountsAll(t *testing.T) {
	const healthy, unhealthy = topov1.HealthState_HEALTH_STATE_HEALTHY, topov1.HealthState_HEALTH_STATE_UNHEALTHY
	var s Store
	if s.Overview().GetSampled() != nil {
		t.Error("it claims a sample before the first")
	}
	var all []*topov1.TopologyStatus
	for i := range 1000 {
		st := status(fmt.Sprintf("Job-%03d", i), 2, "in")
		st.Health, st.Assignment = &topov1.Health{State: healthy, WorkersRunning: 2}, &topov1.Assignment{Hosts: []string{"a", "b"}}
		if i%400 == 399 {
			st.Health = &topov1.Health{State: unhealthy, WorkersRunning: 1}
		}
		all = append(all, st)
	}
	s.Add(start, all)
	for want, req := range map[string]*topov1.OverviewRequest{
		"[Job-399 Job-799 Job-000] of 1000": {Gravest: 3},
		"[Job-399 Job-799] of 2":            {Gravest: 3, State: unhealthy},
		"[Job-799 Job-790] of 10":           {Gravest: 2, NameContains: "jOB-79"},
		"[Job-999] of 1":                    {NameContains: "999"},
		"[] of 0":                           {Gravest: 3, NameContains: "799", State: healthy},
	} {
		resp := Select(s.Overview(), req)
		var names []string
		for _, g := range resp.GetTopologies() {
			names = append(names, g.GetName())
		}
		if got := fmt.Sprint(names, " of ", resp.GetMatching()); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		const totals = "map[HEALTH_STATE_HEALTHY:998 HEALTH_STATE_UNHEALTHY:2] 2000 1998 2000"
		if got := fmt.Sprint(resp.GetStates(), resp.GetRate(), resp.GetWorkersRunning(), resp.GetWorkers()); got != totals {
			t.Errorf("the totals are %s, want %s", got, totals)
		}
	}
}

func TestANewSubmissionHasNoneOfTheOldOnesSamples(t *testing.T) {
	var s Store
	for i, deployment := range []string{"old", "old", "new", "new"} {
		st := status("t", float64(i), "in")
		st.Deployment = deployment
		s.Add(start.Add(time.Duration(i)*Every), []*topov1.TopologyStatus{st})
	}
	resp := s.Trends("t", time.Time{})
	if values(resp, "in", "in_rate") != "[2 3]" || resp.GetDeployment() != "new" || !resp.GetSince().AsTime().Equal(start.Add(2*Every)) {
		t.Errorf("got %v", resp)
	}
}
