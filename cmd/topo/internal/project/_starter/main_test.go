package main

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/topology/topotest"
)

func TestAddsUpEachItem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tt := topotest.New(t, declare())
		lines := topotest.Feed[string](tt, "lines") // takes the spout's place
		printed := topotest.Sink[Sale](tt, "print") // and this the last bolt's

		lines.Send("tea 2", "tea for two", "tea 3")
		tt.Advance(time.Minute) // which takes no real time

		if got, want := printed.Take(), []Sale{{"tea", 5}}; !slices.Equal(got, want) {
			t.Errorf("printed %v, want %v", got, want)
		}
		if letters := tt.DeadLetters(); len(letters) != 1 {
			t.Errorf("got %d dead letters, want one for the line with no number", len(letters))
		}
	})
}
