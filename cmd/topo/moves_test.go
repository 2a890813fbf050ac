//go:build services

package main

import (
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

// ledger is a running probe of that name.
type ledger struct {
	*cluster
	files string
}

func (c *cluster) submitLedger(workers int) (ledger, view.Status) {
	l := ledger{c, c.t.TempDir()}
	s := decode[view.Status](c.user,
		"submit", probe(c.t), "--name", "ledger", "--workers", strconv.Itoa(workers), "--", "ledger", l.files)
	killOnFailure(c.t, s)
	l.awaitProgress()
	return l, s
}

func (l ledger) position() int {
	data, _ := os.ReadFile(filepath.Join(l.files, "position"))
	n, _ := strconv.Atoi(string(data))
	return n
}

func (l ledger) awaitProgress() {
	l.t.Helper()
	before := l.position()
	eventually(l.t, "numbers are acked", func() bool { return l.position() >= before+10 })
}

// close kills the topology, checks that no number is missing, and returns how many came more than once.
func (l ledger) close() (repeated int) {
	l.t.Helper()
	l.awaitProgress()
	l.ok("kill", "ledger")
	data, _ := os.ReadFile(filepath.Join(l.files, "ledger"))
	times := map[string]int{}
	for n := range strings.FieldsSeq(string(data)) {
		times[n]++
	}
	for n := range l.position() {
		if times[strconv.Itoa(n)] == 0 {
			l.t.Errorf("%d was lost", n)
		}
		repeated += times[strconv.Itoa(n)] - 1
	}
	return repeated
}

func (c *cluster) node(id string) (node view.Node) {
	for _, n := range decode[view.Nodes](c.user, "nodes").Nodes {
		if n.ID == id {
			node = n
		}
	}
	return node
}

func onHost(s view.Status, host string) bool {
	return slices.ContainsFunc(s.Workers, func(w view.Worker) bool { return w.Host == host })
}

func TestLostHostIsReplacedAndItsOrphanFenced(t *testing.T) {
	t.Parallel()
	c := newCluster(t, testserver.EtcdAddr, "--failover-after=4s")
	for _, folder := range []string{"a", "b", "c"} {
		c.launchSupervisor(folder, "--cores=2").await()
	}
	l, first := c.submitLedger(2)
	orphan := first.Workers[first.Components[0].Tasks[0].Worker]
	c.hosts[c.folderOf(orphan)].stop(syscall.SIGKILL)
	signalWorker(t, orphan, syscall.SIGSTOP) // only now, as the kernel hangs up on a stopped group whose parent dies

	moved := c.await("ledger", "it has moved", func(s view.Status) bool { return !onHost(s, orphan.Host) && allRunning(s) })
	mustSay(t, moved.Table(), "host "+orphan.Host+" is lost")
	l.awaitProgress()
	signalWorker(t, orphan, syscall.SIGCONT)
	eventually(t, "the old epoch is gone", func() bool { return !slices.ContainsFunc(first.Workers, alive) })
	log, _ := os.ReadFile(orphan.Log)
	mustSay(t, string(log), "fenced")

	back := c.launchSupervisor(c.folderOf(orphan), "--cores=2")
	back.await()
	l.close()
	if strings.Contains(back.logged(), "started the worker") {
		t.Errorf("the host that came back ran a worker:\n%s", back.logged())
	}
	if again := c.submit("ledger", "flow", "--forget-hosts"); again.Epoch <= moved.Epoch {
		t.Errorf("a new submission has epoch %d, after %d", again.Epoch, moved.Epoch)
	}
}

func TestFrozenWorkerIsNoticedAndRestarted(t *testing.T) {
	onlyLong(t)
	t.Parallel()
	c := newCluster(t, testserver.EtcdAddr)
	c.launchSupervisor("a", "--cores=2").await()
	l, s := c.submitLedger(3)
	signalWorker(t, s.Workers[1], syscall.SIGSTOP) // it is dialled by the first, and dials the third
	restarted := func(s view.Status) bool { return s.Workers[1].Restarts > 0 && allRunning(s) }
	s = c.await("ledger", "it has been restarted", restarted)
	log, _ := os.ReadFile(s.Workers[0].Log)
	mustSay(t, string(log), "the peer has been silent for 6s")
	mustSay(t, s.Table(), "had stopped answering")
	l.close()
}

func TestDisplacedWorkerWaitsForEtcdToConfirmIt(t *testing.T) {
	t.Parallel()
	etcd := testserver.StartEtcd(t)
	c := newCluster(t, etcd.Addr())
	host := c.launchSupervisor("a", "--cores=2")
	host.await()
	l, s := c.submitLedger(2)
	spout := s.Components[0].Tasks[0].Worker
	starts := func() int { return strings.Count(host.logged(), "started the worker") }

	etcd.Kill()
	write(t, filepath.Join(l.files, "displace"), "")
	eventually(t, "the spout's worker is down", func() bool { return strings.Contains(host.logged(), "the worker is down") })
	signalWorker(t, s.Workers[1-spout], syscall.SIGKILL) // this one needs no etcd, though it died later
	eventually(t, "the other worker is back", func() bool {
		return strings.Count(host.logged(), "the worker is down") == 2 && starts() > 2
	})
	if starts() != 3 {
		t.Errorf("the displaced worker was restarted unconfirmed:\n%s", host.logged())
	}
	etcd.Start()
	l.close()
}

func TestRebalance(t *testing.T) {
	t.Parallel()
	c := newCluster(t, testserver.EtcdAddr)
	a := c.launchSupervisor("a", "--cores=3", "--memory=1GiB").await()
	mustSay(t, c.ok("submit", probe(t), "--dry-run", "--", "ledger", "nowhere"), a, "numbers[0] sink[0,1]", "was not submitted")
	l, first := c.submitLedger(1)
	mustSay(t, c.fails(1, "submit", probe(t), "--dry-run", "--", "ledger", "nowhere"), "task 1 of component sink", a+" has 0 CPU")
	mustSay(t, c.fails(1, "rebalance", "ledger", "--tasks", "sink=4"), "too little is left", "--cores")
	mustSay(t, c.fails(1, "rebalance", "ledger", "--tasks", "snik=4"), `no component "snik": it has numbers, sink`)
	mustSay(t, c.fails(1, "rebalance", "ledger", "--tasks", "sink=0"), "give 1 to 4000")
	mustSay(t, c.fails(1, "rebalance", "ledger", "--workers", "5000"), "the limit is 1024")

	b := c.launchSupervisor("b", "--cores=3").await()
	grow := []string{"rebalance", "ledger", "--workers", "3", "--tasks", "sink=6"}
	if plan := decode[view.Plan](c.user, append(grow, "--dry-run")...); len(plan.Workers) != 3 || plan.Tasks != 7 {
		t.Errorf("the plan is %+v", plan)
	}
	refuse := write(t, filepath.Join(l.files, "refuse"), "")
	mustSay(t, c.fails(1, grow...), "did not start: exit status 1", "It runs as before")
	s := c.status("ledger")
	mustSay(t, s.Table(), "not in the mood")
	if s.Workers[0].PID != first.Workers[0].PID || s.Switch != nil {
		t.Errorf("a failed rebalance left a trace:\n%s", s.Table())
	}

	_ = os.Remove(refuse)
	s = decode[view.Status](c.user, grow...)
	if len(s.Workers) != 3 || len(s.Components[1].Tasks) != 6 || s.FailedSwitch != nil || alive(first.Workers[0]) {
		t.Errorf("got:\n%s", s.Table())
	}
	if n := c.node(b); n.Claimed.Cores != 3 || n.Capacity.MemoryBytes == 0 || !slices.Equal(n.Topologies, []string{"ledger"}) {
		t.Errorf("the new host is %+v", n)
	}
	l.awaitProgress()
	s = decode[view.Status](c.user, "rebalance", "ledger", "--workers", "1", "--tasks", "sink=1")
	if again := decode[view.Status](c.user, "rebalance", "ledger"); len(s.Workers) != 1 || again.Epoch != s.Epoch {
		t.Errorf("want one worker, and then no change:\n%s\n%s", s.Table(), again.Table())
	}
	if repeated := l.close(); repeated != 0 {
		t.Errorf("%d numbers came twice, so a switch did not drain", repeated)
	}
}

func TestDrainOfAHost(t *testing.T) {
	t.Parallel()
	c := newCluster(t, testserver.EtcdAddr)
	c.launchSupervisor("a").await()
	c.launchSupervisor("b").await()
	p, lines := newPicky(c.user, "picky"), numbered(10)
	p.feed(lines...)
	p.submit(2)
	p.awaitLetters(10)
	pinned := c.submit("pinned", "pinned").Workers[0]
	host := pinned.Host
	mustSay(t, c.fails(1, "nodes", "drain", "nobody"), `there is no host "nobody"`)
	mustSay(t, c.fails(1, "nodes", "drain", host), "component numbers of pinned is pinned there")
	c.ok("kill", "pinned")
	c.submit("agent", "each-host")

	drained := decode[view.Drained](c.user, "nodes", "drain", host)
	if drained.DeadLetters != 5 || !slices.Equal(drained.Topologies, []string{"agent", "picky"}) {
		t.Errorf("got %+v", drained)
	}
	mustSay(t, c.ok("nodes"), host+"   drained")
	mustSay(t, c.fails(1, "nodes", "drain", drained.Successor), "no other host is open")

	// The host can go for good, and nothing goes with it.
	c.hosts[c.folderOf(pinned)].stop(syscall.SIGTERM)
	c.await("picky", "it runs elsewhere", allRunning)
	p.set("fixed", true)
	mustSay(t, p.do("replay"), "replayed 10 dead letters")
	p.mustHaveDone(lines)

	c.launchSupervisor(c.folderOf(pinned)).await()
	if s := c.submit("new", "flow", "--workers", "2"); onHost(s, host) {
		t.Errorf("a restart opened the host:\n%s", s.Table())
	}
	c.ok("nodes", "resume", host)
	c.await("agent", "it is back on the host", func(s view.Status) bool { return onHost(s, host) && allRunning(s) })
}

func TestDrainOfTheLastHostKeepsItsDeadLetters(t *testing.T) {
	t.Parallel()
	c := newCluster(t, testserver.EtcdAddr)
	host := c.launchSupervisor("a").await()
	p := newPicky(c.user, "picky")
	p.feed(numbered(3)...)
	p.submit(1)
	p.awaitLetters(3)
	c.ok("kill", "picky")
	mustSay(t, c.fails(1, "nodes", "drain", host), "still has dead letters", "no other host is open", "--leave-dead-letters")
	mustSay(t, c.ok("nodes", "drain", host, "--leave-dead-letters"), "is drained")
	if n := len(p.list()); n != 3 {
		t.Errorf("%d letters are left", n)
	}
}

func TestCopyOfAFolderIsNamed(t *testing.T) {
	t.Parallel()
	c := newCluster(t, testserver.EtcdAddr)
	c.launchSupervisor("a").await()
	for folder, original := range map[string]*daemon{"a": c.hosts["a"], "nimbus": c.leader} {
		id := must(os.ReadFile(filepath.Join(c.root, folder, "id")))
		copied := filepath.Dir(write(t, filepath.Join(t.TempDir(), "id"), string(id)))
		launch(t, slices.Concat([]string{original.cmd.Args[1], "--dir", copied, "--listen", "127.0.0.1:0"}, c.etcd)...).await()
		eventually(t, "the original says why it stops", func() bool {
			return strings.Contains(original.logged(), "one of the two folders is a copy")
		})
		if original.cmd.Wait() == nil {
			t.Errorf("%s exited with 0", folder)
		}
	}
}
