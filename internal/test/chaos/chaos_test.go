//go:build services && linux

package chaos

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/topo/topo/internal/testkit/testserver"
)

func TestTheLedgerHasEveryRecordOnce(t *testing.T) {
	t.Parallel()
	seed := seed(t)
	plan := "kill-laden-worker,restart-supervisor,kill-leader,stutter-host,blip-host-from-control,cut-host,lose-host,rebalance,upgrade"
	if testserver.Long() {
		plan = strings.Join(names(faults), ",")
	}
	chosen := schedule(t, seed, faults, plan)
	check(t, startRun(t, seed, startLedger(t, bin)).suffer(chosen))
}

func TestTheCountsAreExact(t *testing.T) {
	t.Parallel()
	seed := seed(t)
	records, stages := 10_000, []string{
		"kill-worker-in-checkpoint", "rescale-to-5", "kill-committer-in-checkpoint,upgrade", "rescale-to-3", "kill-worker",
	}
	if testserver.Long() {
		const kills = "kill-worker,kill-worker-in-checkpoint,kill-committer-in-checkpoint"
		records, stages = 5_000_000, []string{
			kills + ",kill-all-workers,freeze-host", "rescale-to-5",
			kills + ",kill-worker-in-restore,upgrade,lose-host", "rescale-to-3",
			kills + ",kill-worker-in-the-dark,cut-host",
		}
	}
	chosen := schedule(t, seed, slices.Concat(faults, stateFaults), stages...)
	check(t, startRun(t, seed, startCounts(t, bin, seed, records)).suffer(chosen))
}

// drawnSeed is shared by the tests, so that one number repeats them all.
var drawnSeed = sync.OnceValue(func() uint64 { return rand.Uint64N(1e9) })

// seed returns TOPO_CHAOS_SEED. Without one a long run draws its own, and a short run is always the same.
func seed(tb testing.TB) (n uint64) {
	tb.Helper()
	if text := os.Getenv("TOPO_CHAOS_SEED"); text != "" {
		var err error
		if n, err = strconv.ParseUint(text, 10, 64); err != nil {
			tb.Fatalf("the seed %q is not a whole number: give the one that a run printed", text)
		}
	} else if testserver.Long() {
		n = drawnSeed()
	}
	tb.Logf("seed %d", n)
	return n
}

// schedule returns the faults of TOPO_CHAOS_FAULTS in their order, or else those of one stage after another, each
// stage's in the seed's order.
func schedule[F fmt.Stringer](tb testing.TB, seed uint64, known []F, stages ...string) (chosen []F) {
	tb.Helper()
	if list := os.Getenv("TOPO_CHAOS_FAULTS"); list != "" {
		return named(tb, known, list)
	}
	dice := rand.New(rand.NewPCG(seed, 1))
	for _, list := range stages {
		stage := named(tb, known, list)
		dice.Shuffle(len(stage), func(i, j int) { stage[i], stage[j] = stage[j], stage[i] })
		chosen = append(chosen, stage...)
	}
	return chosen
}

// named returns the faults in a list with commas.
func named[F fmt.Stringer](tb testing.TB, known []F, list string) (chosen []F) {
	tb.Helper()
	for name := range strings.SplitSeq(list, ",") {
		i := slices.Index(names(known), strings.TrimSpace(name))
		if i < 0 {
			tb.Fatalf("this workload has no fault %q: choose from %s", name, strings.Join(names(known), ", "))
		}
		chosen = append(chosen, known[i])
	}
	return chosen
}

func names[F fmt.Stringer](faults []F) (names []string) {
	for _, f := range faults {
		names = append(names, f.String())
	}
	return names
}
