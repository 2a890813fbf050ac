package sim

import (
	"flag"
	"os/exec"
	"strings"
	"testing"

	"github.com/topo/topo/internal/test/mutate"
)

var planted = flag.Bool("planted", false, "rebuild the simulation or the model with each planted bug, which it must find")

// A bug replaces some code in one file. The product has no switch for it: it exists only in a test's build.
type bug struct {
	name           string
	file, old, new string
	finding        string
	suite          []string // its folder, then its flags
}

var (
	simulation = []string{".", "-run", "Simulation", "-seeds", "150"}
	model      = []string{"../../../supervisor", "-run", "Model", "-seeds", "60"}
)

var bugs = []bug{{
	name: "the emits of a failed call are not withdrawn",
	file: "internal/dataplane/engine/send_journal.go", old: "e.outlet.withdraw(e)", new: "_ = e",
	finding: "wrong state", suite: simulation,
}, {
	name: "a watermark passes held inputs",
	file: "internal/dataplane/engine/bolt_hold.go", old: "h.interval.enter()", new: "h.interval = nil",
	finding: "late", suite: simulation,
}, {
	name: "a barrier does not wait for held inputs",
	file: "internal/dataplane/engine/checkpoint_barrier.go", old: "b.holds.len() == 0", new: "true",
	finding: "lost output", suite: simulation,
}, {
	name: "a deposed leader can write",
	file: "internal/cluster/etcdstate/term.go", old: `leaderKey), "=", term.won)`, new: `leaderKey), ">", -1)`,
	finding: "two leaders", suite: model,
}, {
	name: "a plan gives the same room away twice",
	file: "internal/cluster/scheduler/plan.go", old: "p.fleet().rebook(p.snap.Assignment(c.Name), c.Assignment)", new: "",
	finding: "overbooking", suite: model,
}, {
	name: "a worker does not wait for the one that it replaces",
	file: "supervisor/reconcile.go", old: "superseded[id.topology] = true", new: "_ = id",
	finding: "a double worker", suite: model,
}, {
	name: "the judge waits for ever for work that stands still",
	file: "internal/cluster/release/progress.go", old: "f.still-f.grace < max(timeout, 2*f.pace)", new: "true",
	finding: "no rest", suite: model,
}}

// The seeds are among those that the suites pass without the bugs.
func TestAPlantedBugIsCaught(t *testing.T) {
	if !*planted {
		t.Skip("it compiles a suite for each bug: run `make sim-planted`")
	}
	for _, b := range bugs {
		t.Run(b.name, func(t *testing.T) {
			overlay := mutate.Overlay(t, b.file, b.old, b.new)
			args := append([]string{"-C", b.suite[0], "test", "-vet=off", "-count=1", "-overlay", overlay, "."}, b.suite[1:]...)
			output, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput()
			found := strings.Count(string(output), findingPrefix+b.finding+":")
			t.Logf("%d seeds find %q", found, b.finding)
			if found == 0 {
				t.Errorf("the suite has missed it (%v):\n%.4000s", err, output)
			}
		})
	}
}
