//go:build services && linux

package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/topo/topo/internal/observe/view"
	"github.com/topo/topo/internal/testkit/testserver"
)

func TestLogLosesNoLineWhileItsSupervisorIsAway(t *testing.T) {
	t.Parallel()
	c, orders := newCluster(t, testserver.StartEtcd(t).Addr()), t.TempDir()
	c.launchSupervisor("a").await()
	s := decode[view.Status](c.user, "submit", probe(t), "--name", "chatter", "--", "chatter", orders)
	killOnFailure(t, s)
	log := s.Workers[0].Log

	// A logger that is killed is replaced.
	killed := loggerOf(log)
	signalWorker(t, view.Worker{PID: killed}, syscall.SIGKILL)
	eventually(t, "there is a new logger", func() bool { return !slices.Contains([]int64{0, killed}, loggerOf(log)) })

	c.hosts["a"].stop(syscall.SIGKILL)
	write(t, filepath.Join(orders, "print"), "")
	var older, newer []byte
	eventually(t, "the last line is in the log", func() bool {
		newer, _ = os.ReadFile(log)
		older, _ = os.ReadFile(log + ".1")
		return len(older) > 0 && strings.Contains(string(newer), "line 8999 ")
	})
	next := 0
	for _, file := range [][]byte{older, newer} {
		for line := range strings.Lines(string(file)) {
			if line == fmt.Sprintf("line %d %04000d\n", next, 0) {
				next++
			}
		}
	}
	if next != 9000 || len(older) > 32<<20 {
		t.Errorf("line %d is missing or split, or %d bytes are too many for one log", next, len(older))
	}

	c.launchSupervisor("a").await()
	write(t, filepath.Join(orders, "panic"), "")
	s = c.await("chatter", "it has been restarted", func(s view.Status) bool { return s.Workers[0].Restarts == 1 })
	mustSay(t, s.Workers[0].LastExit.Output, "panic: out of words", "chatter.go")
}

// loggerOf returns the pid of the process that writes a log, or 0.
func loggerOf(log string) int64 {
	commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range commands {
		if command, _ := os.ReadFile(path); string(command) == "topo-logger\x00"+log+"\x00" {
			pid, _ := strconv.ParseInt(filepath.Base(filepath.Dir(path)), 10, 64)
			return pid
		}
	}
	return 0
}

func TestFullHost(t *testing.T) {
	t.Parallel()
	c := newCluster(t, testserver.StartEtcd(t).Addr())
	dir, health := filepath.Join(c.root, "small"), testserver.FreeAddr(t)
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=64m,mode=700"); err != nil {
		t.Skipf("it needs the right to mount a small disk: %v", err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
	small := c.launchSupervisor("small", "--health", health).await()
	node := func() view.Node {
		nodes := decode[view.Nodes](c.user, "nodes").Nodes
		return nodes[slices.IndexFunc(nodes, func(n view.Node) bool { return n.ID == small })]
	}
	before := c.submit("flow", "flow")
	killOnFailure(t, before)

	// With nowhere to go, the worker is adopted and is restarted.
	fill := filepath.Join(dir, "fill")
	if os.WriteFile(fill, make([]byte, 64<<20), 0o600) == nil {
		t.Fatal("the disk is not full")
	}
	c.hosts["small"].stop(syscall.SIGKILL)
	c.launchSupervisor("small", "--health", health).await()
	s := c.await("flow", "it tells of the disk", func(s view.Status) bool {
		return s.WorkersRunning == 1 && strings.Contains(strings.Join(s.Problems, ""), "has a full disk")
	})
	if s.Workers[0].PID != before.Workers[0].PID {
		t.Errorf("its worker was replaced for nothing:\n%s", s.Table())
	}
	signalWorker(t, s.Workers[0], syscall.SIGKILL)
	c.await("flow", "it runs again", func(s view.Status) bool { return s.Workers[0].Restarts == 1 && s.WorkersRunning == 1 })
	mustSay(t, c.ok("nodes"), "unhealthy", small+" has a full disk")
	mustSay(t, c.fails(1, "submit", probe(t), "--name", "more", "--", "flow"), small+" has a full disk")
	resp, err := http.Get("http://" + health + "/readyz")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if body, _ := io.ReadAll(resp.Body); resp.StatusCode == http.StatusOK || !strings.Contains(string(body), "disk") {
		t.Errorf("/readyz gives %s: %s", resp.Status, body)
	}

	c.launchSupervisor("large").await()
	c.await("flow", "it has moved", func(s view.Status) bool { return allRunning(s) && s.Workers[0].Host != small })

	// With room for small writes but not for a new binary, the idle host is chosen, and then left, by a pinned task too.
	blobs, _ := filepath.Glob(filepath.Join(dir, "blobs", strings.Repeat("?", 64)))
	if err := os.Remove(blobs[0]); err != nil {
		t.Fatal(err)
	}
	_ = os.WriteFile(fill, make([]byte, 56<<20), 0o600) // the state tells if it fails
	eventually(t, "the host has recovered", func() bool { return node().State == "live" })
	if s := c.submit("pinned", "pinned"); s.Workers[0].Host == small {
		t.Errorf("it runs where there is no room:\n%s", s.Table())
	}
	mustSay(t, node().Problem, "too little room")
}
