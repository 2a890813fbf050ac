//go:build services && linux

package chaos

import (
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/topo/topo/internal/testkit/testserver"
)

// lastRelease is the commit from which a running cluster must be able to upgrade.
const lastRelease = "4ab3f79"

// The daemons are replaced one at a time, in the seed's order, and no worker may notice. The new supervisors must then
// restart and move workers of the old library, and hand their positions and state to workers of the new one.
func TestAReleasedClusterUpgradesInPlace(t *testing.T) {
	if !testserver.Long() {
		t.Skip("it builds the last release from the repository's history; set TOPO_TEST_LONG=1")
	}
	t.Parallel()
	seed, old := seed(t), buildRelease(t)
	for name, start := range map[string]func(*testing.T) workload{
		"ledger": func(t *testing.T) workload { return startLedger(t, old) },
		"counts": func(t *testing.T) workload { return startCounts(t, old, seed, 0) },
	} {
		t.Run(name, func(t *testing.T) {
			r := startRunOn(startCluster(t, old), seed, start(t))
			daemons := slices.Concat(r.nimbuses, r.hosts)
			r.dice.Shuffle(len(daemons), func(i, j int) { daemons[i], daemons[j] = daemons[j], daemons[i] })
			var steps []fault
			for _, n := range daemons {
				steps = append(steps, fault{"upgrade-" + n.Name, undisturbed, func(*run) { n.replaceDaemon() }})
			}
			steps = append(steps, fault{"upgrade-cli", undisturbed, func(r *run) { r.cli = filepath.Join(bin, "topo") }})
			steps = append(steps, named(t, faults, "kill-worker,lose-host")...)
			steps = append(steps, fault{"upgrade-library", handsOver, func(r *run) {
				r.topo("upgrade", topologyName, filepath.Join(bin, name), "--watch=2s", "--timeout="+patience.String())
			}})
			check(t, r.suffer(steps))
		})
	}
}

// buildRelease returns a folder with the last release's programs.
func buildRelease(t *testing.T) string {
	source, programs := t.TempDir(), t.TempDir()
	archive := filepath.Join(source, "release.tar")
	for _, argv := range [][]string{
		{"git", "-C", "../../..", "archive", "--output", archive, lastRelease},
		{"tar", "-C", source, "-xf", archive},
		{"go", "-C", source, "build", "-trimpath", "-ldflags=-s", "-o", programs,
			"./cmd/topo", "./internal/chaos/testdata/ledger", "./internal/chaos/testdata/counts"},
	} {
		if out, err := exec.CommandContext(t.Context(), argv[0], argv[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", argv, err, out)
		}
	}
	return programs
}

// replaceDaemon stops the daemon as its service manager would, and starts the one under test on the same folder.
func (n *node) replaceDaemon() {
	check(n.tb, n.daemon.Signal(syscall.SIGTERM))
	<-n.exited
	n.argv[0] = filepath.Join(bin, "topo")
	n.start()
}
