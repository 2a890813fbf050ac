package sim

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

var (
	onlySeed  = flag.Uint64("seed", 0, "run only this seed, and print its log")
	firstSeed = flag.Uint64("from", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 500, "how many seeds to run")
)

func TestSimulation(t *testing.T) {
	first, count := *firstSeed, *seeds
	if *onlySeed != 0 {
		first, count = *onlySeed, 1
	}
	for seed := first; seed < first+count; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			simulate(t, draw(seed))
		})
	}
}

func simulate(t *testing.T, s *scenario) {
	dir := scratchDir(t)
	var w *world
	defer func() {
		if p := recover(); p != nil { // synctest panics if goroutines are left that can never end
			w.report("no end", "%v", p)
		}
		if *onlySeed != 0 {
			t.Logf("the log:\n%s", w.log)
		}
		if len(w.findings) > 0 {
			t.Errorf("%s\nThe scenario:\n%s\nTo repeat it: make sim SEED=%d",
				summarize(w.findings), s, s.seed)
		}
	}()
	synctest.Test(t, func(*testing.T) {
		w = newWorld(s)
		c := newCluster(w, dir)
		ended := c.play()
		c.checkRestores()
		if ended && s.stateful {
			c.checkExactlyOnce()
		} else if ended {
			c.checkAtLeastOnce()
		}
	})
}

// scratchDir returns a folder for the hosts' disks: in memory if it can, since each dead letter is synced.
func scratchDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "topo-sim-")
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() {
		if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	return dir
}

const findingPrefix = "FOUND "

// summarize gives a line for each kind of finding.
func summarize(findings []finding) string {
	byKind := map[string][]string{}
	for _, f := range findings {
		byKind[f.kind] = append(byKind[f.kind], f.detail)
	}
	var text strings.Builder
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		fmt.Fprintf(&text, "\n%s%s: %s", findingPrefix, kind, firstFew(slices.Sorted(slices.Values(byKind[kind]))))
	}
	return text.String()
}
