package losses

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func TestWhatTheEndOfAProcessLoses(t *testing.T) {
	const running, stopped = topov1.WorkerPhase_WORKER_PHASE_RUNNING, topov1.WorkerPhase_WORKER_PHASE_STOPPED
	for name, c := range map[string]struct {
		phase   topov1.WorkerPhase
		task    *topov1.TaskReport
		counter string
		count   uint64
	}{
		"a drain that is cut short": {stopped, &topov1.TaskReport{CannotReplay: true, Pending: 7}, metrics.UnackedLost, 7},
		"a stop with nothing left":  {stopped, &topov1.TaskReport{CannotReplay: true}, "", 0},
		"a spout that replays":      {stopped, &topov1.TaskReport{Pending: 7}, "", 0},
		"a crash":                   {running, &topov1.TaskReport{CannotReplay: true}, metrics.UnackedUnknown, 1},
		"a crash after its end":     {running, &topov1.TaskReport{CannotReplay: true, Finished: true}, "", 0},
		"a crash at the start":      {topov1.WorkerPhase_WORKER_PHASE_STARTING, &topov1.TaskReport{CannotReplay: true}, "", 0},
	} {
		last, now := &topov1.WorkerReport{Phase: c.phase, Tasks: []*topov1.TaskReport{c.task}}, timestamppb.Now()
		var want []Sum
		if c.count > 0 {
			want = []Sum{{Counter: c.counter, Count: 2 * c.count, Last: now}}
		}
		twice := AtExit(AtExit(nil, 1, AtRisk(last), last, now), 1, AtRisk(last), last, now)
		if got := Sums(twice); !slices.Equal(got, want) {
			t.Errorf("%s, twice: got %v, want %v", name, got, want)
		}
	}
}
