//go:build services && linux

package chaos

import (
	"errors"
	"testing"

	"github.com/topo/topo/internal/test/chaos/audit"
	"github.com/topo/topo/internal/test/mutate"
	"github.com/topo/topo/internal/testkit/testserver"
)

// A bug is a change to one place in the engine. The product has no switch for it: it exists only in a test's build.
type bug struct {
	name string
	// The code is added to the engine's file, behind the line that is after.
	file, after, code string
	// The checker of the workload in testdata/program must report want after the fault.
	program string
	fault   string
	want    error
}

var bugs = []bug{{
	name: "a held input is acked at once",
	file: "bolt_hold.go", after: "h.open.Store(hs.serial)",
	code:    "h.settle(hs.serial, nil); hs.abandoned.Store(hs.serial)",
	program: "ledger", fault: "kill-laden-worker", want: audit.ErrMissing,
}, {
	name: "one ack in a hundred fails its tree",
	file: "send_acks.go", after: "func (o *outbox) ack(root acker.Root, edges uint64) {",
	code:    "if (edges^uint64(root))%101 == 0 { o.fail(failure{root: root}); return }", // a replay has the same edges
	program: "ledger", fault: "restart-supervisor", want: audit.ErrRepeated,
}, {
	name: "positions are one record behind the state",
	file: "checkpoint_ledger.go", after: "c.Positions[name] = p.Position",
	code:    "c.Positions[name] = checkpoint.Position{Next: max(p.Next-1, 0)}",
	program: "counts", fault: "kill-worker", want: audit.ErrOvercounted,
}}

// start starts the load for a build that has the bug.
func (b bug) start(t *testing.T) workload {
	if b.program == "counts" {
		return startCounts(t, b.plant(t), 0, 0)
	}
	return startLedger(t, b.plant(t))
}

func TestAPlantedBugIsCaught(t *testing.T) {
	t.Parallel()
	planted := bugs[:1]
	if testserver.Long() {
		planted = bugs
	}
	for _, b := range planted {
		t.Run(b.name, func(t *testing.T) {
			verdict := startRun(t, seed(t), b.start(t)).suffer(named(t, faults, b.fault))
			t.Logf("the checker says: %v", verdict)
			if !errors.Is(verdict, b.want) {
				t.Errorf("it should have found something %s", b.want)
			}
		})
	}
}

// plant builds the workload's topology on an engine with the bug, and returns the folder that it is in.
func (b bug) plant(t *testing.T) string {
	dir := t.TempDir()
	overlay := mutate.Overlay(t, "internal/dataplane/engine/"+b.file, b.after, b.after+"\n"+b.code)
	check(t, build(dir, "-overlay="+overlay, "./testdata/"+b.program))
	return dir
}
