package cli

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

// A filesRig runs the program in a folder of its own, with one source and an SQLite sink.
type filesRig struct {
	*testing.T
	dir, program string
}

func newFilesRig(t *testing.T, source string) filesRig {
	t.Parallel()
	r := filesRig{t, t.TempDir(), name}
	r.configure(source)
	return r
}

func (r filesRig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r filesRig) path(file string) string { return filepath.Join(r.dir, file) }

func (r filesRig) configure(source string) {
	config := "sources: [{name: app, system: shop, " + source + "}]\nsinks: [{name: db, sqlite: {path: logs.db}}]\n"
	r.must(os.WriteFile(r.path("logs.yaml"), []byte(config), 0o600))
}

func (r filesRig) append(file, text string) {
	f, err := os.OpenFile(r.path(file), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	r.must(err)
	_, err = f.WriteString(text)
	r.must(err)
	r.must(f.Close())
}

// expect runs a command, and checks its exit status and that its output has each of the texts. It returns the output.
func (r filesRig) expect(command string, status int, texts ...string) string {
	r.Helper()
	cmd := exec.CommandContext(r.Context(), name, append(strings.Fields(command), "-c", "logs.yaml")...)
	cmd.Args[0] = r.program
	cmd.Dir, cmd.Env = r.dir, append(os.Environ(), "HOME="+r.dir, "XDG_STATE_HOME="+r.dir)
	out, _ := cmd.CombinedOutput()
	if got := cmd.ProcessState.ExitCode(); got != status {
		r.Errorf("%s exits with %d, want %d:\n%s", command, got, status, out)
	}
	for _, text := range texts {
		if !strings.Contains(string(out), text) {
			r.Errorf("%s does not print %q:\n%s", command, text, out)
		}
	}
	return string(out)
}

const (
	log4jFiles   = `files: {paths: a.log}, format: log4j, pattern: "%d %p %m%n"`
	passwordMask = ", clean: [mask: {fields: password}]"
	secretsName  = "2026-03-14 09:00:01,001 INFO config password:\n"
)

func TestASecretInALatePartIsNotStored(t *testing.T) {
	for kind, c := range map[string]struct{ source, first, late, reason string }{
		"log4j":       {log4jFiles, secretsName, "  hunter2\n", "raise wait"},
		"multiline":   {"files: {paths: a.log, multiline: java}", "password:\n", "  hunter2\n", "raise wait"},
		"half a line": {"files: {paths: a.log}", "one\r\npassword=", "hunter2\r\n", "before its writer had finished"},
	} {
		t.Run(kind, func(t *testing.T) {
			r := newFilesRig(t, c.source+passwordMask)
			r.append("a.log", c.first)
			r.expect("run --once", 0, "dead-lettered 0")
			r.append("a.log", c.late)
			out := r.expect("run --once", 0, "stored 0, dead-lettered 1", c.reason) + r.expect("query -o json", 0, "password")
			if strings.Contains(out, "hunter2") {
				t.Error(out)
			}
			r.expect("audit", 0, "missing 0")
		})
	}
}

func TestRemaskDoubtsAStoredPart(t *testing.T) {
	r := newFilesRig(t, log4jFiles)
	r.append("a.log", secretsName)
	r.expect("run --once", 0)
	r.append("a.log", "  hunter2\n")
	r.expect("run --once", 0, "stored 1")
	r.configure(log4jFiles + passwordMask)
	r.expect("remask", 3, "only a part of a longer one")
	r.expect("remask --erase-unreadable", 0)
	if out := r.expect("query -o json", 0); strings.Contains(out, "hunter2") {
		t.Error(out)
	}
}

// gzipped compresses the given text, followed by 10,000 lines.
func gzipped(start string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	fmt.Fprint(w, start)
	for i := range 10_000 {
		fmt.Fprintln(w, "line", i)
	}
	_ = w.Close() // a buffer takes every write
	return packed.String()
}

func cutShort(archive string) string { return archive[:len(archive)-20] }

func TestAuditAndCheckReportAFileThatIsNotRead(t *testing.T) {
	for kind, c := range map[string]struct{ file, content, want string }{
		"a damaged archive": {"b.log.gz", cutShort(gzipped("")), `b.log.gz" is not read: it cannot be unpacked`},
		"CR line ends":      {"b.log", "a\rb\rc\r", `b.log" is not read: its lines end in CR`},
		"an lz4 archive":    {"b.log.lz4", "\x04\x22\x4d\x18 and so on", `b.log.lz4" is not read: it is compressed`},
		"no match":          {"c.log", "", "no file matches"},
	} {
		t.Run(kind, func(t *testing.T) {
			r := newFilesRig(t, `files: {paths: [a.log, "b.*"]}`)
			r.append("a.log", "one\n")
			r.expect("run --once", 0, "stored 1")
			r.append(c.file, c.content)
			r.expect("audit", 3, "stored 1, missing 0", c.want)
			r.expect("check", 1, c.want)
		})
	}
}

func TestAuditAndCheckFindADamagedArchiveThatNoPatternMatches(t *testing.T) {
	r := newFilesRig(t, "files: {paths: a.log}")
	r.append("a.log", "one\n")
	r.append("a.log.2.gz", cutShort(gzipped("older than the first run\n")))
	r.must(os.Chtimes(r.path("a.log.2.gz"), time.Time{}, time.Now().Add(-time.Hour)))
	r.expect("check", 0)
	r.expect("run --once", 0, "stored 1")
	r.expect("audit", 0)

	r.append("a.log.1.gz", cutShort(gzipped("one\n")))
	r.append("new", "two\n")
	r.must(os.Rename(r.path("new"), r.path("a.log")))
	const want = `a.log.1.gz" is not read: it cannot be unpacked`
	r.expect("check", 1, want)
	r.expect("audit", 3, want)
}

func TestParseReadsAnArchive(t *testing.T) {
	r := newFilesRig(t, "files: {paths: a.log}")
	r.append("a.log.1.gz", gzipped(""))
	r.expect("parse a.log.1.gz", 0, `"line 0"`, `"line 9999"`)
	r.append("a.log.2.gz", cutShort(gzipped("")))
	r.expect("parse a.log.2.gz", 1, "cannot be unpacked")
}

func TestARunSaysWhereADeadLetterCameFromAndHowToListIt(t *testing.T) {
	r := newFilesRig(t, "files: {paths: a.log}, format: json")
	r.append("a.log", "{}\nbad\n")
	out := r.expect("run --once", 0, "to list them: topo dead-letters logtopology list --data-dir ./topo-data\n")
	if !regexp.MustCompile(`task error.*dead letter: .*a\.log, offset 3\)`).MatchString(out) {
		t.Error(out)
	}
}

func TestACopyHasItsOwnNameOnlyInHelp(t *testing.T) {
	r := newFilesRig(t, "files: {paths: a.log}")
	r.append("a.log", "one\n")
	r.expect("run --once", 0, "stored 1")
	r.program = copiedName
	r.expect("run --once", 0, "read 0")
	if out := r.expect("offsets set --help", 0, "mylogs offsets set"); strings.Contains(out, name) {
		t.Error(out)
	}
}
