//go:build services

package e2e

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/testserver"
)

const patience = testserver.Patience

var eventually = poll.Limit(patience).UntilNil

// bin holds the programs under test.
var bin string

func TestMain(m *testing.M) {
	var err error
	if bin, err = os.MkdirTemp("", "topo-e2e"); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(bin)
	if err := testserver.Build(bin, "../../../cmd/topo", "../../../examples/logtopology"); err != nil {
		log.Panic(err)
	}
	m.Run()
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// cluster is a nimbus and two supervisors on the shared etcd, with one log topology.
type cluster struct {
	tb     testing.TB
	dir    string
	nimbus string
	// properties are those of the topology's Kafka source.
	properties map[string]string
	// program is what is submitted: a binary, or a package that topo builds.
	program string
}

const (
	topologyName = "logs"
	configFile   = "logs.yaml"
)

func startCluster(tb testing.TB) *cluster {
	c := &cluster{tb: tb, dir: tb.TempDir(), nimbus: testserver.FreeAddr(tb), program: filepath.Join(bin, "logtopology")}
	etcd, prefix := "--etcd="+testserver.EtcdAddr, "--etcd-prefix=/"+testserver.UniqueName(tb)
	c.daemon("nimbus", etcd, prefix, "--dir=nimbus", "--listen="+c.nimbus)
	c.daemon("supervisor", etcd, prefix, "--dir=host-1", "--drain")
	c.daemon("supervisor", etcd, prefix, "--dir=host-2", "--drain")
	tb.Cleanup(func() {
		if !tb.Failed() {
			return
		}
		logs, _ := filepath.Glob(filepath.Join(c.dir, "host-*", "logs", topologyName, "*"))
		for _, path := range logs {
			text, _ := os.ReadFile(path)
			tb.Logf("%s:\n%s", path, text[max(0, len(text)-6000):])
		}
	})
	return c
}

// daemon starts a long-lived topo command, and waits for the line that says it is ready.
func (c *cluster) daemon(args ...string) {
	cmd := c.command("topo", args...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	check(c.tb, err)
	check(c.tb, cmd.Start())
	c.tb.Cleanup(func() {
		check(c.tb, cmd.Process.Signal(syscall.SIGTERM))
		if err := cmd.Wait(); err != nil {
			c.tb.Errorf("%s: %v\n%s", cmd, err, &stderr)
		}
	})
	_, err = bufio.NewReader(stdout).ReadString('\n')
	check(c.tb, err)
}

func (c *cluster) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(bin, program), args...)
	cmd.Dir, cmd.Env = c.dir, append(os.Environ(), "TOPO_NIMBUS="+c.nimbus, "TOPO_CONFIG="+configFile)
	return cmd
}

// run runs a program that must succeed, and returns its output.
func (c *cluster) run(program string, args ...string) []byte {
	c.tb.Helper()
	cmd := c.command(program, args...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		c.tb.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return out
}

func (c *cluster) runJSON(into any, program string, args ...string) {
	c.tb.Helper()
	check(c.tb, json.Unmarshal(c.run(program, append(args, "-o", "json")...), into))
}

// hbaseSink writes tables that are named after the topic.
func hbaseSink(from *topic, zookeeper string, tasks int) string {
	return fmt.Sprintf(`{name: sink, tasks: %d, hbase: {zookeeper: %q, table: "%s_{system}", regions: 2, ttl: 180d}}`,
		tasks, zookeeper, from.name)
}

// submit runs the log topology on two workers, from the topic to a sink that is named "sink".
func (c *cluster) submit(from *topic, sourceTasks int, sink string) {
	properties := []byte("{}")
	if c.properties != nil {
		var err error
		properties, err = json.Marshal(c.properties)
		check(c.tb, err)
	}
	config := fmt.Sprintf(`
sources:
  - name: bus
    kafka: {brokers: %q, topics: [%s], group: %[2]s, start: earliest, properties: %s}
    tasks: %d
    format: json
    fields: {system: type, key: key, time: logTime, message: loginfo}
sinks:
  - %s
`, from.kafka.Brokers, from.name, properties, sourceTasks, sink)
	check(c.tb, os.WriteFile(filepath.Join(c.dir, configFile), []byte(config), 0o600))
	c.run("topo", "submit", c.program, "--name", topologyName, "--workers", "2",
		"--file", configFile, "--", "run", "--config", configFile)
}

// kill drains the topology, which must leave nothing unacked.
func (c *cluster) kill() {
	c.tb.Helper()
	var result struct {
		Drained bool
		Unacked int
	}
	c.runJSON(&result, "topo", "kill", topologyName)
	if !result.Drained || result.Unacked != 0 {
		c.tb.Errorf("kill: %+v", result)
	}
}

type counts struct {
	Emitted, Acked, Failed, Replayed, Pending int
	DeadLettered                              int `json:"dead_lettered"`
}

type status struct {
	Problems []string
	Workers  []struct {
		Pid, Restarts int
		Host, State   string
		Fresh         bool
		DataDir       string `json:"data_dir"`
	}
	Components []component
}

type component struct {
	Name string
	counts
	Gauges map[string]float64
	Tasks  []struct {
		Worker int
		counts
	}
}

// status waits until both workers run and have answered.
func (c *cluster) status() (s status) {
	c.tb.Helper()
	eventually(c.tb, func() error {
		s = status{}
		c.runJSON(&s, "topo", "status", topologyName)
		for _, w := range s.Workers {
			if !w.Fresh || w.State != "running" {
				return fmt.Errorf("a worker is not running: %+v", s)
			}
		}
		return nil
	})
	return s
}

func (s status) of(name string) component {
	for _, c := range s.Components {
		if c.Name == name {
			return c
		}
	}
	panic("the status has no component " + name)
}

// awaitProblem waits until the status names a problem with all the given words, and returns it.
func (c *cluster) awaitProblem(words ...string) (problem string) {
	c.tb.Helper()
	eventually(c.tb, func() error {
		problems := c.status().Problems
		for _, problem = range problems {
			if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(problem, word) }) {
				return nil
			}
		}
		return fmt.Errorf("no problem has the words %q: %q", words, problems)
	})
	return problem
}

func (s status) deadLettered() (n int) {
	for _, c := range s.Components {
		n += c.DeadLettered
	}
	return n
}

// on adds up the counts of the component's tasks in one worker.
func (c component) on(worker int) (sum counts) {
	for _, t := range c.Tasks {
		if t.Worker == worker {
			sum.Emitted += t.Emitted
			sum.Pending += t.Pending
		}
	}
	return sum
}

// megabytes reads one of a process's memory figures: VmRSS, or its peak, VmHWM.
func megabytes(tb testing.TB, pid int, figure string) float64 {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	check(tb, err)
	kib, err := strconv.Atoi(string(regexp.MustCompile(figure + `:\s*(\d+) kB`).FindSubmatch(text)[1]))
	check(tb, err)
	return float64(kib) * 1024 / 1e6
}
