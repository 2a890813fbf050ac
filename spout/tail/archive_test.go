package tail

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// numbered returns distinct lines, and the text of a file that has them.
func numbered(prefix string, n int) (lines []string, text string) {
	for i := range n {
		lines = append(lines, fmt.Sprint(prefix, " request ", i, " was served"))
	}
	return lines, strings.Join(lines, "\n") + "\n"
}

func TestAnArchiveContinuesItsFile(t *testing.T) {
	for _, name := range []string{"app.log.1.gz", "app.log-20260314.zst", "app.log.1.xz", "2026-03/app-03-14-2026-1.log.zip"} {
		eachWay(t, func(r *rig, interrupt func()) {
			r.append("app.log", "1\n")
			old := r.expect(0, "1")[0]
			interrupt()
			r.append("app.log", "2\nunended")
			r.compress("app.log", name)
			r.append("app.log", "3\n")
			lines := append(r.take(0), r.take(lineWait)...)
			lines = append(lines, r.take(lineWait)...)
			offsets := map[string]int64{}
			for _, line := range lines {
				if line.Origin == old.Origin {
					offsets[line.Text] = line.Offset
				}
			}
			if len(lines) != 3 || !cmp.Equal(offsets, map[string]int64{"2": 2, "unended": 4}) {
				r.Errorf("%s: %+v after %+v", name, lines, old)
			}
			r.crash()
			if replayed := r.take(time.Minute); len(replayed)+len(r.take(time.Minute)) != 3 {
				r.Errorf("%s: the replay is %+v", name, replayed)
			}
			r.wantLost(0)
		})
	}
}

func TestSeveralCompressedRotationsWhileStopped(t *testing.T) {
	for _, pattern := range []string{"app.log", "*.log", "app.log*"} {
		r := newRig(t)
		r.cfg.Paths, r.cfg.Exclude = []string{r.path(pattern)}, []string{"*.gz"}
		r.put("app.log.9.gz", pack(t, ".gz", "before the first run\n"))
		r.put("app.log", "1\n")
		r.run("1")
		r.put("app.log", "1\n2\n")
		r.compress("app.log", "app.log.3.gz")
		r.put("app.log.2.gz", pack(t, ".gz", "3\n"))
		r.put("app.log.1", "4\n")
		r.put("app.log", "5\n")
		r.cfg.StopAtEnd = true
		lines := r.take(0)
		r.wantSorted(lines, "2", "3", "4", "5")
		r.ackAll()
		r.must(r.stop())
		r.run()
		r.wantLost(0)
	}
}

func TestAnArchiveThatContinuesNothingIsReadOnce(t *testing.T) {
	r := newRig(t)
	want, text := numbered("a", 3*chunkBytes/20)
	r.put("a.gz", pack(t, ".gz", text)+pack(t, ".gz", "second member\n"))
	r.put("b.zst", pack(t, ".zst", "b\n"))
	r.poll(0)
	first := r.readChunks(1)
	r.ackAll()
	r.must(r.stop())
	r.rename("a.gz", "c.gz")
	r.wantSorted(append(first, r.take(0)...), append(want, "second member", "b")...)
	r.ackAll()
	r.must(r.stop())
	r.put("c", r.text("c.gz")) // as gunzip does
	r.keepTime("c.gz", "c")
	r.remove("c.gz")
	r.run()
}

func TestADamagedArchiveIsNamed(t *testing.T) {
	r := newRig(t)
	r.cfg.StopAtEnd = true
	_, text := numbered("a", 1000)
	archive := pack(t, ".gz", text)
	r.put("a.gz", archive[:len(archive)-9])
	r.expect(0)
	if err := r.stop(); !strings.Contains(fmt.Sprint(err), `a.gz" is not read: it cannot be unpacked`) {
		t.Errorf("the run ends with %v", err)
	}
}

// downgrade leaves the positions as a release wrote them that read no archives.
func (r *rig) downgrade() {
	s := storeIn(r.state)
	r.must(s.load())
	s.Since, s.History, s.OldArchives = nil, nil, nil
	r.must(s.save(s.Files))
	r.must(os.Chtimes(s.path, time.Time{}, r.now()))
	r.skipped += time.Second
}

func TestAnUpgradeStoresNoOldArchive(t *testing.T) {
	for _, exclude := range [][]string{nil, {"*.gz"}} {
		r := newRig(t)
		r.put("app.log", "1\n")
		r.run("1")
		r.put("app.log.3.gz", pack(t, ".gz", "stored as a plain file\n"))
		r.downgrade()
		r.put("app.log", "1\n2\n")
		r.compress("app.log", "app.log.2.gz")
		r.put("app.log.1.gz", pack(t, ".gz", "3\n"))
		r.cfg.Exclude = exclude
		r.run("2", "3")
		r.cfg.Exclude = nil
		r.run()
	}
}

func TestStartAtEndSkipsArchives(t *testing.T) {
	r := newRig(t)
	r.cfg.StartAtEnd = true
	r.put("app.log.1.gz", pack(t, ".gz", "old\nunended"))
	r.run()
	r.rename("app.log.1.gz", "app.log.2.gz")
	r.put("app.log.1.gz", pack(t, ".gz", "new\n"))
	r.run("new")
}

func TestAForgottenFileIsNotStoredAgain(t *testing.T) {
	r := newRig(t)
	r.cfg.Paths = []string{r.path("app.log")}
	lines, text := numbered("a", 20)
	r.put("app.log", text)
	r.run(lines...)
	r.rename("app.log", "app.log.1")
	r.put("app.log", "")
	r.expect(0)
	r.expect(forgetUnmounted + time.Hour)
	if len(r.f.files) != 0 {
		t.Fatal("it is not forgotten")
	}
	r.compress("app.log.1", "app.log.1.gz")
	r.run()
	r.touch("app.log.1.gz") // as a compressor does that keeps no times
	r.cfg.Paths = []string{r.path("app.log*")}
	r.run()
}

func TestACopyAndItsArchiveAreOneFile(t *testing.T) {
	eachWay(t, func(r *rig, interrupt func()) {
		r.put("app.log", "1\n")
		r.expect(0, "1")
		interrupt()
		r.put("app.log.1.gz", pack(t, ".gz", "1\n2\n")) // logrotate gives it the time of the log, and not of the copy
		r.put("app.log.1", "1\n2\n")
		r.put("app.log", "")
		r.expect(0, "2")
		r.remove("app.log.1")
		r.expect(time.Minute)
		r.expect(time.Minute)
	})
}

func TestAnArchiveThatIsUnpackedBesideItselfIsNotStoredAgain(t *testing.T) {
	r := newRig(t)
	lines, text := numbered("a", 100)
	r.put("app.log.1.gz", pack(t, ".gz", text))
	r.run(lines...)
	r.put("app.log.1", text[:1000])
	r.expect(0)
	r.put("app.log.1", text)
	r.expect(time.Minute)
	r.expect(time.Minute)
}

func TestAnEmptyArchiveBesideItsLog(t *testing.T) {
	r := newRig(t)
	r.put("app.log", "1\n")
	r.put("app.log.1.gz", pack(t, ".gz", ""))
	r.run("1")
}
