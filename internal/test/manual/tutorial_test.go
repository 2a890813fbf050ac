package manual

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/testserver"
)

// TestManualTutorialRuns does what the tutorial says: it saves its files, and runs its commands in a shell. Each line
// that is shown below a command must be among those that it prints, with any text in the place of an ellipsis.
func TestManualTutorialRuns(t *testing.T) {
	if !testserver.Long() {
		t.Skip("it builds programs and runs a cluster: set TOPO_TEST_LONG=1")
	}
	bin, nimbus := t.TempDir(), testserver.FreeAddr(t)
	r := reader{t: t, dir: Root, whereTo: filepath.Join(t.TempDir(), "pwd")}
	r.env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "TOPO_") }),
		"GOBIN="+bin, "PATH="+bin+":"+os.Getenv("PATH"), "TMPDIR="+t.TempDir(),
		"TOPO_LISTEN="+nimbus, "TOPO_NIMBUS="+nimbus)

	for _, block := range Read(t, "docs/start/tutorial.md").Blocks {
		switch {
		case block.File != "":
			save(t, filepath.Join(r.dir, block.File), block.Text)
		case block.Language == "console":
			for _, step := range block.Steps() {
				r.take(step)
			}
		default:
			t.Fatalf("%s is neither a file nor a console", block.At)
		}
	}
}

// A reader is someone at a shell. Only the current folder lasts from one command to the next.
type reader struct {
	t       *testing.T
	dir     string
	env     []string
	whereTo string // the file in which each command leaves its folder
}

// looking matches the commands that change nothing, and that a reader would repeat until the cluster has caught up.
var looking = regexp.MustCompile(`^topo (list|status|logs|dead-letters \w+ list)\b`)

func (r *reader) take(step Step) {
	r.t.Log("$", step.Command)
	if daemon, ok := strings.CutSuffix(step.Command, "&"); ok {
		r.start(daemon)
	} else if looking.MatchString(step.Command) {
		poll.Limit(testserver.Patience).UntilNil(r.t, func() error { return r.run(step) })
	} else if err := r.run(step); err != nil {
		r.t.Fatal(err)
	}
}

func (r *reader) shell(script string) *exec.Cmd {
	cmd := exec.CommandContext(r.t.Context(), "sh", "-c", script, "sh", r.whereTo)
	cmd.Dir, cmd.Env = r.dir, r.env
	return cmd
}

// start leaves a command running until the test ends.
func (r *reader) start(command string) {
	cmd := r.shell("exec " + command)
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, time.Minute
	if err := cmd.Start(); err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { _ = cmd.Wait() })
}

func (r *reader) run(step Step) error {
	cmd := r.shell(step.Command + ` && pwd > "$1"`)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // so that a kill of process 0 could reach nothing else
	out, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", step.Command, err, out)
	}
	printed := slices.Collect(strings.Lines(string(out)))
	for _, shown := range step.Output {
		want := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(squeeze(shown)), "…", ".*") + "$")
		if !slices.ContainsFunc(printed, func(line string) bool { return want.MatchString(squeeze(line)) }) {
			return fmt.Errorf("%s did not print %q, but:\n%s", step.Command, shown, out)
		}
	}
	dir, err := os.ReadFile(r.whereTo)
	r.dir = strings.TrimSpace(string(dir))
	return err
}
