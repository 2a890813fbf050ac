package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// write replaces a file's text, and sets its modification time to that many seconds after a fixed time.
func (r filesRig) write(file, text string, second int) {
	r.must(os.WriteFile(r.path(file), []byte(text), 0o600))
	r.must(os.Chtimes(r.path(file), time.Time{}, time.Date(2026, 3, 16, 0, 0, second, 0, time.UTC)))
}

func (r filesRig) loseDataFolder() {
	folder, err := filepath.EvalSymlinks(r.path("topo-data"))
	r.must(err)
	r.must(os.RemoveAll(folder))
}

func TestAuditCountsRowsThatALostDataFolderHasLeft(t *testing.T) {
	const first, second, third = "2026-03-14 09:00:01,001 INFO up\n", "2026-03-14 09:00:02,001 INFO a\n", "2026-03-14 09:00:03,001 INFO b\n"
	const plain = "files: {paths: a.log}"
	for kind, c := range map[string]struct {
		source, before, after string
		modified, status      int
		want                  string
	}{
		"with times":          {log4jFiles, first + second, first + second + third, 1, 1, "stored 3, surplus 2, missing 0"},
		"without times":       {plain, "up\na\n", "up\na\n", 0, 1, "stored 2, surplus 2, missing 0"},
		"another period":      {plain, "up\na\n", "up\na\nb\n", 1, 0, "stored 3, missing 0"},
		"another day":         {log4jFiles, first, "2026-03-15" + first[10:], 1, 0, "stored 1, missing 0"},
		"only the same top":   {plain, "up\na\n", "up\nb\n", 0, 0, "stored 2, missing 0"},
		"a line that is gone": {log4jFiles, first + second, first, 1, 0, "stored 1, missing 0"},
	} {
		t.Run(kind, func(t *testing.T) {
			r := newFilesRig(t, c.source)
			r.write("a.log", c.before, 0)
			r.expect("run --once", 0)
			r.expect("audit", 0)
			r.loseDataFolder()
			r.write("a.log", c.after, c.modified)
			r.expect("run --once", 0)
			r.expect("audit", c.status, c.want)
		})
	}
}

func TestAuditNamesOnlyTheFileWhoseRowsAreRepeated(t *testing.T) {
	r := newFilesRig(t, `files: {paths: "*.log*"}`)
	r.write("a.log", "ok\nok\n", 1)
	r.expect("run --once", 0)
	_, id, _ := strings.Cut(r.expect("query -o json", 0), `"id":"`)
	r.loseDataFolder()
	r.write("a.log", "ok\nok\n", 0) // an earlier period
	r.write("b.log", "ok\nok\n", 1) // another log
	r.expect("run --once", 0, "stored 4")
	r.must(os.Remove(r.path("a.log")))
	r.must(os.Remove(r.path("b.log")))
	r.loseDataFolder()
	r.write("a.log.1", "ok\nok\n", 1)
	r.expect("run --once", 0)
	r.expect("audit", 1, "stored 2, surplus 2, missing 0", "ids that begin with "+id[:17]+"\n")
	r.expect("audit -o json", 1, `"surplus_prefixes":["`+id[:17]+`"]`)
	r.expect("audit --from 2026-01-01", 0)
}

func TestAuditOfADropFolderThatHasOutgrownTheHistory(t *testing.T) {
	r := newFilesRig(t, `files: {paths: "in/*"}`)
	r.must(os.Mkdir(r.path("in"), 0o700))
	r.expect("audit", 3, "no file matches")
	r.write("in/a0", "line 0\n", 0) // its row stands for that of a forgotten file with the same text and time
	r.expect("run --once", 0)
	r.loseDataFolder()
	for i := range 256 {
		r.write(fmt.Sprint("in/a", i), fmt.Sprintln("line", i), 0)
	}
	r.expect("run --once", 0, "stored 256")
	r.must(os.RemoveAll(r.path("in")))
	r.expect("audit", 3, "no file matches")
	r.must(os.Mkdir(r.path("in"), 0o700))
	r.expect("audit", 0, "stored 256, missing 0", "remembers only the latest 256 files")
}

func TestAuditReportsALiveLogThatWasDeletedDuringAStop(t *testing.T) {
	r := newFilesRig(t, "files: {paths: a.log}")
	for _, line := range []string{"a\n", "b\n"} {
		r.append("a.log", line)
		r.expect("run --once", 0)
	}
	r.must(os.Remove(r.path("a.log")))
	r.append("a.log", "c\n")
	r.expect("run --once", 0)
	r.expect("audit", 3, "stored 3, missing 0", "may have been lost: it was deleted or truncated while the pipeline was stopped")
}
