package main

import (
	"bufio"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"github.com/topo/topo/internal/observe/view"
)

// followed is a command that goes on printing.
type followed struct {
	t     *testing.T
	lines *bufio.Scanner
	wait  func() error
}

func (u user) follow(args ...string) followed {
	u.t.Helper()
	ctx, cancel := context.WithTimeout(u.t.Context(), 4*patience)
	cmd := u.command(ctx, args...)
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		u.t.Fatal(err)
	}
	u.t.Cleanup(func() { cancel(); _ = cmd.Wait() })
	return followed{u.t, bufio.NewScanner(stdout), cmd.Wait}
}

// until reads up to a line for which ok is true.
func (f followed) until(what string, ok func(line string) bool) {
	f.t.Helper()
	for f.lines.Scan() {
		if ok(f.lines.Text()) {
			return
		}
	}
	f.t.Fatalf("the output ended before %s", what)
}

func saying(phrase string) func(string) bool {
	return func(line string) bool { return strings.Contains(line, phrase) }
}

func mustBeTame(t *testing.T, text string) {
	t.Helper()
	if strings.ContainsAny(text, "\x1b\u202e") || strings.Contains(text, password) {
		t.Errorf("a control character or the secret is in %q", text)
	}
}

type tappedOrder struct {
	Value struct {
		ID          int64
		Note, Login string
	}
}

func parseTapped(t *testing.T, line string) (o tappedOrder) {
	t.Helper()
	mustBeTame(t, line)
	if err := json.Unmarshal([]byte(line), &o); err != nil {
		t.Fatalf("%v: %s", err, line)
	}
	return o
}

// testInspect has its steps in order, since they share one topology.
func testInspect(t *testing.T, u user) {
	u.dir = t.TempDir()
	s := u.submit("shop", "shop", "--workers", "2")
	u.await("shop", "the tenth order is refused", func(s view.Status) bool { return s.Components[1].DeadLettered > 0 })

	mustSay(t, u.ok("graph", "shop"), `digraph "shop" {`, `"sort" [label="sort\n× 2"]`,
		`"sort" -> "right" [label="Odd: main.order\nglobal"]`)

	mustSay(t, u.ok("top", "shop", "--show-tasks"), "shop is active", "Diagnosis:", "\nsort ", "\n  [1] ")
	if frames := u.ok("top", "-n", "2", "--every", "100ms", "-o", "json"); strings.Count(frames, `{"name":"shop",`) != 2 {
		t.Errorf("two frames of top are:\n%s", frames)
	}

	lines := strings.Split(strings.TrimSpace(u.ok("tap", "shop", "sort/Odd", "-n", "3")), "\n")
	for _, line := range lines {
		o := parseTapped(t, line).Value
		if len(lines) != 3 || o.ID%2 != 1 || !strings.HasPrefix(o.Note, "<script>") || o.Login != "[secret]" {
			t.Errorf("tapped %+v in %d lines", o, len(lines))
		}
	}
	mustSay(t, u.fails(1, "tap", "shop", "sort"), "name one of sort/Even, sort/Odd")
	mustSay(t, u.fails(1, "tap", "shop", "left"), `no stream "left": it has orders/default, sort/Even, sort/Odd`)
	mustSay(t, u.fails(1, "log-level", "shop", "loud"), "use one of debug, info")
	mustSay(t, u.fails(1, "profile", "shop", "--worker", "2"), "shop has no worker 2")

	shares := decode[view.Profile](u, "profile", "shop", "--kind", "goroutine")
	goroutines := map[string]int64{}
	for _, share := range shares.Components {
		goroutines[share.Name] = share.Value
	}
	if shares.Workers != 2 || goroutines["sort"] < 2 || goroutines["left"] < 1 {
		t.Errorf("the goroutines are %+v", shares)
	}
	u.ok("profile", "shop", "--for", "50ms")
	data, _ := os.ReadFile(filepath.Join(u.dir, "shop.cpu.pprof"))
	if p, err := profile.ParseData(data); err != nil || p.PeriodType.Type != "cpu" {
		t.Errorf("the saved profile: %v", err)
	}

	logs, tap := u.follow("logs", "shop", "-f"), u.follow("tap", "shop", "orders", "--rate", "1000")
	logs.until("the past line", saying(`refusing <script>window.ran=1</script>`))
	mustBeTame(t, logs.lines.Text())
	mustSay(t, u.ok("log-level", "shop", "DEBUG", "--component", "left"), "left logs from debug up, for 15m")
	logs.until("a line of debug", saying("DEBUG storing"))
	u.ok("log-level", "shop", "reset")
	if past := u.ok("logs", "shop", "-n", "10000"); strings.Contains(past, "sorting") || !strings.Contains(past, "component=left") {
		t.Errorf("only left was to log more:\n%s", past)
	}

	// Both go on with the worker that takes the spout's place, whose orders start again.
	tap.until("an order", saying(`"ID":`))
	spout := s.Components[0].Tasks[0].Worker
	signalWorker(t, s.Workers[spout], syscall.SIGKILL)
	logs.until("the tenth order again", saying("refusing <script>"))
	restarted := *u.await("shop", "the worker is back", func(s view.Status) bool {
		return s.WorkersRunning == 2 && s.Workers[spout].Restarts == 1
	}).Workers[spout].Started
	tap.until("an order of the new worker", func(line string) bool {
		var sample tapLine
		return json.Unmarshal([]byte(line), &sample) == nil && sample.Time.After(restarted)
	})

	u.ok("kill", "shop")
	for _, f := range []followed{logs, tap} {
		for f.lines.Scan() {
			mustBeTame(t, f.lines.Text())
		}
		if err := f.wait(); err != nil {
			t.Errorf("after the kill: %v", err)
		}
	}
	index := strconv.Itoa(int(s.Components[2].Tasks[0].Worker))
	if after := u.ok("logs", "shop", "--worker", index, "-n", "1"); !strings.HasPrefix(after, "["+index+"] ") || strings.Count(after, "\n") != 1 {
		t.Errorf("after the kill, the last line of worker %s is %q", index, after)
	}
}

func TestTapAndLogsFollowAWorkerToAnotherHost(t *testing.T) {
	t.Parallel()
	_, u := startDev(t, t.TempDir())
	first := u.submit("shop", "shop").Workers[0].Host
	logs, tap := u.follow("logs", "shop", "-f", "-o", "json"), u.follow("tap", "shop", "orders")
	refusalOn := func(host string) {
		t.Helper()
		logs.until("the refusal on "+host, saying(`"host":"`+host+`","text":"refusing`))
	}
	refusalOn(first)
	tap.until("an order", saying(`"ID":`))

	u.ok("nodes", "drain", first)
	moved := time.Now()
	second := u.await("shop", "it has moved", func(s view.Status) bool { return s.Workers[0].Host != first }).Workers[0].Host
	refusalOn(second)
	tap.until("an order on the second host", func(line string) bool {
		var sample tapLine
		return json.Unmarshal([]byte(line), &sample) == nil && sample.Time.After(moved)
	})

	u.ok("kill", "shop")
	for logs.lines.Scan() {
		if line := logs.lines.Text(); strings.Contains(line, `"text":"refusing`) {
			t.Errorf("this came twice: %s", line)
		}
	}
	if past := u.ok("logs", "shop"); strings.Count(past, "] refusing") != 2 {
		t.Errorf("the past lines are not those of both hosts:\n%s", past)
	}
}
