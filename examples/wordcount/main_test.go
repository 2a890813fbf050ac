package main

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/topology"
	"github.com/topo/topo/topology/topotest"
)

func TestCountsEachWord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		if err := topology.Run(t.Context(), wordCount([]string{"to be or", "not to be"}, &out, t.TempDir())); err != nil {
			t.Fatal(err)
		}
		got := slices.Sorted(strings.Lines(out.String()))
		want := []string{"\"be\" 2\n", "\"not\" 1\n", "\"or\" 1\n", "\"to\" 2\n"}
		if !slices.Equal(got, want) {
			t.Errorf("printed %q, want %q", got, want)
		}
	})
}

func TestEachCheckpointEmitsTheCountsThatHaveChanged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tt := topotest.New(t, wordCount(nil, io.Discard, t.TempDir()))
		lines := topotest.Feed[string](tt, "lines")
		counts := topotest.Collect[Count](tt, "count")

		lines.Send("to be or", "not to be")
		tt.Advance(time.Second)
		if got := counts.Take(); len(got) != 4 || !slices.Contains(got, Count{"to", 2}) {
			t.Errorf("the first checkpoint gave %v, want four words, and \"to\" twice", got)
		}

		lines.Send("be")
		tt.Advance(time.Second)
		if got, want := counts.Take(), []Count{{"be", 3}}; !slices.Equal(got, want) {
			t.Errorf("the second checkpoint gave %v, want %v", got, want)
		}
	})
}

func TestALineCountsOnceThroughAFailureAndACrash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tt := topotest.New(t, wordCount(nil, io.Discard, t.TempDir()))
		lines := topotest.Feed[string](tt, "lines")
		counts := topotest.Collect[Count](tt, "count")

		tt.FailAfter("split", errors.New("a lost ack"))
		lines.Send("again")
		tt.Crash()
		tt.Advance(2 * time.Second)
		if got, want := counts.Take(), []Count{{"again", 1}}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}
