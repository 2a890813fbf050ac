//go:build services

package main

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/topo/topo/internal/testkit/testserver"
)

// council is several nimbuses and a supervisor, as separate processes on a real etcd.
type council struct {
	t    *testing.T
	root string
	etcd []string // the flags
}

// member is one of a council's daemons.
type member struct {
	*daemon
	dir, addr string
}

func newCouncil(t *testing.T) council {
	return council{t, t.TempDir(), []string{"--etcd", testserver.EtcdAddr, "--etcd-prefix", "/" + testserver.UniqueName(t)}}
}

func (c council) start(folder string, args ...string) member {
	dir := filepath.Join(c.root, folder)
	d := launch(c.t, slices.Concat(args, []string{"--dir", dir, "--listen", "127.0.0.1:0"}, c.etcd)...)
	return member{d, dir, d.await()}
}

func (m member) has(digest string) bool {
	_, err := os.Stat(filepath.Join(m.dir, "blobs", digest))
	return err == nil
}

func (m member) lose() {
	m.stop(syscall.SIGKILL)
	if err := os.RemoveAll(m.dir); err != nil {
		m.t.Fatal(err)
	}
}

func TestUpgradesAndBinariesOutliveTheLeader(t *testing.T) {
	t.Parallel()
	c := newCouncil(t)
	first, second := c.start("n1", "nimbus"), c.start("n2", "nimbus")
	host := c.start("host", "supervisor", "--drain")

	// The standby's address is enough, and it has the binary by the time that the submission is confirmed.
	j := submitJournal(user{t: t, nimbus: second.addr}, "journal")
	original := j.history()[0].Binary
	if !second.has(original) {
		t.Fatal("the standby lacks the binary")
	}

	// A command that waits for a trial rides out the loss of the leader, disk and all. The next leader ends the trial.
	j.nimbus = first.addr
	var output bytes.Buffer
	upgrade := j.command(t.Context(), j.upgrade("second", j.rebuilt("v2"), "--watch", "3s")...)
	upgrade.Stdout, upgrade.Stderr = &output, &output
	if err := upgrade.Start(); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the upgrade is stored", func() bool { return len(j.history()) == 2 })
	first.lose()
	if err := upgrade.Wait(); err != nil {
		t.Fatalf("%v: %s", err, &output)
	}
	j.nimbus = second.addr
	j.wantStates("superseded current")
	j.awaitEntry("second")

	// A nimbus that starts with nothing catches up on all that the history has, and is then enough by itself.
	third := c.start("n1", "nimbus")
	upgraded := j.history()[1].Binary
	eventually(t, "it has caught up", func() bool { return third.has(original) && third.has(upgraded) })
	if err := os.Remove(filepath.Join(host.dir, "blobs", original)); err != nil {
		t.Fatal(err)
	}
	j.nimbus = second.addr + "," + third.addr
	second.lose()
	mustSay(t, j.ok("rollback", j.name, "--watch", "0"), "runs revision 3: back to revision 1")
	j.awaitEntry("first")

	// With no command watching, and a leader that restarts, a revision with an outage of its own is still undone.
	j.nimbus = third.addr
	j.ok(j.upgrade("wrong-store", "--detach", "--watch", "1h", "--timeout", "5s")...)
	third.stop(syscall.SIGKILL)
	j.nimbus = c.start("n1", "nimbus").addr
	j.awaitStates("superseded superseded current failed")
	j.awaitEntry("first")
	j.balance()
}

func TestASubmissionNeedsAMajorityOfTheNimbuses(t *testing.T) {
	if !testserver.Long() {
		t.Skip("it waits out nimbus's patience and a lease: set TOPO_TEST_LONG=1")
	}
	t.Parallel()
	c := newCouncil(t)
	leader, sick := c.start("n1", "nimbus"), c.start("n2", "nimbus")
	c.start("host", "supervisor", "--drain")
	if err := os.RemoveAll(filepath.Join(sick.dir, "blobs")); err != nil { // it can store nothing now
		t.Fatal(err)
	}
	u := user{t: t, nimbus: leader.addr}
	mustSay(t, u.fails(1, "submit", probe(t), "--", "flow"), "would not outlive", sick.addr, "Nothing was submitted")
	third := c.start("n3", "nimbus")
	u.submit("two-of-three", "flow")

	// One that is frozen counts only until its lease runs out.
	sick.stop(syscall.SIGTERM)
	_ = third.cmd.Process.Signal(syscall.SIGSTOP)
	defer third.stop(syscall.SIGKILL)
	u.submit("alone", "flow")
}

func TestOldBinariesAndLogsAreCollected(t *testing.T) {
	t.Parallel()
	c := newCouncil(t)
	// The leader keeps its own for a day, because its grace has to outlast an upload.
	leader, standby := c.start("n1", "nimbus"), c.start("n2", "nimbus", "--keep-blobs", "1s")
	host := c.start("host", "supervisor", "--drain", "--keep-blobs", "1s", "--keep-logs", "1s")
	u := user{t: t, nimbus: leader.addr}

	kept := submitJournal(u, "kept")
	kept.ok("upgrade", kept.name, kept.rebuilt("v2"), "--watch", "0")
	u.ok("submit", kept.rebuilt("other"), "--name", "gone", "--", "flow")
	gone := u.status("gone")
	unneeded := journal{user: u, name: "gone"}.history()[0].Binary
	eventually(t, "both have the binary", func() bool { return standby.has(unneeded) && host.has(unneeded) })
	u.ok("kill", "gone")

	eventually(t, "what is not needed has gone", func() bool {
		_, err := os.Stat(filepath.Dir(gone.Workers[0].Log))
		return os.IsNotExist(err) && !standby.has(unneeded) && !host.has(unneeded)
	})
	for _, r := range kept.history() {
		if !standby.has(r.Binary) || !host.has(r.Binary) {
			t.Errorf("the binary of revision %d has gone", r.Revision)
		}
	}
	running := u.status("kept").Workers[0]
	for _, path := range []string{running.Log, running.DataDir, gone.Workers[0].DataDir} {
		if _, err := os.Stat(path); err != nil {
			t.Error(err)
		}
	}
	if !leader.has(unneeded) || strings.Contains(leader.logged(), "deleted") {
		t.Error("the leader has not kept a binary for its grace")
	}
}

func TestStateNeedsAStore(t *testing.T) {
	t.Parallel()
	c := newCouncil(t)
	j := newJournal(user{t: t, nimbus: c.start("n1", "nimbus").addr}, "tally")
	c.start("host", "supervisor", "--drain")
	mustSay(t, j.fails(1, j.submission("first", "tally")...), "nowhere to keep it", "--checkpoints URL", "has been removed")
}
