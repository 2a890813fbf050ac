package release

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func submitted() History {
	return Of(&privatepb.Topology{Deployment: "d", Revision: 1, Graph: graph}, nil)
}

// after returns the history that trials with these outcomes leave. OnTrial leaves one open.
func after(outcomes ...topov1.RevisionState) History {
	h := submitted()
	for _, outcome := range outcomes {
		h.Begin(&topov1.Revision{}, nil, nil)
		if outcome != OnTrial {
			h.End(Verdict{State: outcome}, time.Time{})
		}
	}
	return h
}

func TestRandomHistoriesKeepTheWayBack(t *testing.T) {
	outcomes := []topov1.RevisionState{Current, Failed, Failed, Failed, Failed, Cancelled}
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		h, accepted := submitted(), []uint64{1}
		large := strings.Repeat("x", 250<<10*int(seed%2))
		for n := uint64(2); n < 60; n++ {
			h.Begin(&topov1.Revision{Program: &topov1.Program{Args: []string{large[:random.IntN(len(large)+1)]}}}, nil, nil)
			if h.Wanted().GetNumber() != n || h.CheckSettled() == nil {
				t.Fatalf("seed %d: revision %d is not on trial", seed, n)
			}
			if len(h.GetRevisions()) > MaxRevisions || proto.Size(h.History) > maxHistoryBytes {
				t.Fatalf("seed %d: %d revisions take %d bytes", seed, len(h.GetRevisions()), proto.Size(h.History))
			}
			outcome := outcomes[random.IntN(len(outcomes))]
			h.End(Verdict{State: outcome}, time.Time{})
			if outcome == Current {
				accepted = append(accepted, n)
			}

			current := slices.DeleteFunc(slices.Clone(h.GetRevisions()), func(r *topov1.Revision) bool { return r.GetState() != Current })
			if len(current) != 1 || h.Wanted() != current[0] || current[0].GetNumber() != accepted[len(accepted)-1] {
				t.Fatalf("seed %d: after accepting %v, revision %d is wanted", seed, accepted, h.Wanted().GetNumber())
			}
			if previous := accepted[max(0, len(accepted)-2)]; h.Number(previous) == nil {
				t.Fatalf("seed %d: revision %d has been dropped", seed, previous)
			}
		}
	}
}

func TestRollbackTarget(t *testing.T) {
	for _, tc := range []struct {
		h    History
		to   uint64
		want string
	}{
		{after(), 0, "never been upgraded"},
		{after(Current), 0, "target 1"},
		{after(Current, Failed, Current), 0, "target 2"},
		{after(Current, OnTrial), 0, "target 2"},
		{after(Current, Failed), 0, "revision 3 has been undone already"},
		{after(Current, Cancelled), 0, "revision 3 has been undone already"},
		{after(Current, Failed), 1, "target 1"},
		{after(Current, Failed), 3, "target 3"},
		{after(Current), 7, "no revision 7"},
	} {
		r, err := tc.h.RollbackTarget(tc.to)
		if got := fmt.Sprint("target ", r.GetNumber(), err); !strings.Contains(got, tc.want) {
			t.Errorf("--revision %d in %v: got %s, want %s", tc.to, tc.h.History, got, tc.want)
		}
	}
}

func TestApplyKeepsWhatTheOwnerHasSet(t *testing.T) {
	old := &privatepb.Topology{Deployment: "d", Revision: 1, Workers: 3, Tasks: map[string]uint32{"parse": 9}, Inactive: true}
	h := Of(old, nil)
	h.Begin(&topov1.Revision{Graph: graph}, nil, nil)
	upgraded := h.Apply(old)
	if upgraded.GetRevision() != 2 || upgraded.GetGraph() != graph || upgraded.GetTasks()["parse"] != 9 {
		t.Errorf("upgraded to %v", upgraded)
	}
	h.End(Verdict{State: Failed}, time.Time{})
	if !proto.Equal(h.Apply(upgraded), old) {
		t.Errorf("went back to %v", h.Apply(upgraded))
	}
}

func TestRecordFailedStaging(t *testing.T) {
	h := after(OnTrial)
	h.RecordFailedStaging(1, &topov1.StagingFailure{Error: "it died"})
	if r := h.Newest(); r.GetState() != Failed || r.GetDetail() != "it died" || h.Wanted().GetNumber() != 1 {
		t.Errorf("a trial that was not staged left %v", h.History)
	}
	h.RecordFailedStaging(2, &topov1.StagingFailure{Error: "its binary is gone"})
	if h.Wanted().GetNumber() != 2 || h.Number(1).GetState() != Failed {
		t.Errorf("a way back that was not staged left %v", h.History)
	}
}

func TestChangesNameNoValues(t *testing.T) {
	from := &topov1.Revision{Graph: graph, Program: &topov1.Program{
		Binary: "a", Args: []string{"x"}, Env: []string{"A=1", "B=1"},
		Files: []*topov1.File{{Path: "f", Sha256: "1"}, {Path: "g", Sha256: "1"}},
	}}
	to := proto.CloneOf(from)
	slices.Reverse(to.GetProgram().GetEnv())
	slices.Reverse(to.GetProgram().GetFiles())
	if got := Changes(from, to); got != "" {
		t.Errorf("another order is %q", got)
	}
	to.Program = &topov1.Program{
		Binary: "b", Args: []string{"secret"}, Env: []string{"A=secret", "C=1"},
		Files: []*topov1.File{{Path: "f", Sha256: "2"}, {Path: "g", Sha256: "1"}},
	}
	to.Graph.Components = to.GetGraph().GetComponents()[:2]
	const want = "new binary, new arguments, changed file f, changed variable A, added variable C, removed variable B, " +
		"removed component sink"
	if got := Changes(from, to); got != want {
		t.Errorf("got %q", got)
	}
}
