package view

import "testing"

func TestReplayWithProblemsDoesNotSayThatThereAreNoLetters(t *testing.T) {
	if got := (Replay{Problems: []string{"the store is away"}}).Table(); got != "no dead letters were replayed\n" {
		t.Errorf("got %q", got)
	}
}
