//go:build linux

package lab

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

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
