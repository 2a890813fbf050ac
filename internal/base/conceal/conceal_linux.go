package conceal

import "golang.org/x/sys/unix"

// Process keeps other processes of the same user from this one's environment, memory and open files, which /proc and
// ptrace would show them. Root still sees them. The process then writes no core file.
func Process() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }
