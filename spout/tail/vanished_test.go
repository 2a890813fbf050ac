package tail

import (
	"strings"
	"testing"
	"time"
)

func (r *rig) wantVanished(vanished, unseen uint64) {
	r.Helper()
	if v, u := r.vanished.Load(), r.unseen.Load(); v != vanished || u != unseen {
		r.Errorf("%d files have vanished, with %d unseen losses, want %d and %d", v, u, vanished, unseen)
	}
}

// wantLogged checks that exactly one line has been logged, and at which level.
func (r *rig) wantLogged(level string) {
	r.Helper()
	if log := string(r.logged.text); strings.Count(log, "\n") != 1 || !strings.Contains(log, "level="+level) {
		r.Errorf("the log is %q, want one line at the level %s", log, level)
	}
}

// runSettled is a run that lasts until missing files have been given up. It must end without an error.
func (r *rig) runSettled() {
	r.Helper()
	r.take(0)
	r.take(time.Minute)
	r.ackAll()
	r.must(r.stop())
}

func TestALiveLogThatVanishesWhileStoppedIsReportedOnce(t *testing.T) {
	for name, vanish := range map[string]func(*rig){
		"deleted":   func(r *rig) { r.remove("app.log") },
		"recreated": func(r *rig) { r.remove("app.log"); r.put("app.log", "new\n") },
		"truncated": func(r *rig) { r.truncate("app.log") },
	} {
		for _, once := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				r := newRig(t)
				r.cfg.StopAtEnd = once
				r.put("app.log", "1\n")
				r.run("1")
				r.append("app.log", "2\n")
				r.run("2")
				r.append("app.log", "never seen\n")
				vanish(r)
				r.runSettled()
				r.runSettled()
				r.wantVanished(1, 1)
				r.wantLogged("WARN")
			})
		}
	}
}

func TestALoadedFileThatIsDeletedIsNoLoss(t *testing.T) {
	r := newRig(t)
	r.cfg.StopAtEnd = true
	r.put("orders.csv", "1\n")
	r.run("1")
	r.remove("orders.csv")
	r.runSettled()
	r.wantVanished(1, 0)
	r.wantLogged("INFO")
}

func TestOnlyTheLivePeriodOfALogCanVanish(t *testing.T) {
	for _, c := range []struct {
		old, live string
		want      uint64
	}{
		{"app.log.1", "app.log", 0},
		{"app-1.log", "app.log", 0},
		{"app-2026-03-13.log", "app-2026-03-14.log", 0},
		{"2026-03-13/app.log", "2026-03-14/app.log", 0},
		{"web1-2026-03-13.log", "web2-2026-03-14.log", 1},
		{"worker-1.log", "worker-2.log", 1},
	} {
		t.Run(c.old, func(t *testing.T) {
			r := newRig(t)
			r.cfg.Paths = []string{r.path("**")}
			r.put(c.old, "old\n")
			r.put(c.live, "live\n")
			r.runSettled()
			r.remove(c.old)
			r.runSettled()
			r.wantVanished(c.want, 0)
			r.remove(c.live)
			r.runSettled()
			r.wantVanished(c.want+1, 0)
		})
	}
}

func TestAFileThatIsAccountedForHasNotVanished(t *testing.T) {
	for name, change := range map[string]func(*rig){
		"renamed":               func(r *rig) { r.rename("app.log", "app.log.1") },
		"compressed":            func(r *rig) { r.compress("app.log", "app.log.1.gz") },
		"copied and truncated":  func(r *rig) { r.put("app.log.1", r.text("app.log")); r.truncate("app.log") },
		"edited":                func(r *rig) { saves["rsync"](r, "a\nB\nc\nd\n") },
		"deleted while running": func(r *rig) { r.poll(0); r.remove("app.log") },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.put("app.log", "a\nb\nc\nd\n")
			r.runSettled()
			change(r)
			r.runSettled()
			r.wantVanished(0, 0)
		})
	}
}
