package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/topo/topo/internal/observe/view"
)

// reached checks every count of a tally but those that it doubled, and returns the number after its highest.
func (j journal) reached() (next int) {
	j.t.Helper()
	for _, entry := range j.entries() {
		var n, count int
		var mode string
		if _, err := fmt.Sscan(entry, &n, &count, &mode); err != nil || mode != "double" && count != n/7+1 {
			j.t.Fatalf("the entry %q should have the count %d", entry, n/7+1)
		}
		next = max(next, n+1)
	}
	return next
}

// resumes runs a command that starts a tally anew, and returns the number that it went on from. It checks the counts of
// all keys after that.
func (j journal) resumes(args ...string) int {
	j.t.Helper()
	starts := len(j.lines("STARTS"))
	j.ok(args...)
	entries := len(j.entries())
	eventually(j.t, "every key is counted", func() bool { return len(j.entries()) > entries+20 })
	j.reached()
	from, err := strconv.Atoi(j.lines("STARTS")[starts])
	if err != nil {
		j.t.Fatal(err)
	}
	return from
}

// goesOn is resumes for a command that must repeat nothing from before it.
func (j journal) goesOn(args ...string) int {
	j.t.Helper()
	before := j.reached()
	from := j.resumes(args...)
	if from < before {
		j.t.Fatalf("it had reached %d, and after topo %s went on from %d", before, args[0], from)
	}
	return from
}

func TestStateOnACluster(t *testing.T) {
	t.Parallel()
	_, dev := startDev(t, t.TempDir())
	j := newJournal(dev, "tally")
	j.resumes(j.submission("first", "tally")...)

	j.goesOn("rebalance", j.name, "--workers", "3", "--tasks", "sink=5")
	j.goesOn(j.upgrade("second", "--watch", "0")...)

	// A revision that spoils the counts is undone with all its checkpoints, of which each savepoint adds one.
	starts := len(j.lines("STARTS"))
	j.ok(j.upgrade("double", "--watch", "1h", "--detach")...)
	for range 4 {
		j.awaitEntry("double")
		j.ok("savepoint", j.name)
	}
	if from, switched := j.resumes("rollback", j.name), j.lines("STARTS")[starts]; strconv.Itoa(from) != switched {
		t.Fatalf("the upgrade began at %s, and the rollback went on from %d", switched, from)
	}
	highest := j.reached()
	eventually(t, "it has caught up", func() bool { return j.reached() > highest })

	j.ok("kill", j.name)
	j.goesOn(j.submission("third", "tally")...)

	before := j.reached()
	savepoint := strings.TrimSpace(j.ok("savepoint", j.name))
	j.ok("deactivate", j.name) // a barrier needs no input
	spoilt := decode[map[string]string](j.user, "savepoint", j.name)["savepoint"]
	j.ok("kill", j.name)

	clone := newJournal(dev, "clone")
	parts, _ := filepath.Glob(filepath.Join(spoilt, "*.part"))
	if len(parts) == 0 {
		t.Fatalf("the savepoint %q has no parts", spoilt)
	}
	write(t, parts[0], "rot")
	for from, says := range map[string]string{
		spoilt:                                filepath.Base(parts[0]),
		filepath.Join(savepoint, "savepoint"): "there is no savepoint at",
	} {
		mustSay(t, clone.fails(1, clone.submission("first", "tally", "--from", from)...), says, from, "has been removed")
	}
	if from := clone.resumes(clone.submission("first", "tally", "--from", savepoint)...); from < before {
		t.Fatalf("the savepoint was taken after %d, and its clone went on from %d", before, from)
	}
	if err := os.RemoveAll(savepoint); err != nil { // only the first start needs it
		t.Fatal(err)
	}
	clone.goesOn("rebalance", clone.name, "--workers", "1")
	if !decode[view.Kill](clone.user, "kill", clone.name).Drained {
		t.Error("the clone did not drain")
	}

	mustSay(t, j.fails(1, j.submission("relative", "tally")...), "topology.Checkpoints", "give an absolute path")
	mustSay(t, j.fails(1, j.submission("first", "one", "--from", savepoint)...), "has no state", "Nothing was submitted")
	j.submit("plain", "flow")
	mustSay(t, j.fails(1, "savepoint", "plain"), "plain has no state")
}

func TestUpgradesThatWouldLoseStateAreRefusedBeforeTheStreamStops(t *testing.T) {
	t.Parallel()
	_, dev := startDev(t, t.TempDir())
	j := newJournal(dev, "tally")
	if text := j.ok(j.submission("first", "tally")...); strings.Contains(text, "resumes") {
		t.Errorf("a first submission says %q", text)
	}
	j.awaitEntry("first")
	workers := pids(j.status(j.name))
	for mode, says := range map[string]string{"float": "does not fit float64", "stateless": `Forget("sink/counts")`} {
		mustSay(t, j.fails(1, j.upgrade(mode, "--dry-run")...), says)
		mustSay(t, j.fails(1, j.upgrade(mode)...), says, "Nothing was changed")
	}
	if now := pids(j.status(j.name)); !slices.Equal(now, workers) || len(j.history()) != 1 {
		t.Fatalf("the refusals left the workers %v, for %v, and the history %v", now, workers, j.history())
	}

	j.goesOn(j.upgrade("twice", "--watch", "0")...)
	mustSay(t, j.fails(1, "rollback", j.name), `Forget("again/counts")`, "--forget")
	mustSay(t, j.ok("rollback", j.name, "--watch", "0", "--forget", "again/counts"),
		"it resumes from checkpoint", `it drops the state "again/counts"`)
	if check := decode[view.StateCheck](j.user, j.upgrade("converted", "--dry-run")...); len(check.Dropped) > 0 || check.Unchecked != "" {
		t.Errorf("the dry run of a conversion gives %+v", check)
	}
	j.goesOn(j.upgrade("converted", "--watch", "0")...)

	j.ok("kill", j.name)
	mustSay(t, j.fails(1, j.submission("first", "tally")...), "does not fit int", "topology.Convert", "has been removed")
	mustSay(t, j.ok(j.submission("float", "tally")...), "it resumes from checkpoint", "to start empty")
	if r := j.status(j.name).Checkpoints.Resumed; r == nil || r.Checkpoint == 0 || filepath.Base(r.Store) != "checkpoints" {
		t.Errorf("the status says that it resumed from %+v", r)
	}
	j.ok("kill", j.name)
}
