package workerlog

// The logger is the supervisor's own executable, run under another name. It reads a named pipe, so that any supervisor
// can replace a logger that was killed. The worker opens the pipe for reading as well as writing, so it gets no SIGPIPE
// while there is no logger, and its output waits in the pipe.

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
)

// loggerName is the value of os.Args[0] that makes the executable run as a logger.
const loggerName = "topo-logger"

// The logger runs from init because a supervisor may be embedded in any program, whose main knows nothing about
// loggers.
func init() {
	if len(os.Args) != 2 || os.Args[0] != loggerName {
		return
	}
	// A signal sent to every process on the host must not end the logger before it has the worker's last lines.
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM)
	w := writer{path: os.Args[1], limit: MaxBytes}
	if w.copyLines(os.Stdin) != nil {
		syscall.Exit(1)
	}
	syscall.Exit(0) // os.Exit would linger under the race detector
}

// MakePipe creates a named pipe at path. It replaces any old pipe, which an earlier process may still have open.
func MakePipe(path string) error {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		return &fs.PathError{Op: "mkfifo", Path: path, Err: err}
	}
	return nil
}

// OpenPipe returns the end of the pipe to which a worker prints.
func OpenPipe(path string) (*os.File, error) {
	f, err := openBlocking(path, syscall.O_RDWR)
	if err == nil {
		enlargePipe(f)
	}
	return f, err
}

// openBlocking opens a pipe without waiting for its other end. Unlike os.OpenFile, it returns a file in blocking mode,
// which processes expect of their standard streams.
func openBlocking(path string, mode int) (*os.File, error) {
	fd, err := syscall.Open(path, mode|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	if err := syscall.SetNonblock(fd, false); err != nil {
		return nil, errors.Join(err, syscall.Close(fd))
	}
	return os.NewFile(uintptr(fd), path), nil
}

// StartLogger starts a process that copies the pipe to the log, and that exits when the pipe has no writer left. The
// process inherits lock, so any supervisor can check whether it still runs. Workers may be able to read its
// environment, env.
func StartLogger(pipe, log string, lock *os.File, env ...string) error {
	self, err := executable()
	if err != nil {
		return err
	}
	in, err := openBlocking(pipe, syscall.O_RDONLY)
	if err != nil {
		return err
	}
	defer in.Close()
	cmd := &exec.Cmd{
		Path: self, Args: []string{loggerName, log}, Dir: "/", Env: append(slices.Clip(env), "GOMAXPROCS=1"),
		Stdin: in, ExtraFiles: []*os.File{lock}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start the logger: %w", err)
	}
	go func() { _ = cmd.Wait() }() // reap it even after Run returns, to leave no zombie
	return nil
}
