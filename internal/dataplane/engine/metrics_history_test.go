package engine

import (
	"testing"
	"time"

	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func TestReplayedLettersThatAreStoredLaterStartNoStreak(t *testing.T) {
	var s streak
	after := func(failed, stored uint64) uint64 {
		r := &topov1.TaskReport{ReplayFailures: 40, DeadLettered: stored, Failures: map[string]uint64{metrics.Permanent: failed}}
		s.addTo(r, time.Now())
		return r.GetStreak().GetDeadLettered()
	}
	if got := [...]uint64{after(40, 0), after(40, 40), after(43, 43)}; got != [...]uint64{0, 0, 3} {
		t.Errorf("the streaks are %v", got)
	}
}
