//go:build services && linux

package chaos

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/topo/topo/internal/dataplane/poison"
	"github.com/topo/topo/internal/observe/view"
	"github.com/topo/topo/internal/test/chaos/lab"
	"github.com/topo/topo/internal/testkit/testserver"
)

const (
	nimbusPort, supervisorPort = "7627", "7628"
	// topologyName is that of the one topology that a cluster runs.
	topologyName = "chaos"
)

// A cluster is three etcd members, three nimbuses and four hosts, each a machine of its own. They run with Topo's
// defaults, and mutual TLS on every link. The test knows them only as an operator does: by the CLI, which it runs on
// one more machine.
type cluster struct {
	tb      testing.TB
	dir     string
	cli     string // the path of the operator's topo
	network *lab.Network
	console *lab.Machine

	etcd, nimbuses, hosts []*node
}

// startCluster starts a cluster of the topo that is in the folder programs.
func startCluster(tb testing.TB, programs string) *cluster {
	dir, err := os.MkdirTemp("", "topo-chaos")
	check(tb, err)
	c := &cluster{tb: tb, dir: dir, cli: filepath.Join(programs, "topo")}
	tb.Cleanup(c.reviewLogs) // after the machines have been killed
	c.network = lab.New(tb)
	c.console = c.network.Add("console")
	c.etcd, c.nimbuses, c.hosts = c.addNodes("etcd", 3), c.addNodes("nimbus", 3), c.addNodes("host", 4)

	c.topo("certs", "certs", "admin=console",
		"etcd="+list(c.etcd, "{ip}"), "nimbus="+list(c.nimbuses, "{name}"), "supervisor="+list(c.hosts, "{name}"))
	c.startEtcd()
	for _, n := range c.nimbuses {
		c.startDaemon(n, "nimbus", nimbusPort)
	}
	for _, n := range c.hosts {
		n.toKafka = n.Relay(testserver.KafkaAddr)
		n.toHBase = n.Relay(testserver.ZooKeeperAddr,
			fmt.Sprint("127.0.0.1:", testserver.MasterPort), fmt.Sprint("127.0.0.1:", testserver.RegionServerPort))
		c.startDaemon(n, "supervisor", supervisorPort)
	}
	await(tb, "the cluster to start", c.controlHealth)
	return c
}

func (c *cluster) addNodes(kind string, count int) (nodes []*node) {
	for i := range count {
		name := fmt.Sprint(kind, i+1)
		nodes = append(nodes, &node{Machine: c.network.Add(name), tb: c.tb, dir: filepath.Join(c.dir, name)})
	}
	return nodes
}

func (c *cluster) startDaemon(n *node, command, port string) {
	n.argv = []string{
		c.cli, command, "--dir=disk", "--listen=" + n.IP + ":" + port,
		"--etcd=" + list(c.etcd, "{ip}:"+etcdPort), "--certs=" + c.certs(command, n.Name),
	}
	n.start()
}

// certs returns the folder that `topo certs` made for a holder.
func (c *cluster) certs(role, name string) string {
	return filepath.Join(c.dir, "certs", role+"-"+name)
}

// lose makes a machine vanish with its disk. It falls silent: not even the end of its connections gets out.
// Its replacement has the same address and an empty disk.
func (c *cluster) lose(n *node) (replace func()) {
	reconnect := c.network.Isolate(n.Machine)
	n.destroy()
	return func() {
		reconnect()
		n.start()
	}
}

// failovers returns how many the nimbuses have logged so far.
func (c *cluster) failovers() (count int) {
	for _, n := range c.nimbuses {
		log, err := os.ReadFile(filepath.Join(n.dir, "daemon.log"))
		check(c.tb, err)
		count += strings.Count(string(log), "failed over to")
	}
	return count
}

// roster is what `topo nodes` prints.
type roster struct {
	Leader string
	Nodes  []struct{ ID, State, Address string }
}

// liveID returns the id of the host's supervisor, or "" unless that is live.
func (r roster) liveID(host *node) string {
	for _, n := range r.Nodes {
		if n.Address == host.IP+":"+supervisorPort && n.State == "live" {
			return n.ID
		}
	}
	return ""
}

func (c *cluster) roster() roster {
	c.tb.Helper()
	return learn[roster](c, "nodes")
}

// leader returns the nimbus that leads a whole cluster.
func (c *cluster) leader() (leader *node) {
	c.tb.Helper()
	await(c.tb, "a leader", func() error {
		address := c.roster().Leader
		for _, leader = range c.nimbuses {
			if address == leader.IP+":"+nimbusPort {
				return nil
			}
		}
		return fmt.Errorf("it is %q, which is none of the nimbuses", address)
	})
	return leader
}

// controlHealth returns nil if every daemon runs and has taken its place.
func (c *cluster) controlHealth() error {
	for _, n := range slices.Concat(c.etcd, c.nimbuses, c.hosts) {
		if !n.running() {
			c.tb.Fatalf("the daemon of %s has ended by itself: %v", n.Name, n.exit)
		}
	}
	if err := c.etcdHealth(); err != nil {
		return err
	}
	r, err := ask[roster](c, "nodes")
	if err == nil && (r.Leader == "" || slices.ContainsFunc(c.hosts, func(n *node) bool { return r.liveID(n) == "" })) {
		err = fmt.Errorf("the leader or a host is missing: %+v", r)
	}
	return err
}

// A worker is a running worker of the topology.
type worker struct {
	host *node
	pid  int
	// reads is whether it has a spout's task that has emitted.
	reads bool
}

func (w worker) String() string { return fmt.Sprintf("pid %d on %s", w.pid, w.host.Name) }

// workers returns the topology's workers, by index, if it is whole: they all run and read, nothing is wrong, and the
// hosts run no other process, such as a worker that has been superseded.
func (c *cluster) workers() ([]worker, error) {
	status, err := ask[view.Status](c, "status", topologyName)
	if err != nil {
		return nil, err
	}
	// Two kills of one worker in a short time start a search, during which it does all its work.
	status.Problems = slices.DeleteFunc(status.Problems, func(p string) bool { return strings.Contains(p, poison.Subject) })
	if len(status.Problems) > 0 || len(status.Workers) == 0 {
		return nil, fmt.Errorf("the topology is %s, with the problems %q", status.State, status.Problems)
	}
	unclaimed := map[int]*node{}
	for _, host := range c.hosts {
		for _, pid := range host.workers() {
			unclaimed[pid] = host
		}
	}
	var workers []worker
	for _, w := range status.Workers {
		pid := int(w.PID)
		if w.State != "running" || !w.Fresh || unclaimed[pid] == nil {
			return nil, fmt.Errorf("a worker does not run: %+v", w)
		}
		workers = append(workers, worker{host: unclaimed[pid], pid: pid})
		delete(unclaimed, pid)
	}
	for pid, host := range unclaimed {
		return nil, fmt.Errorf("%v is no worker of epoch %d, and still runs", worker{host: host, pid: pid}, status.Epoch)
	}
	reading, tasks := 0, spout(status).Tasks
	for _, task := range tasks {
		if task.Emitted > 0 {
			reading, workers[task.Worker].reads = reading+1, true
		}
	}
	if reading < min(len(tasks), partitions) {
		return nil, fmt.Errorf("only %d of the spout's %d tasks have read anything", reading, len(tasks))
	}
	return workers, nil
}

// spout returns the workload's source.
func spout(s view.Status) view.Component {
	return s.Components[slices.IndexFunc(s.Components, func(c view.Component) bool { return c.Name == "source" })]
}

var crash = regexp.MustCompile(`(?m)^(panic|fatal error): .*`)

// reviewLogs fails the test if a process crashed, which a restart may have hidden. After any failure it shows the end
// of each log, and keeps the cluster's folder.
func (c *cluster) reviewLogs() {
	var ends []string
	check(c.tb, filepath.WalkDir(c.dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".log" {
			return err
		}
		text, err := os.ReadFile(path)
		if line := crash.Find(text); line != nil {
			c.tb.Errorf("%s: %s", path, line)
		}
		ends = append(ends, fmt.Sprintf("%s ends:\n%s", path, text[max(0, len(text)-2000):]))
		return err
	}))
	if c.tb.Failed() {
		c.tb.Logf("%s\nThe whole logs are kept in %s", strings.Join(ends, "\n"), c.dir)
		return
	}
	check(c.tb, os.RemoveAll(c.dir))
}
