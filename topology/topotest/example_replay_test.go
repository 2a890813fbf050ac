package topotest_test

import (
	"errors"
	"os"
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

func TestReplay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tt := topotest.New(t, shouting())
		words := topotest.Feed[string](tt, "words")     // takes the spout's place
		shouts := topotest.Collect[string](tt, "shout") // records what the bolt emits

		tt.Fail("shout", errors.New("hoarse")) // the bolt's next input fails
		words.Send("first", "second")          // returns when the work has settled
		tt.Advance(time.Second)                // past the back-off, so "first" is replayed

		if got, want := shouts.Take(), []string{"SECOND", "FIRST"}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestTheOverviewShowsTestReplay(t *testing.T) {
	overview, overviewErr := os.ReadFile("doc.go")
	source, sourceErr := os.ReadFile("example_replay_test.go")
	if err := errors.Join(overviewErr, sourceErr); err != nil {
		t.Fatal(err)
	}
	_, body, _ := strings.Cut(string(source), "\nfunc TestReplay")
	body, _, _ = strings.Cut(body, "\n}\n")
	uncommented := strings.NewReplacer("\n//\t", "\n", "\n//", "\n").Replace(string(overview))
	if body == "" || !strings.Contains(uncommented, body) {
		t.Error("the code in doc.go differs from TestReplay")
	}
}
