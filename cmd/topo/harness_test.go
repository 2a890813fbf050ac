package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/topo/topo/internal/observe/view"
	"github.com/topo/topo/internal/testkit/poll"
)

// patience bounds every wait. It is met only by a failing test.
const patience = 2 * time.Minute

// asTopo makes the test binary the topo command, so that the race detector watches the real processes too.
const asTopo = "RUN_TEST_BINARY_AS_TOPO"

var buildDir string

func TestMain(m *testing.M) {
	if os.Getenv(asTopo) != "" {
		main()
	}
	var err error
	if buildDir, err = os.MkdirTemp("", "topo-cli-test-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(buildDir)
	// The tests mostly wait, for leases and processes. A -parallel on the command line overrides this.
	_ = flag.Set("test.parallel", strconv.Itoa(max(4, runtime.GOMAXPROCS(0))))
	m.Run()
}

var buildProbe = sync.OnceValues(func() (string, error) {
	path := filepath.Join(buildDir, "probe")
	if out, err := exec.Command("go", "build", "-ldflags=-s", "-o", path, "./testdata/probe").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, out)
	}
	return path, nil
})

// probe returns the built test topology.
func probe(t *testing.T) string {
	t.Helper()
	path, err := buildProbe()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// user runs topo's commands in a folder, against one nimbus.
type user struct {
	t      *testing.T
	nimbus string
	dir    string
	env    []string
	// account, if set, is another user of the machine, and binary a copy of this one that it can run.
	account *syscall.Credential
	binary  string
}

type result struct {
	stdout, stderr string
	code           int
}

func (u user) command(ctx context.Context, args ...string) *exec.Cmd {
	self, err := os.Executable()
	if err != nil {
		u.t.Fatal(err)
	}
	cmd := exec.CommandContext(ctx, cmp.Or(u.binary, self), args...)
	cmd.Dir, cmd.SysProcAttr = u.dir, &syscall.SysProcAttr{Credential: u.account}
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "TOPO_") })
	cmd.Env = slices.Concat(cmd.Env, []string{asTopo + "=1", "GORACE=atexit_sleep_ms=0", "TOPO_NIMBUS=" + u.nimbus}, u.env)
	return cmd
}

func (u user) run(args ...string) result {
	u.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := u.command(ctx, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		u.t.Fatal(err)
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// ok runs a command that must succeed, and returns what it printed.
func (u user) ok(args ...string) string {
	u.t.Helper()
	r := u.run(args...)
	if r.code != 0 {
		u.t.Fatalf("topo %s: exit status %d\n%s", strings.Join(args, " "), r.code, r.stderr)
	}
	return r.stdout
}

// fails runs a command that must exit with the code and print nothing on stdout, and returns its stderr.
func (u user) fails(code int, args ...string) string {
	u.t.Helper()
	r := u.run(args...)
	if r.code != code || r.stdout != "" {
		u.t.Fatalf("topo %s: got %+v, want exit status %d and no output", strings.Join(args, " "), r, code)
	}
	return r.stderr
}

func decode[T any](u user, args ...string) (value T) {
	u.t.Helper()
	if err := json.Unmarshal([]byte(u.ok(append([]string{"-o", "json"}, args...)...)), &value); err != nil {
		u.t.Fatal(err)
	}
	return value
}

func (u user) status(name string) view.Status {
	u.t.Helper()
	return decode[view.Status](u, "status", name)
}

func (u user) submit(name, mode string, flags ...string) view.Status {
	u.t.Helper()
	args := slices.Concat([]string{"submit", probe(u.t), "--name", name}, flags, []string{"--", mode})
	return decode[view.Status](u, args...)
}

// await returns the first status of the topology for which ok is true.
func (u user) await(name, what string, ok func(view.Status) bool) (s view.Status) {
	u.t.Helper()
	defer func() {
		if u.t.Failed() {
			u.t.Logf("the last status:\n%s", s.Table())
		}
	}()
	eventually(u.t, what, func() bool {
		s = u.status(name)
		return ok(s)
	})
	return s
}

var eventually = poll.Limit(patience).Until

func mustSay(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is not in:\n%s", phrase, text)
		}
	}
}

func write(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// daemon is a running topo dev, nimbus or supervisor.
type daemon struct {
	t     *testing.T
	cmd   *exec.Cmd
	log   string
	ready chan string
}

// launch starts a daemon without waiting for it. It is stopped when the test ends.
func launch(t *testing.T, args ...string) *daemon {
	t.Helper()
	return user{t: t}.launch(args...)
}

func (u user) launch(args ...string) *daemon {
	t := u.t
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	d := &daemon{t: t, cmd: u.command(context.Background(), args...), log: log.Name(), ready: make(chan string, 1)}
	d.cmd.Stderr = log
	stdout, err := d.cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := d.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		line, _ := bufio.NewReader(stdout).ReadString('\n')
		d.ready <- line
	}()
	t.Cleanup(func() {
		d.stop(syscall.SIGTERM)
		if text := d.logged(); t.Failed() || strings.Contains(text, "DATA RACE") {
			t.Errorf("topo %s logged:\n%s", strings.Join(args, " "), text)
		}
	})
	return d
}

// await returns the last word of the daemon's ready line: an address, or a host's id.
func (d *daemon) await() string {
	d.t.Helper()
	select {
	case line := <-d.ready:
		if words := strings.Fields(line); strings.Contains(line, " is ready: ") {
			return words[len(words)-1]
		}
	case <-time.After(patience):
	}
	d.t.Fatalf("%v did not become ready", d.cmd.Args[1:])
	return ""
}

// stop signals the daemon and waits for it. Unless it is killed, it must exit with 0.
func (d *daemon) stop(sig syscall.Signal) {
	d.t.Helper()
	if d.cmd.ProcessState != nil {
		return
	}
	_ = d.cmd.Process.Signal(sig)
	defer time.AfterFunc(patience, func() { _ = d.cmd.Process.Kill() }).Stop()
	if err := d.cmd.Wait(); err != nil && sig != syscall.SIGKILL {
		d.t.Errorf("%v on %v: %v", d.cmd.Args[1:], sig, err)
	}
}

func (d *daemon) logged() string {
	data, _ := os.ReadFile(d.log)
	return string(data)
}

func startDev(t *testing.T, dir string, flags ...string) (*daemon, user) {
	t.Helper()
	d := launch(t, append([]string{"dev", "--dir", dir, "--listen", "127.0.0.1:0"}, flags...)...)
	return d, user{t: t, nimbus: d.await()}
}

func signalWorker(t *testing.T, w view.Worker, sig syscall.Signal) {
	t.Helper()
	if w.PID <= 1 {
		t.Fatalf("worker %d has no pid", w.Index)
	}
	if err := syscall.Kill(int(w.PID), sig); err != nil {
		t.Fatal(err)
	}
}

// killOnFailure ends workers that a failing test may leave with no supervisor to stop them.
func killOnFailure(t *testing.T, s view.Status) {
	t.Cleanup(func() {
		for _, w := range s.Workers {
			if t.Failed() && alive(w) {
				signalWorker(t, w, syscall.SIGKILL)
			}
		}
	})
}

// alive does not count a zombie, since an orphan may have nobody to reap it.
func alive(w view.Worker) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", w.PID))
	return syscall.Kill(int(w.PID), 0) == nil && !bytes.Contains(stat, []byte(") Z "))
}

// seen returns how many tuples have reached the sink of a "flow" probe, without asking the cluster.
func seen(s view.Status) int {
	dir := s.Workers[s.Components[1].Tasks[0].Worker].DataDir
	data, _ := os.ReadFile(filepath.Join(dir, "components", "sink", "seen"))
	return len(data)
}

// awaitFlow waits until more tuples have been seen.
func awaitFlow(t *testing.T, s view.Status) {
	t.Helper()
	before := seen(s)
	eventually(t, "tuples flow", func() bool { return seen(s) >= before+5 })
}
