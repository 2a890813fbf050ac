package testserver

import (
	"context"
	"os"
	"syscall"
	"testing"
	"time"
)

const stopTimeout = 3 * time.Minute

// A Server is a server that belongs to one test, on free ports. It is killed and its data removed when the test ends,
// and it dies with the test's process. Its methods fail the test on error, so call them on the test's goroutine.
type Server struct {
	t        testing.TB
	instance *instance
	process  *process
}

func startPrivate(t testing.TB, k *kind) *Server {
	t.Helper()
	s := newPrivate(t, k, reservePorts(t, len(k.ports)))
	s.Start()
	return s
}

// newPrivate sets a server up, and does not start it.
func newPrivate(t testing.TB, k *kind, ports []int) *Server {
	t.Helper()
	// t.TempDir is not used, because its path has the test's name, whose punctuation can break the servers' settings.
	dir, err := os.MkdirTemp("", "topo-"+k.name+"-")
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	in, err := newInstance(t.Context(), k, dir, ports)
	check(t, err)
	s := &Server{t: t, instance: in}
	t.Cleanup(func() {
		s.Kill()
		if t.Failed() {
			t.Logf("the log of %s ends:\n%s", k.name, in.logTail())
		}
	})
	return s
}

// Addr returns the address that clients are given. For HBase that is ZooKeeper's.
func (s *Server) Addr() string { return s.instance.addr() }

// Start runs a stopped or killed server again, with the same ports and data, and waits until it is ready.
func (s *Server) Start() {
	s.t.Helper()
	s.launch()
	s.awaitReady()
}

func (s *Server) launch() {
	s.t.Helper()
	if s.process != nil {
		s.t.Fatalf("%s is already running", s.instance.kind.name)
	}
	p, err := s.instance.launch(tethered, nil)
	check(s.t, err)
	s.process = p
}

func (s *Server) awaitReady() {
	s.t.Helper()
	check(s.t, s.instance.awaitReady(context.Background(), s.process))
}

// Kill ends the server with SIGKILL, if it runs, and waits until it is gone.
func (s *Server) Kill() {
	if s.process != nil {
		s.process.kill()
		s.process = nil
		ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
		defer cancel()
		if err := awaitFree(ctx, s.instance.ports...); err != nil {
			s.t.Error(err)
		}
	}
}

// Stop asks the server to shut down, with SIGTERM, and waits until it has.
func (s *Server) Stop() {
	s.t.Helper()
	s.Resume()
	s.signal(syscall.SIGTERM)
	select {
	case <-s.process.exited:
		s.process = nil
	case <-time.After(stopTimeout):
		s.t.Fatalf("%s still runs %v after SIGTERM", s.instance.kind.name, stopTimeout)
	}
}

// Pause freezes the server: its connections stay open, and it answers nothing.
func (s *Server) Pause() {
	s.t.Helper()
	s.signal(syscall.SIGSTOP)
}

// Resume lets a paused server go on.
func (s *Server) Resume() {
	s.t.Helper()
	s.signal(syscall.SIGCONT)
}

func (s *Server) signal(sig syscall.Signal) {
	s.t.Helper()
	if s.process == nil {
		s.t.Fatalf("%s is not running", s.instance.kind.name)
	}
	if err := s.instance.signal(s.process, sig); err != nil {
		s.t.Fatalf("signal %s: %v", s.instance.kind.name, err)
	}
}
