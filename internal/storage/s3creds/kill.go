package s3creds

import (
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
)

// killTree kills a process and its descendants. A process group would be simpler, but a command in a group of its own could
// not ask for a code on the terminal, and would outlive a worker whose group is killed.
func killTree(pid int) error {
	if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil { // so that it starts no more
		return err
	}
	for _, child := range childrenOf(pid) {
		_ = killTree(child) // it may have just ended
	}
	return syscall.Kill(pid, syscall.SIGKILL)
}

// childrenOf returns those that it can find.
func childrenOf(parent int) (children []int) {
	if runtime.GOOS != "linux" {
		listed, _ := exec.Command("pgrep", "-P", strconv.Itoa(parent)).Output()
		for field := range strings.FieldsSeq(string(listed)) {
			if pid, err := strconv.Atoi(field); err == nil {
				children = append(children, pid)
			}
		}
		return children
	}
	entries, _ := os.ReadDir("/proc") // where ps and pgrep may not be installed
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			status, _ := os.ReadFile("/proc/" + entry.Name() + "/status")
			if strings.Contains(string(status), "\nPPid:\t"+strconv.Itoa(parent)+"\n") {
				children = append(children, pid)
			}
		}
	}
	return children
}
