package view

import (
	"strings"
	"testing"
)

func TestReplayWithProblemsDoesNotSayThatThereAreNoLetters(t *testing.T) {
	if got := (Replay{Problems: []string{"the store is away"}}).Table(); got != "no dead letters were replayed\n" {
		t.Errorf("got %q", got)
	}
}

func TestReplayOfLateValuesDoesNotSayThatNothingWasProcessed(t *testing.T) {
	got := Replay{Replayed: 53, Late: 53}.Table()
	if !strings.HasPrefix(got, "replayed 53 dead letters: 53 reached a closed window\nother bolts may have processed") {
		t.Errorf("got %q", got)
	}
}
