package main

import (
	"time"

	"golang.org/x/sys/unix"
)

// sleep is as fine as Java's parkNanos. On Linux, time.Sleep rounds a wait up to a millisecond.
func sleep(d time.Duration) {
	_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(d))), nil) // its caller sleeps again if it ends early
}
