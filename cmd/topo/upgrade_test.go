package main

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/topo/topo/internal/observe/view"
	"github.com/topo/topo/internal/testkit/testserver"
)

// journal is a user with a running topology of the probe's journal.
type journal struct {
	user
	name, binary string
}

func newJournal(u user, name string) journal {
	u.dir, u.env = u.t.TempDir(), []string{"TOPO_TIMEOUT=" + patience.String()}
	return journal{u, name, probe(u.t)}
}

// submission returns the command line that submits it in a mode, with an argument.
func (j journal) submission(mode, arg string, flags ...string) []string {
	return slices.Concat([]string{"submit", j.binary, "--name", j.name, "--workers", "2", "--env", "BOOKS=" + j.dir},
		j.mode(mode), flags, []string{"--", "journal", arg})
}

func submitJournal(u user, name string) journal {
	u.t.Helper()
	j := newJournal(u, name)
	j.ok(j.submission("first", "one")...)
	j.awaitEntry("first [one]")
	return j
}

// mode returns the flag that gives the topology a mode.
func (j journal) mode(mode string) []string {
	write(j.t, filepath.Join(j.dir, "conf", "mode.txt"), mode)
	return []string{"--file", "conf/mode.txt"}
}

// upgrade returns the command line of an upgrade to a mode.
func (j journal) upgrade(mode string, rest ...string) []string {
	return slices.Concat([]string{"upgrade", j.name}, j.mode(mode), rest)
}

// rebuilt returns a binary that works as the first does, and has another digest.
func (j journal) rebuilt(stamp string) string {
	j.t.Helper()
	data, err := os.ReadFile(j.binary)
	if err != nil {
		j.t.Fatal(err)
	}
	return write(j.t, filepath.Join(j.dir, stamp), string(data)+stamp)
}

func (j journal) entries() []string { return j.lines("JOURNAL") }

func (j journal) lines(file string) []string {
	data, _ := os.ReadFile(filepath.Join(j.dir, file))
	lines := strings.Split(string(data), "\n")
	return lines[:len(lines)-1]
}

// awaitEntry waits for a new entry that has the text.
func (j journal) awaitEntry(text string) {
	j.t.Helper()
	before := len(j.entries())
	eventually(j.t, "the journal says "+text, func() bool {
		entries := j.entries()
		return len(entries) > before && strings.Contains(entries[len(entries)-1], text)
	})
}

// balance ends the topology, and checks that its journal lacks no number.
func (j journal) balance() {
	j.t.Helper()
	j.ok("kill", j.name)
	seen := map[string]bool{}
	for _, entry := range j.entries() {
		seen[strings.Fields(entry)[0]] = true
	}
	for n := range len(seen) {
		if !seen[strconv.Itoa(n)] {
			j.t.Fatalf("%d is not among the journal's %d numbers", n, len(seen))
		}
	}
}

func (j journal) history() view.History {
	j.t.Helper()
	return decode[view.History](j.user, "history", j.name)
}

func (j journal) states() string {
	j.t.Helper()
	var states []string
	for _, r := range j.history() {
		states = append(states, r.State)
	}
	return strings.Join(states, " ")
}

func (j journal) wantStates(want string) {
	j.t.Helper()
	if got := j.states(); got != want {
		j.t.Fatalf("the revisions are %q, want %q:\n%s", got, want, j.history().Table())
	}
}

func (j journal) awaitStates(want string) {
	j.t.Helper()
	eventually(j.t, "the revisions are "+want, func() bool { return j.states() == want })
}

func pids(s view.Status) (pids []int64) {
	for _, w := range s.Workers {
		pids = append(pids, w.PID)
	}
	return pids
}

func TestUpgrades(t *testing.T) {
	t.Parallel()
	_, dev := startDev(t, t.TempDir())
	for name, test := range map[string]func(journal){
		"kept":     upgradesKeepWhatTheyAreNotGiven,
		"undone":   badRevisionsAreUndone,
		"outage":   anOldOutageIsNoReasonToGoBack,
		"mistakes": mistakenUpgradesDisturbNothing,
		"unproven": anUnprovenRevisionIsJudgedWhenInputComes,
		"outcomes": commandsSayWhatBecameOfThem,
		"hung":     aRevisionThatHangsIsUndone,
	} {
		t.Run(name, func(t *testing.T) {
			if name == "hung" && !testserver.Long() {
				t.Skip("it waits out a trial's timeout: set TOPO_TEST_LONG=1")
			}
			t.Parallel()
			test(submitJournal(user{t: t, nimbus: dev.nimbus}, name))
		})
	}
}

func upgradesKeepWhatTheyAreNotGiven(j journal) {
	j.ok("rebalance", j.name, "--workers", "3", "--tasks", "sink=4")
	pinned := j.status(j.name).Components[0].Tasks[0].Host

	mustSay(j.t, j.ok(j.upgrade("second", "--watch", "0", "--env", "NOTE=noted")...),
		"kept runs revision 2: changed file conf/mode.txt, added variable NOTE")
	j.awaitEntry("second [one] noted")
	mustSay(j.t, j.ok("upgrade", j.name, j.rebuilt("v3"), "--watch", "0", "--unset-env", "NOTE", "--", "journal", "two"),
		"revision 3: new binary, new arguments, removed variable NOTE")
	j.awaitEntry("second [two]")
	mustSay(j.t, j.ok("rollback", j.name, "--revision", "1", "--watch", "0"), "runs revision 4: back to revision 1")
	j.awaitEntry("first [one]")

	j.wantStates("superseded superseded superseded current")
	if h := j.history(); h[3].Binary != h[0].Binary || h[2].Binary == h[0].Binary {
		j.t.Errorf("the binaries are wrong:\n%s", h.Table())
	}
	s := j.status(j.name)
	if len(s.Workers) != 3 || len(s.Components[1].Tasks) != 4 || s.Components[0].Tasks[0].Host != pinned {
		j.t.Errorf("want 3 workers, 4 sinks and the spout on %s:\n%s", pinned, s.Table())
	}
	j.balance()
}

func badRevisionsAreUndone(j journal) {
	mustSay(j.t, j.fails(1, j.upgrade("crash", "--watch", "1h")...),
		"revision 2 of undone was not accepted", "died 2 times", "out of cheese", "It runs revision 1, as before")
	j.awaitEntry("first")
	mustSay(j.t, j.fails(1, j.upgrade("refuse", "--watch", "1h")...),
		"sink failed or dead-lettered", "not my kind of number", "It runs revision 1", "`topo dead-letters undone replay --from ")
	j.wantStates("current failed failed")
	mustSay(j.t, j.fails(1, "rollback", j.name), "revision 3 has been undone already")

	j.ok("dead-letters", j.name, "replay", "--all")
	j.balance()
}

func anOldOutageIsNoReasonToGoBack(j journal) {
	outage := write(j.t, filepath.Join(j.dir, "OUTAGE"), "")
	j.await(j.name, "the outage shows", func(s view.Status) bool { return len(s.Problems) > 0 })
	mustSay(j.t, j.ok(j.upgrade("second", "--watch", "1s")...), "runs revision 2", "was there before", "the store is down")
	if err := os.Remove(outage); err != nil {
		j.t.Fatal(err)
	}
	j.awaitEntry("second")
	j.balance()
}

func mistakenUpgradesDisturbNothing(j journal) {
	before := pids(j.status(j.name))
	mustSay(j.t, j.ok(j.upgrade("first")...), "is unchanged")
	mustSay(j.t, j.ok(j.upgrade("second", "--dry-run")...), "would get revision 2: changed file conf/mode.txt")
	astray := write(j.t, filepath.Join(j.t.TempDir(), "mode.txt"), "second")
	for says, args := range map[string][]string{
		"add mode.txt beside conf/mode.txt": {"upgrade", j.name, "--file", astray},
		"failed to build its graph":         {"upgrade", j.name, "--remove-file", "conf/mode.txt"},
		`no file "mode.txt"`:                {"upgrade", j.name, "--remove-file", "mode.txt"},
		`no variable "NOTE"`:                {"upgrade", j.name, "--unset-env", "NOTE"},
		"there is no topology":              {"upgrade", "nobody"},
		"never been upgraded":               {"rollback", j.name},
		"no revision 5":                     {"rollback", j.name, "--revision", "5"},
	} {
		mustSay(j.t, j.fails(1, args...), says)
	}
	mustSay(j.t, j.fails(2, "upgrade", j.name, "--max-failures", "10"), "write 0.1")
	mustSay(j.t, j.fails(2, "upgrade", j.name, ""), "is empty")
	j.wantStates("current")

	mustSay(j.t, j.fails(1, j.upgrade("cannot-start")...), "no licence for this host", "It runs revision 1")
	if after := pids(j.status(j.name)); !slices.Equal(before, after) {
		j.t.Errorf("the workers were %v and are %v", before, after)
	}

	mustSay(j.t, j.ok(j.upgrade("second", "--watch", "1h", "--detach")...), "has revision 3 on trial")
	j.awaitEntry("second")
	mustSay(j.t, j.fails(1, j.upgrade("third")...), "revision 3 is still on trial")
	mustSay(j.t, j.ok("rollback", j.name), "is back at revision 1")
	j.awaitEntry("first")
	j.wantStates("current failed cancelled")
	j.balance()
}
