package main

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/topo/topo/internal/view"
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
