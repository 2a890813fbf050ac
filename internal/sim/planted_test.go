package sim

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

var planted = flag.Bool("planted", false, "rebuild the simulation with each planted bug, which it must find")

// A bug replaces some code in one file of the engine. The product has no switch for it: it exists only in a test's build.
type bug struct {
	name           string
	file, old, new string
	finding        string
}

var bugs = []bug{{
	name: "the emits of a failed call are not withdrawn",
	file: "journal.go", old: "e.outlet.withdraw(e)", new: "_ = e",
	finding: "wrong state",
}, {
	name: "a watermark passes held inputs",
	file: "hold.go", old: "h.era.enter()", new: "h.era = nil",
	finding: "late",
}, {
	name: "a barrier does not wait for held inputs",
	file: "barrier.go", old: "b.holds.len() == 0", new: "true",
	finding: "lost output",
}}

// The seeds are among those that TestSimulation passes without the bugs.
func TestAPlantedBugIsCaught(t *testing.T) {
	if !*planted {
		t.Skip("it compiles the engine three times: run `make sim-planted`")
	}
	for _, b := range bugs {
		t.Run(b.name, func(t *testing.T) {
			output, err := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-count=1", "-overlay", b.plant(t),
				".", "-run", "Simulation", "-seeds", "150").CombinedOutput()
			found := strings.Count(string(output), findingPrefix+b.finding+":")
			t.Logf("%d seeds find %q", found, b.finding)
			if found == 0 {
				t.Errorf("the simulation has missed it (%v):\n%.4000s", err, output)
			}
		})
	}
}

// plant writes a copy of the file with the bug, and returns the overlay that puts it in the original's place.
func (b bug) plant(t *testing.T) string {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	original, err := filepath.Abs(filepath.Join("..", "engine", b.file))
	must(err)
	source, err := os.ReadFile(original)
	must(err)
	if n := strings.Count(string(source), b.old); n != 1 {
		t.Fatalf("%s has %q %d times: find the bug a new place", original, b.old, n)
	}
	dir := t.TempDir()
	changed, overlay := filepath.Join(dir, b.file), filepath.Join(dir, "overlay.json")
	must(os.WriteFile(changed, []byte(strings.Replace(string(source), b.old, b.new, 1)), 0o600))
	replacements, err := json.Marshal(map[string]any{"Replace": map[string]string{original: changed}})
	must(err)
	must(os.WriteFile(overlay, replacements, 0o600))
	return overlay
}
