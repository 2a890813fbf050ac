package tail

import (
	"testing"
	"time"
)

func TestAFileIsFollowedIntoAnotherFolder(t *testing.T) {
	for _, to := range []string{"logs/archive/app-1.log", "logs/2026/03/app.log", "logs/any/x", "oldlogs/app.log.1"} {
		r := newRig(t)
		r.cfg.Paths = []string{r.path("logs/*.log")}
		r.put("logs/app.log", "1\n")
		r.run("1")
		r.put("logs/app.log", "1\n2\n")
		r.put(to, "")
		r.rename("logs/app.log", to)
		r.run("2")
	}
}

func TestWhichUnmatchedFilesAreRotatedOnes(t *testing.T) {
	for name, rotated := range map[string]bool{
		"app.log.1": true, "app.log-20260314": true, "app.log.2026-03-14_09": true, "app.log.old": true,
		"app-2026-03-14T09-00-00.000.log": true, "archive/app-1.log": true, "2026-03/app.log.1": true,
		"app-2.log": false, "app-error.log": false, "app.log.lck": false, "app.log.pos": false, "other.log.1": false,
		"elsewhere/app.log.1": false, "app.log.7": false,
	} {
		r := newRig(t)
		r.cfg.Paths, r.cfg.Exclude = []string{r.path("app.log")}, []string{"*.7"}
		r.put("app.log.8", "before the first run\n")
		r.put("app.log", "")
		r.run()
		r.put(name, "came and went\n")
		if lines := r.take(0); len(lines) == 1 != rotated || rotated && lines[0].Path != r.path("app.log") {
			t.Errorf("%s gives %+v", name, lines)
		}
	}
}

func TestANumberWithinANameIsLearnedFromARotation(t *testing.T) {
	r := newRig(t)
	r.cfg.Paths = []string{r.path("app.log")}
	r.put("app.log", "1\n")
	r.run("1")
	r.rename("app.log", "app.2.log")
	r.put("app.1.log", "2\n")
	r.run("2")
}

func TestACopyOfALogIsNotStored(t *testing.T) {
	for _, name := range []string{"app.log.1", "app.log.bak", "app.log~"} {
		eachWay(t, func(r *rig, interrupt func()) {
			r.put("app.log", "10:00:01 up\n10:00:02 ready\n")
			r.expect(0, "10:00:01 up", "10:00:02 ready")
			interrupt()
			r.put(name, r.text("app.log"))
			r.append("app.log", "3\n")
			r.expect(0, "3")
			r.expect(time.Hour)
		})
	}
}
