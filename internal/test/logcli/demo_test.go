package logcli

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/testserver"
)

// demo runs the script as `make demo` does, and checks its output against patterns and that it leaves no file behind.
func demo(t *testing.T, logs string, args []string, patterns ...string) string {
	t.Helper()
	tmp := t.TempDir()
	cmd := exec.Command("examples/logtopology/demo/demo.sh", args...)
	cmd.Dir, cmd.Env = "../../..", append(os.Environ(), "TMPDIR="+tmp, "LOGS="+logs, "KEEP=")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, pattern := range append(patterns, "2 of 2 workers running", `web page is at http://127\.0\.0\.1:\d+$`) {
		if !regexp.MustCompile("(?m)" + pattern).Match(out) {
			t.Fatalf("nothing matches %s in:\n%s", pattern, out)
		}
	}
	if left, err := os.ReadDir(tmp); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
	return string(out)
}

var samplePatterns = []string{
	`^\w+_shop +shop +12$`,
	`^\w+_crm--130f70ae5b44ed4c +CRM +2$`,
	`^2026-03-14T09:03:24.102Z +payments +1042 +card declined.*\n2026-03-14T09:03:24.318Z +shop +1042 `,
	`31 of 31 records were stored`,
}

func TestDemo(t *testing.T) {
	t.Parallel()
	demo(t, "", nil, samplePatterns...)
}

func TestDemoKeepsRunningWithTraffic(t *testing.T) {
	if !testserver.Long() {
		t.Skip("it starts a third cluster: set TOPO_TEST_LONG=1")
	}
	t.Parallel()
	tmp := t.TempDir()
	cmd := exec.Command("examples/logtopology/demo/demo.sh")
	cmd.Dir, cmd.Env, cmd.Stderr = "../../..", append(os.Environ(), "TMPDIR="+tmp, "LOGS=", "KEEP=1"), t.Output()
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		_, _ = cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()
		if left, err := os.ReadDir(tmp); err != nil || len(left) > 0 {
			t.Errorf("left behind: %v, %v", left, err)
		}
	}()

	var page []string
	for lines := bufio.NewScanner(stdout); page == nil; {
		if !lines.Scan() {
			t.Fatal("it ended without saying where to watch it")
		}
		page = regexp.MustCompile(`watch it at (http://127\.0\.0\.1:\d+)/#/logtopology$`).FindStringSubmatch(lines.Text())
	}
	poll.Until(t, "an edge has carried far more than the samples", func() bool {
		reply, err := http.Post(page[1]+"/api/v1/Nimbus/Status", "application/json", strings.NewReader(`{"name":"logtopology"}`))
		if err != nil {
			t.Fatal(err)
		}
		defer reply.Body.Close()
		status, _ := io.ReadAll(reply.Body)
		return regexp.MustCompile(`"tuples":"\d{3,}"`).Match(status)
	})
}

func TestDemoWithOwnLogs(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), `my "logs", $HOME`)
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"web app.log": "one\r\n\r\none\r\nno newline", "db.log": "\x1b[2J\xff\n", "db.log.2.gz": "\x1f\x8b\x08\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	demo(t, dir+"/*.log*", nil,
		`^log_web_app--\w+ +web app +3$`, `^log_db +db +1$`, `\\x1b\[2J`, `2\.gz: it cannot be unpacked`, `4 of 4 records were stored`)
}
