//go:build services

package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/topo/topo/internal/observe/view"
	"github.com/topo/topo/internal/testkit/testserver"
)

// cluster is a nimbus and supervisors as separate processes, on a real etcd.
type cluster struct {
	user
	root   string
	etcd   []string // the flags
	flags  []string // of nimbus
	leader *daemon
	hosts  map[string]*daemon // by folder
}

func newCluster(t *testing.T, etcd string, nimbusFlags ...string) *cluster {
	c := &cluster{
		user: user{t: t, nimbus: testserver.FreeAddr(t)}, root: t.TempDir(), hosts: map[string]*daemon{},
		etcd: []string{"--etcd", etcd, "--etcd-prefix", "/" + testserver.UniqueName(t)}, flags: nimbusFlags,
	}
	c.startNimbus()
	return c
}

// patient keeps a nimbus from moving workers off a host that is merely slow. A later flag overrides it.
const patient = "--failover-after=1h"

func (c *cluster) startNimbus() {
	args := []string{"nimbus", "--dir", filepath.Join(c.root, "nimbus"), "--listen", c.nimbus, patient}
	c.leader = launch(c.t, slices.Concat(args, c.etcd, c.flags)...)
	c.leader.await()
}

// launchSupervisor starts one that drains when the test ends, so that no worker is left.
func (c *cluster) launchSupervisor(folder string, flags ...string) *daemon {
	args := []string{"supervisor", "--drain", "--dir", filepath.Join(c.root, folder)}
	c.hosts[folder] = launch(c.t, slices.Concat(args, c.etcd, flags)...)
	return c.hosts[folder]
}

func (c *cluster) folderOf(w view.Worker) string {
	return filepath.Base(filepath.Dir(filepath.Dir(w.DataDir)))
}

func onlyLong(t *testing.T) {
	t.Helper()
	if !testserver.Long() {
		t.Skip("it runs with TOPO_TEST_LONG=1")
	}
}

func allRunning(s view.Status) bool {
	return s.WorkersRunning == len(s.Workers) && len(s.Problems) == 0
}

func TestTopologyOutlivesItsControlPlane(t *testing.T) {
	t.Parallel()
	etcd := testserver.StartEtcd(t)
	c := newCluster(t, etcd.Addr())
	c.launchSupervisor("a").await()
	c.launchSupervisor("b", "--drain=false").await()
	first := c.submit("steady", "flow", "--workers", "2")
	spout, sink := first.Workers[0], first.Workers[1]
	killOnFailure(t, first)

	c.leader.stop(syscall.SIGKILL)
	c.hosts["a"].stop(syscall.SIGKILL)
	c.hosts["b"].stop(syscall.SIGTERM)
	etcd.Kill()
	awaitFlow(t, first)

	// With nothing but its folder, a supervisor adopts its worker and then restarts it where its peer will find it.
	alone := c.launchSupervisor(c.folderOf(sink))
	eventually(t, "the worker is adopted", func() bool { return strings.Contains(alone.logged(), "adopting the worker") })
	signalWorker(t, sink, syscall.SIGKILL)
	eventually(t, "the worker is dead", func() bool { return !alive(sink) })
	awaitFlow(t, first)

	etcd.Start()
	c.startNimbus()
	alone.await()
	lost := c.await("steady", "the other host is lost", func(s view.Status) bool { return s.Workers[0].State == "lost" })
	mustSay(t, lost.Table(), "supervisor "+spout.Host+" is lost")
	mustSay(t, c.fails(1, "deactivate", "steady"), "the request is stored", "until its supervisor is back")

	if host := c.launchSupervisor(c.folderOf(spout)).await(); host != spout.Host {
		t.Errorf("the host was %s and is %s", spout.Host, host)
	}
	c.await("steady", "the cluster is whole", allRunning)
	c.ok("activate", "steady")
	s := c.status("steady")
	if s.Epoch != first.Epoch || s.Workers[0].PID != spout.PID || s.Workers[1].Restarts != 1 {
		t.Errorf("want the first worker untouched and the second restarted once:\n%s", s.Table())
	}
	awaitFlow(t, s)
	if k := decode[view.Kill](c.user, "kill", "steady"); !k.Drained || alive(spout) {
		t.Errorf("the adopted worker did not drain: %+v", k)
	}
}

func TestSupervisorRegistersAgainAfterLosingItsLease(t *testing.T) {
	onlyLong(t)
	t.Parallel()
	c := newCluster(t, testserver.EtcdAddr)
	host := c.launchSupervisor("a")
	host.await()
	pid := c.submit("steady", "flow").Workers[0].PID

	_ = host.cmd.Process.Signal(syscall.SIGSTOP)
	t.Cleanup(func() { _ = host.cmd.Process.Signal(syscall.SIGCONT) })
	c.await("steady", "the supervisor is lost", func(s view.Status) bool { return s.Workers[0].State == "lost" })
	_ = host.cmd.Process.Signal(syscall.SIGCONT)
	if s := c.await("steady", "the supervisor is back", allRunning); s.Workers[0].PID != pid {
		t.Errorf("the worker was restarted:\n%s", s.Table())
	}
}

func TestHostsJoinAndKeepTheirTasks(t *testing.T) {
	t.Parallel()
	c := newCluster(t, testserver.EtcdAddr)
	mustSay(t, c.fails(1, "submit", probe(t), "--", "flow"), "no supervisor is running")
	a := c.launchSupervisor("a", "--label", "role=web").await()
	before := c.submit("web", "web")
	c.submit("pinned", "pinned")
	c.ok("kill", "pinned")

	c.launchSupervisor("db", "--label", "role=db").await()
	b := c.launchSupervisor("b", "--label", "role=web,rack=2").await()
	s := c.await("web", "the new host has a spout", func(s view.Status) bool { return s.Epoch > before.Epoch && allRunning(s) })
	tasks := s.Components[0].Tasks
	if len(tasks) != 2 || tasks[0].Host != a || tasks[1].Host != b || alive(before.Workers[0]) {
		t.Errorf("want the spouts on %s and %s, and the old worker gone:\n%s", a, b, s.Table())
	}
	awaitFlow(t, s)

	// The first host is now the busiest, but it has the pinned tasks' files.
	if host := c.submit("pinned", "pinned").Components[0].Tasks[0].Host; host != a {
		t.Errorf("the pinned task moved from %s to %s", a, host)
	}
	c.ok("kill", "pinned")
	c.ok("kill", "web")
	c.hosts["a"].stop(syscall.SIGTERM)
	mustSay(t, c.fails(1, "submit", probe(t), "--name", "pinned", "--", "pinned"), "stays on host "+a, "--forget-hosts")
	c.submit("pinned", "pinned", "--forget-hosts")
}

func TestLostBlobFailsOnlyItsTopology(t *testing.T) {
	t.Parallel()
	c := newCluster(t, testserver.EtcdAddr)
	c.launchSupervisor("a").await()
	bystander := c.submit("bystander", "flow")
	file := write(t, filepath.Join(t.TempDir(), "settings"), "the settings")
	victim := c.submit("victim", "flow", "--file", file)

	blobs, _ := filepath.Glob(filepath.Join(c.root, "*", "blobs", "[0-9a-f]*"))
	for _, path := range blobs {
		if data, _ := os.ReadFile(path); string(data) == "the settings" {
			_ = os.Remove(path)
			write(t, path, "bit rot")
		}
	}
	signalWorker(t, victim.Workers[0], syscall.SIGKILL)
	c.await("victim", "the corruption shows", func(s view.Status) bool {
		text := s.Table()
		return strings.Contains(text, "fetch the file settings") && strings.Contains(text, "does not match its SHA-256")
	})
	awaitFlow(t, bystander)

	// This time from source, which is the same program to the cluster but for its digest.
	c.ok("kill", "victim")
	c.ok("submit", "testdata/probe", "--name", "victim", "--tags", "unused", "--file", file, "--", "flow")
}

func TestDeadLettersOutliveTheirHost(t *testing.T) {
	t.Parallel()
	c, store := newCluster(t, testserver.EtcdAddr), t.TempDir()
	launch := func(folder string) { c.launchSupervisor(folder, "--checkpoints", store).await() }
	launch("a")
	launch("b")
	p, lines := newPicky(c.user, "picky"), numbered(10)
	p.feed(lines...)
	p.submit(2)
	c.await(p.name, "all is acked", func(s view.Status) bool { return s.Components[0].Acked == 10 })
	c.ok("kill", "picky")

	c.hosts["b"].stop(syscall.SIGTERM)
	mustSay(t, p.do("purge", "--reason", "line-00"), "purged 1 dead letter\n")
	mustSay(t, p.do("purge", "--reason", "line-01"), "purged 1 dead letter\n")
	launch("b") // with its disk, which still has one of those
	if left := p.list(); len(left) != 8 {
		t.Errorf("after the host's return, the letters are %+v", left)
	}

	for _, folder := range []string{"a", "b"} {
		c.hosts[folder].stop(syscall.SIGTERM)
	}
	launch("new")
	p.set("fixed", true)
	mustSay(t, p.do("replay"), "8 dead letters queued for the next run")
	p.submit(1)
	p.awaitLetters(0)
	p.mustHaveDone(lines[2:])
}

func TestLostHostIsNamedBesideTheOtherDeadLetters(t *testing.T) {
	t.Parallel()
	c := newCluster(t, testserver.EtcdAddr)
	c.launchSupervisor("a").await()
	lost := c.launchSupervisor("b").await()
	p := newPicky(c.user, "picky")
	p.feed(numbered(10)...)
	p.submit(2)
	p.awaitLetters(10)
	c.ok("kill", "picky")
	c.hosts["b"].stop(syscall.SIGTERM)
	p.submit(1) // so that only the past ties the topology to that host

	for _, verb := range [][]string{{"list"}, {"purge", "--all"}} {
		r := c.run(p.args(verb...)...)
		if r.code != 1 || !strings.Contains(r.stdout, "not today") && r.stdout != "purged 5 dead letters\n" {
			t.Errorf("%s: want the other host's letters and a failure, got %+v", verb[0], r)
		}
		mustSay(t, r.stderr, "supervisor "+lost+" is lost")
	}
	if state := c.node(lost).State; state != "lost" {
		t.Errorf("`topo nodes` has the host as %q", state)
	}
	mustSay(t, c.fails(1, "nodes", "drain", lost), "is lost, so its dead letters cannot be moved")
	c.ok("nodes", "drain", lost, "--leave-dead-letters")
	if left := p.list(); len(left) != 0 {
		t.Errorf("with the lost host given up, the letters are %+v", left)
	}

	c.launchSupervisor("b").await()
	p.set("fixed", true)
	mustSay(t, p.do("replay"), "replayed 5 dead letters")
}
