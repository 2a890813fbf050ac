package workerlog

import (
	"os"

	"golang.org/x/sys/unix"
)

// executable returns a path to this program that works even after an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }

// enlargePipe lets a burst of output wait for a busy disk without stopping the worker.
func enlargePipe(f *os.File) {
	_, _ = unix.FcntlInt(f.Fd(), unix.F_SETPIPE_SZ, bufferBytes) // if the user's limit forbids it, the pipe keeps its size
}

// punch frees the start of a file, which then reads as zeros.
func punch(f *os.File, size int64) error {
	return unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, size)
}
