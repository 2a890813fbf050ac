package main

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/topo/topo/internal/observe/view"
)

func TestALossStaysOnRecordUntilItIsAcknowledged(t *testing.T) {
	t.Parallel()
	dev, u := startDev(t, t.TempDir(), "--web", "")
	dir := t.TempDir()
	s := decode[view.Status](u, "submit", probe(t), "--name", "shop", "--", "lossy", dir)
	wantLost := func(what, count string) {
		t.Helper()
		if h := u.status("shop").Health; h.State != "unhealthy" || !strings.HasPrefix(h.Text, "numbers has lost "+count+" of its records") {
			t.Errorf("%s: got %+v, want a loss of %s", what, h, count)
		}
	}
	lose := func(times int) {
		write(t, filepath.Join(dir, "lose"), "")
		eventually(t, "the loss is on record, though nobody has asked", func() bool { return strings.Count(dev.logged(), "has lost data") >= times })
	}
	u.ok("status", "shop", "--check")
	mustSay(t, u.ok("acknowledge", "shop"), "nothing to acknowledge")

	lose(1)
	signalWorker(t, s.Workers[0], syscall.SIGKILL)
	u.await("shop", "the worker is back", func(s view.Status) bool { return s.Workers[0].Restarts == 1 && s.WorkersRunning == 1 })
	wantLost("after a restart", "5")
	lose(2)
	u.ok("rebalance", "shop", "--workers", "2")
	wantLost("after a rebalance", "10")

	mustSay(t, u.ok("list"), "unhealthy: numbers has lost 10")
	mustSay(t, u.ok("top"), "Health: unhealthy: numbers has lost 10")
	for _, command := range []string{"list", "status shop"} {
		if r := u.run(strings.Fields(command + " --check")...); r.code != 4 || !strings.Contains(r.stderr, "shop is unhealthy") {
			t.Errorf("%s --check: got %+v", command, r)
		}
	}

	mustSay(t, u.ok("acknowledge", "shop"), "numbers has lost 10")
	u.await("shop", "it is healthy", func(s view.Status) bool { return s.Health.State == "healthy" })
	lose(3)
	wantLost("after another loss", "5")
}

func TestEveryCommandTellsOfADrainThatWasCutShort(t *testing.T) {
	t.Parallel()
	_, u := startDev(t, t.TempDir(), "--web", "")
	u.ok("submit", probe(t), "--name", "shop", "--workers", "2", "--", "outage")
	stalled := func() view.Status {
		return u.await("shop", "seven values wait", func(s view.Status) bool { return s.Components[0].Pending == 7 })
	}
	host := stalled().Workers[0].Host
	eventually(t, "the outage has its warning", func() bool {
		return strings.Contains(u.ok("status", "shop"), "loses the unacked values, because numbers cannot replay")
	})

	for _, command := range [][]string{
		{"rebalance", "shop", "--tasks", "sink=2"},
		{"nodes", "drain", host},
		{"upgrade", "shop", "--watch", "0", "--", "outage", "again"},
		{"rollback", "shop", "--watch", "0"},
	} {
		said := u.ok(command...)
		mustSay(t, said, "before it had drained", "reported 7 unacked", "which are lost", "did not finish within 300ms")
		if n := strings.Count(said, "before it had drained"); n != 1 {
			t.Errorf("%s tells of %d drains:\n%s", command[0], n, said)
		}
		stalled()
	}
	mustSay(t, u.ok("acknowledge", "shop"), "numbers cannot replay, and has lost", "28 at the last count")

	if k := decode[view.Kill](u, "kill", "shop"); k.Lost != 7 || strings.Contains(k.Summary, "next run") {
		t.Errorf("the kill gave %+v", k)
	}
}
