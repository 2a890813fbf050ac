package tail

import (
	"os"
	"testing"
	"time"
)

// putBackdated writes an archive whose modification time is a year ago.
func (r *rig) putBackdated(name, text string) {
	r.Helper()
	r.put(name, pack(r, ".gz", text))
	r.must(os.Chtimes(r.path(name), time.Time{}, r.started.AddDate(-1, 0, 0)))
}

func TestABackdatedArchiveContinuesItsFile(t *testing.T) {
	eachWay(t, func(r *rig, interrupt func()) {
		r.put("app.log", "1\n")
		old := r.expect(0, "1")[0]
		interrupt()
		r.putBackdated("app.log.1.gz", "1\n2\n")
		r.put("app.log", "")
		if r.expect(0, "2")[0].Origin != old.Origin {
			r.Error("the origin has changed")
		}
		r.expect(time.Minute)
	})
}

func TestABackdatedArchiveIsReadUnlessItsLinesAreKnown(t *testing.T) {
	for _, startAtEnd := range []bool{false, true} {
		eachWay(t, func(r *rig, interrupt func()) {
			r.started = time.Now().Add(-time.Hour) // so that each file arrives after the first scan
			r.cfg.StartAtEnd = startAtEnd
			r.putBackdated("app.log.9.gz", "before the first run\n")
			r.put("app.log", "")
			r.take(0)
			r.put("app.log", "1\n")
			r.expect(0, "1")
			interrupt()
			r.putBackdated("app.log.3.gz", "unread\n")
			r.expect(0, "unread")
			interrupt()
			r.putBackdated("restored", "before the first run\n")
			r.rename("restored", "app.log.9.gz")
			r.expect(0)
			r.expect(time.Minute)
		})
	}
}

func TestABackdatedCopyOfAFileThatWasReadIsSkipped(t *testing.T) {
	r := newRig(t)
	r.started = time.Now().Add(-time.Hour)
	r.cfg.Paths = []string{r.path("app.log")}
	r.put("app.log", "1\n")
	r.run("1")
	r.rename("app.log", "app.log.1")
	r.put("app.log", "")
	r.run()
	r.putBackdated("app.log.2.gz", "1\n")
	r.run()
}

func TestAForgottenFileThatTheHistoryLacksIsNotTakenForBackdated(t *testing.T) {
	for _, present := range []int{0, maxSkipped} {
		r := newRig(t)
		r.started = time.Now().Add(-time.Hour)
		r.cfg.Paths = []string{r.path("app.log")}
		r.put("app.log", "1\n")
		r.run("1")
		r.rename("app.log", "app.log.1")
		r.put("app.log", "")
		r.expect(0)
		if present == 0 {
			r.poll(forgetUnmounted + time.Hour)
		} else { // there is no room to remember it
			c := scan{follower: r.f, skipped: map[fileStamp]bool{}}
			for i := range present {
				c.skipped[fileStamp{Modified: int64(i)}] = true
			}
			c.forgetRotated(r.f.files[0])
			c.rememberSkipped(c.old)
			r.f.files = nil
		}
		r.f.store.History = nil
		r.must(r.stop())
		r.rename("app.log.1", "app.log.2")
		r.run()
	}
}
