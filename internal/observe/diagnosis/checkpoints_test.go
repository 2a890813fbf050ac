package diagnosis

import (
	"strings"
	"testing"

	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func problemWith(subject string) []*topov1.Problem {
	return []*topov1.Problem{{Subject: subject, Since: ago(20), Error: private}}
}

func TestAFaultyStoreComesBeforeAFewFailures(t *testing.T) {
	for want, fault := range map[string]func(scene){
		"had failures":           func(s scene) { s.checkpoints(&topov1.Checkpoints{RunningSeconds: 20, WaitsFor: "out"}) },
		"store has been failing": func(s scene) { s.Workers[0].Report.Problems = problemWith(metrics.SubjectStore) },
		"for its store":          func(s scene) { s.Workers[0].Report.Problems = problemWith(metrics.SubjectSlowStore) },
		"copy its dead letters":  func(s scene) { s.out[0].Problems = problemWith(metrics.SubjectLetterBackup) },
	} {
		s := onCluster()
		s.checkpoints(&topov1.Checkpoints{})
		s.out[0].Recent.Failures = map[string]uint64{metrics.Permanent: 1}
		fault(s)
		Complete(s.TopologyStatus, now)
		if got := s.GetHealth().GetText(); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestASilentSupervisorPausesATrialButNotCheckpoints(t *testing.T) {
	s := onCluster()
	s.checkpoints(&topov1.Checkpoints{})
	s.Release = &topov1.Release{Trial: &topov1.Trial{Phase: topov1.TrialPhase_TRIAL_PHASE_WATCHING}}
	s.Workers[1].State = topov1.WorkerState_WORKER_STATE_UNSPECIFIED
	Complete(s.TopologyStatus, now)
	if s.GetCheckpoints().GetStalled() != "" || !strings.Contains(s.String(), "The trial is paused") {
		t.Errorf("got %v and %v", s.GetCheckpoints(), s.GetDiagnosis())
	}
}

func TestAStartingWorkerSaysNothingOfTheLastCheckpoint(t *testing.T) {
	s := onCluster()
	s.checkpoints(&topov1.Checkpoints{})
	r := s.Workers[0].Report
	r.Phase, r.Checkpoints.Completed, r.Problems = topov1.WorkerPhase_WORKER_PHASE_STARTING, 0, problemWith(metrics.SubjectStore)
	Complete(s.TopologyStatus, now)
	if s.GetCheckpoints().Uncommitted != nil || strings.Contains(s.String(), "None has completed") {
		t.Errorf("got %v and %v", s.GetCheckpoints(), s.GetDiagnosis())
	}
}
