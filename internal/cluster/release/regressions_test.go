package release

import (
	"strings"
	"testing"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// timeStands has the sink's event time stand still from its start up to a second, while values come.
func timeStands(until int) flaw {
	return task("sink", func(t *topov1.TaskReport) {
		t.EventTime = &topov1.EventTime{HasTimers: true}
		if second := secondOf(t); second < until {
			t.EventTime.StillSeconds, t.EventTime.ValuesSinceMoved = float64(second), uint64(100*second)
		}
	})
}

func TestRegressions(t *testing.T) {
	const long = 1000
	stalled := &topov1.Finding{
		Cause: topov1.Cause_CAUSE_STALLED_EVENT_TIME, Component: "sink", State: topov1.HealthState_HEALTH_STATE_UNHEALTHY, Text: "no window closes",
	}
	slow := &topov1.Finding{Cause: topov1.Cause_CAUSE_SLOW_BOLT, Component: "parse", State: topov1.HealthState_HEALTH_STATE_DEGRADED}
	found := func(f *topov1.Finding, s streak) streak {
		s.Findings = []*topov1.Finding{f}
		return s
	}
	staging := streak{1, Observation{Phase: Staging}, nil}
	crawls := task("parse", func(t *topov1.TaskReport) { t.Recent.Acked = 5 })
	afterBurst := task("sink", func(t *topov1.TaskReport) { t.QuietSeconds = float64(secondOf(t)) })
	for name, c := range map[string]struct {
		spells []streak
		want   string
		at     int
	}{
		"event time stalls": {[]streak{watching(35, timeStands(long)), found(stalled, watching(long, timeStands(long)))},
			"failed: it was unhealthy for 1m0s: no window closes", 95},
		"it waits for a partition to fall idle": {[]streak{watching(long, timeStands(61))}, "proven", 61},
		"it waits for longer than the timeout":  {[]streak{watching(long, timeStands(long))}, "unproven: the event time of sink[0]", 90},
		"it stands still for want of input":     {[]streak{watching(long, timeStands(long), afterBurst)}, "proven", 31},
		"it had stalled before": {[]streak{found(stalled, staging), found(stalled, watching(long, timeStands(long)))},
			"unproven: the event time of sink[0]", 32},

		"a bolt cannot keep up": {[]streak{found(slow, watching(long, crawls))},
			"failed: it was unhealthy for 1m0s: parse cannot keep up: it handles 1.0 records/s, and handled 100.0 before", 60},
		"it has more input than before": {[]streak{found(slow, watching(long))}, "proven", 31},
		"it has less input than before": {[]streak{watching(long, crawls)}, "proven", 31},
		"it ran flat out before":        {[]streak{found(slow, staging), found(slow, watching(long, crawls))}, "proven", 32},
	} {
		v, at := run(newJudge(t), c.spells...)
		got := map[topov1.Proof]string{Proven: "proven", Unproven: "unproven: ", 0: "failed: "}[v.Proof] + v.Detail
		if !strings.HasPrefix(got, c.want) || at != c.at {
			t.Errorf("%s: got %q at second %d, want %q at %d", name, got, at, c.want, c.at)
		}
	}
}
