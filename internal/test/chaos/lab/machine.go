//go:build linux

package lab

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

// A Machine has a network stack of its own. It shares the host's files, clock and processors.
type Machine struct {
	Name, IP string

	network *Network
	ns      namespace
}

// Start starts cmd on the machine.
func (m *Machine) Start(cmd *exec.Cmd) error { return m.ns.enter(cmd.Start) }

// Dial connects from the machine to an IP address and port.
func (m *Machine) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = m.ns.enter(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Listen listens on the machine.
func (m *Machine) Listen(address string) (l net.Listener, err error) {
	err = m.ns.enter(func() error {
		l, err = net.Listen("tcp", address)
		return err
	})
	return l, err
}

// Processes returns the ids of all that run on the machine, whoever started them.
func (m *Machine) Processes() (pids []int) {
	m.network.t.Helper()
	own, err := m.ns.file.Stat()
	m.network.must(err)
	folders, err := filepath.Glob("/proc/[0-9]*")
	m.network.must(err)
	for _, folder := range folders {
		pid, _ := strconv.Atoi(filepath.Base(folder))
		// An error is a process that has ended. This one's first thread may have been a spare.
		if its, err := os.Stat(folder + "/ns/net"); err == nil && os.SameFile(own, its) && pid != os.Getpid() {
			pids = append(pids, pid)
		}
	}
	return pids
}

// Signal signals every process on the machine, and reports whether there were any.
func (m *Machine) Signal(sig syscall.Signal) bool {
	pids := m.Processes()
	for _, pid := range pids {
		_ = syscall.Kill(pid, sig) // it may have just ended
	}
	return len(pids) > 0
}

// Kill ends every process on the machine at once, and waits until they are gone.
func (m *Machine) Kill() {
	m.Signal(syscall.SIGSTOP) // so that none sees another die
	for m.Signal(syscall.SIGKILL) {
		time.Sleep(10 * time.Millisecond)
	}
}
