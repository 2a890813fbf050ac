//go:build linux

package lab

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// A namespace is a network namespace, kept alive by an open file.
type namespace struct{ file *os.File }

func newNamespace() (ns namespace, err error) {
	err = onSpareThread(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("make a network namespace: %w", err)
		}
		ns.file, err = os.Open("/proc/thread-self/ns/net")
		return err
	})
	return ns, err
}

// enter calls do inside the namespace. The sockets that do opens and the processes that it starts stay there.
func (ns namespace) enter(do func() error) error {
	return onSpareThread(func() error {
		if err := unix.Setns(int(ns.file.Fd()), unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("enter a network namespace: %w", err)
		}
		return do()
	})
}

// path names the namespace to another process.
func (ns namespace) path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), ns.file.Fd()) }

// ip runs commands of ip(8) inside the namespace.
func (ns namespace) ip(commands ...string) error {
	cmd := exec.Command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	return ns.enter(func() error {
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("ip, of iproute2, failed on %q: %w: %s", commands, err, out)
		}
		return nil
	})
}

// onSpareThread calls do on a thread that runs nothing afterwards, since it may not return to the host's namespace.
func onSpareThread(do func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		result <- do()
	}()
	return <-result
}

const confinedVar = "TOPO_LAB_CONFINED"

// Confine runs this program again from its start, in user and process namespaces of its own, and returns nil only
// there. Call it first in TestMain.
//
// The first lets it make networks without being root. In the second it can see and signal only what it has started,
// and all of that dies with it, even a worker that is built to outlive its parent.
func Confine() error {
	if os.Getenv(confinedVar) != "" {
		return nil
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	unshare, err := exec.LookPath("unshare")
	if err != nil {
		return fmt.Errorf("install util-linux: %w", err)
	}
	// The shell stays, as the namespace's first process, to reap orphans.
	argv := []string{unshare, "--map-root-user", "--pid", "--kill-child", "--mount-proc", "sh", "-c", `"$@"; exit`, "sh", self}
	return syscall.Exec(unshare, append(argv, os.Args[1:]...), append(os.Environ(), confinedVar+"=1"))
}
