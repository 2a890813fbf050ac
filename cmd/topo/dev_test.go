package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/topo/topo/internal/observe/view"
	"github.com/topo/topo/topology"
)

const password = "hunter2-hunter2"

// TestOnOneCluster shares one topo dev among its cases. Its folder is too deep for a Unix socket, and has a space.
func TestOnOneCluster(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), strings.Repeat("deep folder/", 10))
	secrets := filepath.Dir(write(t, filepath.Join(t.TempDir(), "owner.env"), "SITE=of-the-owner"))
	dev, u := startDev(t, dir, "--env-file", write(t, filepath.Join(t.TempDir(), "env"), "PASSWORD="+password+"\r\n"),
		"--env-dir", secrets, "--pass-env", "heir="+asTopo)
	t.Cleanup(func() {
		if strings.Contains(dev.logged(), password) {
			t.Error("the secret is in the cluster's log")
		}
	})
	for name, test := range map[string]func(*testing.T, user){
		"exact counts":            testExactCounts,
		"a killed worker":         testKilledWorker,
		"a terminated worker":     testTerminatedWorker,
		"deactivate":              testDeactivate,
		"kill at the deadline":    testKillAtDeadline,
		"kill of a hung worker":   testKillOfHungWorker,
		"placement":               testPlacement,
		"secrets":                 testSecrets,
		"workers that fail":       testFailingWorkers,
		"programs that are unfit": testUnfitPrograms,
		"a kill during a submit":  testKillDuringSubmit,
		"dead letters":            testLettersOnCluster,
		"a full store":            testFullStore,
		"tap, logs and profiles":  testInspect,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, user{t: t, nimbus: u.nimbus})
		})
	}
}

func testExactCounts(t *testing.T, u user) {
	u.dir = t.TempDir()
	write(t, filepath.Join(u.dir, "conf", "a.txt"), "700")
	outside := write(t, filepath.Join(t.TempDir(), "b.txt"), "150")
	out := u.ok("submit", probe(t), "--name", "count", "--workers", "2", "--file", "./conf/a.txt", "--file", outside,
		"--", "count", "conf/a.txt", outside, "--also="+outside)
	mustSay(t, out, "count is running", "worker 1: pid ")

	s := u.await("count", "the spout has finished", func(s view.Status) bool { return s.Components[0].Tasks[0].Finished })
	s = u.status(s.Name) // workers report one after the other, so only now are all of them at rest
	want := []view.Counts{{Emitted: 1000, Acked: 1000}, {Emitted: 900, Acked: 900, DeadLettered: 100}, {Acked: 900}}
	for i, c := range s.Components {
		if diff := cmp.Diff(want[i], c.Counts); diff != "" {
			t.Errorf("%s (-want +got):\n%s", c.Name, diff)
		}
	}
	if lag := s.Components[2].Gauges["lag"]; lag != 42 {
		t.Errorf("the sink's lag is %v, want its two tasks' 21 each", lag)
	}
	if s.Workers[0].Host == s.Workers[1].Host || !alive(s.Workers[0]) || !alive(s.Workers[1]) {
		t.Errorf("want two live workers on two hosts, got %+v", s.Workers)
	}
	mustSay(t, u.ok("status", "count", "-o", "json"), `"dead_lettered": 100`, `"failed": 0`, `"pid": `)
	mustSay(t, u.ok("status", "count"), "2 of 2 workers running", "DEAD-LETTERED", "lag=42", "a round number")
	mustSay(t, u.ok("list"), "count ", "2/2")
	mustSay(t, u.ok("__complete", "status", ""), "count\n")
	mustSay(t, u.fails(1, "submit", probe(t), "--name", "count", "--", "flow"), "already exists", "Nothing was submitted")

	mustSay(t, u.ok("kill", "count"), "left nothing unacked")
	mustSay(t, u.fails(1, "status", "count"), `no topology "count"`)
	letters := 0
	for _, w := range s.Workers {
		if alive(w) {
			t.Errorf("worker %d outlived the kill", w.Index)
		}
		for _, err := range topology.ReadDeadLetters(w.DataDir) {
			letters++
			if err != nil {
				t.Fatal(err)
			}
		}
	}
	if letters != 100 {
		t.Errorf("%d dead letters outlived the kill, want 100", letters)
	}
}

func testKilledWorker(t *testing.T, u user) {
	before := u.submit("killed", "flow", "--workers", "2")
	signalWorker(t, before.Workers[1], syscall.SIGKILL)
	after := u.await("killed", "the worker is back", func(s view.Status) bool {
		return s.Workers[1].Restarts > 0 && s.WorkersRunning == 2
	})
	was, is := before.Workers[1], after.Workers[1]
	if is.PID == was.PID || is.Restarts != 1 || is.LastExit.Status != "signal: killed" || is.Address != was.Address {
		t.Errorf("the worker was %+v and is %+v (%+v)", was, is, is.LastExit)
	}
	if after.Workers[0].PID != before.Workers[0].PID {
		t.Error("the other worker was restarted too")
	}
	awaitFlow(t, after)
	if k := decode[view.Kill](u, "kill", "killed"); !k.Drained {
		t.Errorf("the kill did not drain: %+v", k)
	}
}

func testTerminatedWorker(t *testing.T, u user) {
	w := u.submit("terminated", "farewell").Workers[0]
	signalWorker(t, w, syscall.SIGTERM)
	u.await("terminated", "the worker is back", func(s view.Status) bool { return s.Workers[0].Restarts > 0 })
	log, _ := os.ReadFile(w.Log)
	mustSay(t, string(log), "the sink was flushed")
	u.ok("kill", "terminated")
}

func testDeactivate(t *testing.T, u user) {
	s, control := u.submit("paused", "flow", "--workers", "2"), u.submit("unpaused", "flow")
	awaitFlow(t, s)
	mustSay(t, u.ok("deactivate", "paused"), "paused is inactive")
	before := u.status("paused").Components[0].Emitted
	for range 4 { // time enough for twenty tuples
		awaitFlow(t, control)
	}
	const inHand = 1 // a call of Next that had begun
	if after := u.status("paused"); after.State != "inactive" || after.Components[0].Emitted > before+inHand {
		t.Errorf("it had emitted %d when deactivated, and now:\n%s", before, after.Table())
	}
	mustSay(t, u.ok("activate", "paused"), "paused is active")
	awaitFlow(t, s)
	u.ok("kill", "paused")
	u.ok("kill", "unpaused")
}

func testKillAtDeadline(t *testing.T, u user) {
	u.submit("holding", "hold", "--workers", "2")
	u.await("holding", "the sink holds everything", func(s view.Status) bool { return s.Components[1].Pending == 3 })
	if k := decode[view.Kill](u, "kill", "holding", "--timeout", "200ms"); k.Drained || !k.Exact || *k.Unacked != 3 {
		t.Errorf("got %+v, want 3 unacked", k)
	}
}

func testKillOfHungWorker(t *testing.T, u user) {
	w := u.submit("hung", "flow").Workers[0]
	signalWorker(t, w, syscall.SIGSTOP)
	mustSay(t, u.ok("kill", "hung", "--timeout", "0s"), "before it had drained", "did not stop within 0s and was killed")
	if alive(w) {
		t.Error("the worker outlived the kill")
	}
}

func testPlacement(t *testing.T, u user) {
	tasks := u.submit("everywhere", "each-host", "--workers", "1").Components[0].Tasks
	if len(tasks) != 2 || tasks[0].Host == tasks[1].Host {
		t.Errorf("want a spout on each of two hosts, got %+v", tasks)
	}
	u.ok("kill", "everywhere")

	tasks = u.submit("pinned", "pinned", "--workers", "2").Components[0].Tasks
	if tasks[0].Host != tasks[1].Host {
		t.Errorf("a pinned component without labels was split: %+v", tasks)
	}
	u.ok("kill", "pinned")

	mustSay(t, u.fails(1, "submit", probe(t), "--name", "web", "--", "web"),
		"web cannot be placed", "component numbers", "lacks the label role=web", "--label role=web",
		"Nothing was submitted")
}

func testFailingWorkers(t *testing.T, u user) {
	said := u.fails(1, "submit", probe(t), "--name", "broken", "--workers", "2", "--env", "SITE=a=b", "--", "factory-error")
	mustSay(t, said, `\x1b[31mlogin [secret] refused at a=b`, "sink", "its name is free")
	mustSay(t, u.fails(1, "submit", probe(t), "--name", "broken", "--", "crash"),
		"exit status 1", "out of cheese", "its name is free")

	// The timeout has to be long enough to describe the graph, so the problem may be seen only after it.
	mustSay(t, u.fails(1, "submit", probe(t), "--name", "broken", "--timeout", "5s", "--", "unavailable"),
		"stays submitted")
	u.await("broken", "the problem shows", func(s view.Status) bool {
		return strings.Contains(strings.Join(s.Problems, "\n"), "the store is down")
	})
	u.ok("kill", "broken", "--timeout", "0s")
}

func testSecrets(t *testing.T, u user) {
	value := func(topology, variable string) string {
		return u.fails(1, "submit", probe(t), "--name", topology, "--", "variable", variable)
	}
	mustSay(t, value("owner", "SITE"), "SITE is <[secret]>")
	mustSay(t, value("heir", asTopo), asTopo+" is <1>")
	mustSay(t, value("stranger", "SITE"), "SITE is <>")
	mustSay(t, value("stranger", asTopo), asTopo+" is <>", "stranger.env", "--pass-env stranger="+asTopo)
}

func testKillDuringSubmit(t *testing.T, u user) {
	var said strings.Builder
	submit := u.command(t.Context(), "submit", probe(t), "--name", "doomed", "--timeout", "2m", "--", "unavailable")
	submit.Stderr = &said
	if err := submit.Start(); err != nil {
		t.Fatal(err)
	}
	eventually(t, "it is submitted", func() bool { return strings.Contains(u.run("status", "doomed").stdout, "is down") })
	_ = submit.Process.Signal(syscall.SIGSTOP) // so that the whole kill falls between two of its looks
	u.ok("kill", "doomed", "--timeout", "0s")
	_ = submit.Process.Signal(syscall.SIGCONT)
	if err := submit.Wait(); err == nil || said.String() != "topo: doomed was killed before its workers ran\n" {
		t.Errorf("submit ended with %v, and said: %s", err, &said)
	}
}

func testUnfitPrograms(t *testing.T, u user) {
	script := write(t, filepath.Join(t.TempDir(), "x"), "#!/bin/sh\n")
	twin := write(t, filepath.Join(t.TempDir(), "x"), "another")
	for want, args := range map[string][]string{
		"usage: probe MODE":           {probe(t), "--", "no-graph"},
		"unknown mode dance":          {probe(t), "--", "dance"},
		"gave no graph within 50ms":   {probe(t), "--timeout", "50ms", "--", "hang"},
		"holds only the --file files": {probe(t), "--", "count", "main.go"},
		"is not a Go executable":      {script},
		"no such file":                {"./nowhere"},
		"which is no file or folder":  {"nowhere"},
		"it is a folder":              {probe(t), "--file", "testdata"},
		`two files would both be "x"`: {probe(t), "--file", script, "--file", twin},
		`name "../up" is not allowed`: {probe(t), "--name", "../up"},
		"TOPO_TICKET is set by Topo":  {probe(t), "--env", "TOPO_TICKET=1"},
		"5000 workers are too many":   {probe(t), "--workers", "5000", "--", "flow"},
	} {
		mustSay(t, u.fails(1, append([]string{"submit"}, args...)...), want)
	}
}

func TestDevResumes(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	dev, u := startDev(t, dir)
	if list := u.ok("list", "-o", "json"); list != "[]\n" {
		t.Errorf("an empty cluster lists %q", list)
	}
	first := u.submit("steady", "flow", "--workers", "2")
	killOnFailure(t, first)
	if len(first.Problems) > 0 {
		t.Errorf("submit returned before the workers had met: %v", first.Problems)
	}
	mustSay(t, u.fails(1, "dev", "--dir", dir, "--listen", "127.0.0.1:0"), "already in use")
	for _, flag := range []string{"--listen", "--web", "--metrics"} { // the folder is in use, so nothing could listen
		mustSay(t, u.fails(1, "dev", "--dir", dir, flag, "0.0.0.0:0"), "topo dev has no TLS", "--insecure")
	}
	running := func(s view.Status) bool { return s.WorkersRunning == 2 && s.Workers[0].Fresh && s.Workers[1].Fresh }
	pids := func(s view.Status) []int64 { return []int64{s.Workers[0].PID, s.Workers[1].PID} }

	dev.stop(syscall.SIGKILL)
	awaitFlow(t, first)
	dev, u = startDev(t, dir)
	if adopted := u.await("steady", "the workers are adopted", running); !slices.Equal(pids(adopted), pids(first)) {
		t.Errorf("the workers were %v and are %v", pids(first), pids(adopted))
	}

	dev.stop(syscall.SIGINT)
	if alive(first.Workers[0]) || alive(first.Workers[1]) {
		t.Error("a worker outlived topo dev")
	}
	if n := strings.Count(dev.logged(), "drained=true"); n != 2 {
		t.Errorf("%d workers drained, want 2", n)
	}

	_, u = startDev(t, dir)
	resumed := u.await("steady", "the topology resumes", running)
	awaitFlow(t, resumed)
	if resumed.Workers[0].Restarts != 0 {
		t.Error("a clean stop was counted as a restart")
	}
	u.ok("kill", "steady")
	eventually(t, "the workers' own folders are gone", func() bool {
		left, _ := filepath.Glob(filepath.Join(dir, "supervisor-*", "workers", "*"))
		return len(left) == 0
	})
	if seen(resumed) == 0 {
		t.Error("the durable folder did not outlive the kill")
	}
}
