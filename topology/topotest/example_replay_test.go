package topotest_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
	"github.com/topo/topo/topology/topotest"
)

// shouting is the topology that the program would run.
func shouting() *topology.Topology {
	t := topology.New("shouting")
	words := topology.AddSpout(t, "words", spout.Values[string]())
	topology.AddBolt(t, "shout", words.Shuffle(),
		bolt.Func(func(c *topology.Context, word string, out topology.Stream[string]) error {
			out.Emit(c, strings.ToUpper(word))
			return nil
		}))
	return t
}

func testReplay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tt := topotest.New(t, shouting())
		words := topotest.Feed[string](tt, "words")
		shouts := topotest.Collect[string](tt, "shout")

		tt.Fail("shout", errors.New("hoarse"))
		words.Send("first", "second")
		tt.Advance(time.Second) // past the back-off

		if got, want := shouts.Take(), []string{"SECOND", "FIRST"}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

// A word fails once, and its replay comes after the next word.
func Example() {
	_ = testReplay // in your package, name it TestReplay: an example has no *testing.T to give it
}
