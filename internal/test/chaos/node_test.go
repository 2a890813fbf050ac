//go:build services && linux

package chaos

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/topo/topo/internal/test/chaos/lab"
)

// A node is a machine with its daemon: an etcd member, a nimbus or a supervisor.
type node struct {
	*lab.Machine
	tb   testing.TB
	argv []string
	// dir is the daemon's current folder, which holds its log. Its disk is the folder "disk" in there.
	dir string
	// toKafka and toHBase are a host's ways to the servers.
	toKafka, toHBase lab.Relay

	daemon *os.Process
	exited chan struct{}
	exit   error // valid once exited is closed
}

func (n *node) start() {
	n.tb.Helper()
	check(n.tb, os.MkdirAll(n.dir, 0o750))
	log, err := os.OpenFile(filepath.Join(n.dir, "daemon.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	check(n.tb, err)
	defer log.Close()
	cmd := exec.Command(n.argv[0], n.argv[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = n.dir, log, log
	check(n.tb, n.Start(cmd))
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		n.exit = cmd.Wait()
	}()
	n.daemon, n.exited = cmd.Process, exited
}

func (n *node) running() bool {
	select {
	case <-n.exited:
		return false
	default:
		return true
	}
}

// kill ends the daemon alone, with SIGKILL.
func (n *node) kill() (restart func()) {
	n.tb.Helper()
	check(n.tb, n.daemon.Kill())
	<-n.exited
	return n.start
}

// freeze stops the daemon alone, with SIGSTOP.
func (n *node) freeze() (thaw func()) {
	n.tb.Helper()
	check(n.tb, n.daemon.Signal(syscall.SIGSTOP))
	return func() { check(n.tb, n.daemon.Signal(syscall.SIGCONT)) }
}

// destroy ends every process on the machine, and takes its disk away. That is kept aside, for its logs.
func (n *node) destroy() {
	n.tb.Helper()
	n.Kill()
	<-n.exited
	aside, err := os.MkdirTemp(n.dir, "lost")
	check(n.tb, err)
	check(n.tb, os.Rename(filepath.Join(n.dir, "disk"), filepath.Join(aside, "disk")))
}

// workers returns the ids of the machine's processes, but for its daemon and the workers' loggers.
func (n *node) workers() []int {
	return slices.DeleteFunc(n.Processes(), func(pid int) bool {
		command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)) // empty if it has just ended
		return pid == n.daemon.Pid || len(command) == 0 || strings.HasPrefix(string(command), "topo-logger\x00")
	})
}

func machines(groups ...[]*node) (all []*lab.Machine) {
	for _, n := range slices.Concat(groups...) {
		all = append(all, n.Machine)
	}
	return all
}

// list fills in a pattern's {name} and {ip} for each node, and joins the results with commas.
func list(nodes []*node, pattern string) string {
	var items []string
	for _, n := range nodes {
		items = append(items, strings.NewReplacer("{name}", n.Name, "{ip}", n.IP).Replace(pattern))
	}
	return strings.Join(items, ",")
}
