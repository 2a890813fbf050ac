//go:build linux

package lab

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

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
