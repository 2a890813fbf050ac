package tail

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestIdentity(t *testing.T) {
	r := newRig(t)
	banner := strings.Repeat("#", 2*headBytes)
	r.append("a", banner+"\n")
	r.append("b", banner+"\n")
	first := r.run(banner, banner)
	if first[0].Origin == first[1].Origin {
		t.Error("two files with one head share an origin")
	}

	r.append("a", "more\n")
	r.rename("a", "a.1")
	r.must(os.Link(r.path("a.1"), r.path("link")))
	r.append("a", "new\n")
	if lines := r.run("more", "new"); lines[0].Origin != first[0].Origin || lines[1].Origin == first[0].Origin {
		t.Errorf("after a rename: %+v", lines)
	}

	// The same inode and head, and longer than before.
	r.must(os.WriteFile(r.path("a.1"), []byte(banner+"\nother lines\n"), 0o600))
	if r.run(banner, "other lines")[0].Origin == first[0].Origin {
		t.Error("a rewritten file kept its origin")
	}
}

func TestAFileSeenEmptyIsNewEvenIfItsLinesRepeat(t *testing.T) {
	r := newRig(t)
	r.append("a", "backup ok\n")
	first := r.run("backup ok")
	r.truncate("a")
	r.run()
	r.append("a", "backup ok\n")
	if r.run("backup ok")[0].Origin == first[0].Origin {
		t.Error("the file kept its origin")
	}
}

// eachWay runs a test with a pattern that matches rotated names and with one that does not, and with a follower that
// runs on or that is down while the files change.
func eachWay(t *testing.T, test func(r *rig, interrupt func())) {
	for _, pattern := range []string{"app.log", "app*"} {
		for _, down := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s,down=%t", pattern, down), func(t *testing.T) {
				r := newRig(t)
				r.cfg.Paths = []string{r.path(pattern)}
				test(r, func() {
					r.ackAll()
					if down {
						r.must(r.stop())
					}
				})
			})
		}
	}
}

func TestRenameLosesNothing(t *testing.T) {
	eachWay(t, func(r *rig, interrupt func()) {
		r.append("app.log", "1\n")
		old := r.expect(0, "1")[0]
		interrupt()
		r.append("app.log", "2\n")
		r.rename("app.log", "app.log.1")
		r.append("app.log", "3\n")
		lines := r.expect(0, "2", "3")
		interrupt()
		r.append("app.log.1", "late\n") // the writer has yet to reopen its file
		r.rename("app.log.1", "app.log.2")
		late := r.expect(0, "late")[0]
		if lines[0].Origin != old.Origin || late.Origin != old.Origin || lines[1].Origin == old.Origin {
			r.Errorf("origins: %+v, %+v, %+v", old, lines, late)
		}
	})
}

func TestTheCopyTakesOverTheOrigin(t *testing.T) {
	for _, name := range []string{"app.log.1", "app.log-20260314", "app.1.log", "app-2026-03-14.log", "app.log.old"} {
		eachWay(t, func(r *rig, interrupt func()) {
			r.append("app.log", "1\n")
			old := r.expect(0, "1")[0]
			interrupt()
			r.append("app.log", "2\nunended")
			r.copy("app.log", name)
			r.truncate("app.log")
			r.append("app.log", "already longer than before\n")
			lines := r.expect(0, "2", "unended", "already longer than before")
			if lines[0].Origin != old.Origin || lines[0].Offset != 2 || lines[2].Origin == old.Origin {
				r.Errorf("%+v after %+v", lines, old)
			}
			r.crash()
			if diff := cmp.Diff(lines, r.take(0)); diff != "" {
				r.Errorf("the replay differs:\n%s", diff)
			}
			r.expect(time.Hour)
			r.wantLost(0)
		})
	}
}

func TestACopyInProgressIsNotRead(t *testing.T) {
	eachWay(t, func(r *rig, interrupt func()) {
		r.append("app.log", "1\n2\n")
		r.append("app.log.1", "1")
		r.expect(0, "1", "2") // neither file was known
		interrupt()
		r.append("app.log.1", "\n2\n")
		r.expect(copyWait - 1)
		interrupt()
		r.truncate("app.log")
		r.expect(time.Hour)
		r.expect(time.Hour)
	})
}

func TestACopyInAnotherFolder(t *testing.T) {
	r := newRig(t)
	r.cfg.Paths = []string{r.path("**")}
	r.append("app.log", "1\n")
	r.expect(0, "1")
	r.copy("app.log", "old/app.log.1")
	r.expect(0)
	r.append("app.log", "2\n")
	r.append("old/app.log.1", "2\n")
	r.truncate("app.log")
	r.expect(0, "2")
}

func TestAFileThatOnlyLooksLikeACopyIsRead(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"w.log", "w-1.log", "w-2.log", "w-error.log"} {
		r.append(name, "started\n")
	}
	r.expect(0, "started", "started")
	r.append("w-1.log", "differs\n")
	r.expect(0, "started", "differs")
	r.expect(copyWait, "started")
}

// What is written between the copying and the truncation is in neither file afterwards.
func TestLinesThatCopytruncateDrops(t *testing.T) {
	rotate := func(r *rig, between func()) {
		r.cfg.StartsRecord = Java
		r.append("app.log", "first\nsecond\n")
		r.copy("app.log", "app.log.1")
		r.append("app.log", "dropped\n")
		between()
		r.truncate("app.log")
	}
	t.Run("are kept if they were read", func(t *testing.T) {
		r := newRig(t)
		var before []Record
		rotate(r, func() { before = r.expect(0, "first", "second") })
		r.expect(0, "dropped")
		r.wantLost(0)
		r.crash()
		if diff := cmp.Diff(before, r.take(0)); diff != "" {
			t.Errorf("the replay differs:\n%s", diff)
		}
	})
	t.Run("are counted if they were only seen", func(t *testing.T) {
		r := newRig(t)
		rotate(r, func() { r.poll(0) })
		r.expect(0, "first", "second")
		r.wantLost(8)
	})
}

func TestAShortLaterFileIsNotTakenForTheCopy(t *testing.T) {
	r := newRig(t)
	r.append("app.log", "line 1\nline 2\n")
	r.run("line 1", "line 2")
	r.truncate("app.log")
	r.append("app.log.1", "line 3\n")
	r.run("line 3")
}

func TestACopytruncateAndThenARenameWhileDown(t *testing.T) {
	r := newRig(t)
	r.append("app.log", "1\n")
	r.run("1")
	r.copy("app.log", "app.log.2")
	r.truncate("app.log")
	r.append("app.log", "2\n")
	r.rename("app.log", "app.log.1")
	r.run("2")
}

func TestSeveralCopytruncatesOfOneTextWhileDown(t *testing.T) {
	r := newRig(t)
	r.append("app.log", "ok\n")
	r.run("ok")
	r.append("app.log", "ok\n")
	r.copy("app.log", "app.log.2")
	r.truncate("app.log")
	r.append("app.log.1", "ok\nok\nok\n")
	r.run("ok", "ok", "ok", "ok")
}

func TestAWriterThatDoesNotAppendLeavesHoles(t *testing.T) {
	r := newRig(t)
	w, err := os.Create(r.path("app.log"))
	r.must(err)
	defer w.Close()
	for i := range 3 {
		line := fmt.Sprint(i, strings.Repeat("x", headBytes))
		_, err := fmt.Fprintln(w, line)
		r.must(err)
		r.expect(0, line)
		r.copy("app.log", fmt.Sprint("app.log-", i))
		r.truncate("app.log")
	}
	r.expect(time.Hour)
}

func TestTruncationWithNoCopy(t *testing.T) {
	r := newRig(t)
	r.append("a", "old\nhalf")
	r.expect(0, "old")
	r.append("a", "unread")
	r.poll(0)
	r.must(os.WriteFile(r.path("a"), []byte("new, and longer than it\n"), 0o600))
	r.wantTexts(r.readChunks(9)) // the new bytes are not taken for the old
	r.expect(0, "new, and longer than it")
	r.expect(searchFor, "half")
	r.wantLost(6)
}

func TestStopAtEndFailsOnceForWhatIsGone(t *testing.T) {
	r := newRig(t)
	r.cfg.StopAtEnd = true
	r.append("a", "1\n")
	r.poll(0)
	r.crash()
	r.remove("a")
	r.expect(0)
	r.expect(searchFor)
	if done, err := r.f.done(), r.stop(); !done || !strings.Contains(fmt.Sprint(err), "2 bytes of") {
		t.Errorf("done: %t, error: %v", done, err)
	}
	r.run()
}

func TestADeletedFileIsReadToItsEndAndClosed(t *testing.T) {
	r := newRig(t)
	r.append("a", "1\n")
	r.poll(0)
	r.append("a", "2\n")
	r.remove("a")
	r.poll(0)
	r.poll(time.Minute)
	if r.problem("deleted "+r.path("a")) == nil {
		t.Error("the space that it keeps is not shown")
	}
	r.expect(0, "1", "2")
	r.ackAll()
	r.poll(0)
	if r.f.held != 0 || len(r.f.files) != 0 {
		t.Errorf("%d files are held, and %d known", r.f.held, len(r.f.files))
	}

	r.append("b", "never read\n")
	r.poll(0)
	r.remove("b")
	r.poll(0)
	r.f.diskIsShort = func(*openFile) bool { return false }
	r.poll(24 * time.Hour)
	if r.f.held != 1 {
		t.Error("a deleted file is given up though its disk has space")
	}
	r.f.diskIsShort = func(*openFile) bool { return true }
	r.poll(0)
	if r.f.held != 0 {
		t.Error("a stalled spout keeps a deleted file on a full disk")
	}
	r.wantLost(11)
}

func TestRotationsUnderBackPressureLoseNothing(t *testing.T) {
	r := newRig(t)
	r.cfg.Paths = []string{r.path("app.log")}
	want := []string{"0", "1", "2", "3"}
	for _, line := range want {
		r.append("app.log", line+"\n")
		r.poll(time.Minute) // and nothing is read
		r.rename("app.log", "app.log.1")
	}
	r.expect(0, want...)
}

func TestAMissingFileIsRememberedForAWhile(t *testing.T) {
	r := newRig(t)
	away := filepath.Join(t.TempDir(), "a")
	r.append("a", "1\n")
	r.run("1")
	r.must(os.Rename(r.path("a"), away))
	r.expect(0)
	r.expect(time.Minute)
	r.must(os.Rename(away, r.path("a")))
	r.append("a", "2\n")
	r.run("2")

	r.remove("a")
	r.expect(0)
	r.expect(forgetGone + 1)
	if len(r.f.files) != 0 {
		t.Error("it is never forgotten")
	}
}

func TestALinkThatMovesToANewFile(t *testing.T) {
	r := newRig(t)
	r.cfg.Paths = []string{r.path("current")}
	r.append("pod/0.log", "1\n")
	r.must(os.Symlink("pod/0.log", r.path("current")))
	r.run("1")
	r.append("pod/0.log", "2\n")
	r.rename("pod/0.log", "pod/0.log.1")
	r.append("pod/0.log", "3\n")
	if lines := r.run("2", "3"); lines[0].Path != r.path("current") {
		t.Errorf("%+v", lines)
	}
}

func TestOriginals(t *testing.T) {
	for _, name := range []string{"app.log", "app-error.log", "app2.log", "apple.log.1"} {
		if slices.Contains(originals(name), "app.log") {
			t.Errorf("%s passes for a rotated app.log", name)
		}
	}
}
