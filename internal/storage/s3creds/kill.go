package s3creds

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// killTree kills a process and its descendants. A process group would be simpler, but a command in a group of its own could
// not ask for a code on the terminal, and would outlive a worker whose group is killed.
func killTree(pid int) error {
	if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil { // so that it starts no more children
		return err
	}
	for _, id := range childrenOf(pid) {
		if child, err := strconv.Atoi(id); err == nil {
			_ = killTree(child) // the child may have just ended
		}
	}
	return syscall.Kill(pid, syscall.SIGKILL)
}

// childrenOf returns the ids of a process's children, as far as they can be found. Linux lists them for each thread,
// which helps in a container without pgrep.
func childrenOf(pid int) []string {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	var ids []byte
	if len(lists) == 0 {
		ids, _ = exec.Command("pgrep", "-P", strconv.Itoa(pid)).Output()
	}
	for _, list := range lists {
		more, _ := os.ReadFile(list) // each id is followed by a space
		ids = append(ids, more...)
	}
	return strings.Fields(string(ids))
}
