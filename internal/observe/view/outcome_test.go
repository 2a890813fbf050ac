package view

import (
	"slices"
	"testing"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

func TestANoteKeepsTheLinesOfAStack(t *testing.T) {
	if got, want := Notes([]string{"stuck:\nmain.f\x1b"}), "  stuck:\n      main.f\\x1b\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAWorkerThatHungAtItsStartIsNamedSoWhileItStartsAgain(t *testing.T) {
	s := NewStatus(&topov1.TopologyStatus{Workers: []*topov1.WorkerStatus{{
		State: topov1.WorkerState_WORKER_STATE_ALIVE, LastExit: &topov1.WorkerExit{StartTimeout: true, Error: "it hung at its start"},
	}}})
	if want := []string{"worker 0 is starting again, after it hung at its start"}; !slices.Equal(s.Problems, want) {
		t.Errorf("got %q, want %q", s.Problems, want)
	}
}
