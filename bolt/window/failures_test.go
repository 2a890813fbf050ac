package window_test

import (
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/bolt/window"
	"github.com/topo/topo/topology"
)

func TestAWindowThatCannotBeClosedCostsThatWindow(t *testing.T) {
	collect := window.Fold(
		func(all *[]int, e event) { *all = append(*all, e.ID) },
		func(all, later *[]int) { *all = append(*all, *later...) },
		func(all *[]int) []int {
			if slices.Contains(*all, 13) {
				panic("unlucky")
			}
			return slices.Clone(*all)
		})
	for name, c := range map[string]struct {
		shape   window.Shape
		want    []string
		letters int
	}{
		"tumbling": {window.Tumbling(10 * time.Second), []string{"k 0..10 [1]", "k 20..30 [25]"}, 1},
		"sliding":  {window.Sliding(20*time.Second, 10*time.Second), []string{"k -10..10 [1]", "k 20..40 [25]"}, 2},
		"session":  {window.Session(5 * time.Second), []string{"k 1..6 [1]", "k 25..30 [25]"}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir, p := t.TempDir(), newTopic(1)
				p.send(0, 1, 13, 25)
				p.setEnded(true)
				j := newJob(t, dir)
				noteOutput(j, window.Aggregate(j.Topology, "windows", timed(j.read(p, 0)), c.shape, collect))
				j.start()
				j.finish()
				j.want(c.want...)
				letters := 0
				for _, err := range topology.ReadDeadLetters(filepath.Join(dir, "test")) {
					if err != nil {
						t.Fatal(err)
					}
					letters++
				}
				if letters != c.letters {
					t.Errorf("got %d dead letters, want %d", letters, c.letters)
				}
			})
		})
	}
}
