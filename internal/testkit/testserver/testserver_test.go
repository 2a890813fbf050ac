package testserver

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// TestMain lets the test binary stand in for a server, one that only listens.
func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "listen" {
		l, err := net.Listen("tcp", os.Args[2])
		for err == nil {
			_, err = l.Accept()
		}
		fmt.Println(err)
		os.Exit(1)
	}
	os.Exit(m.Run())
}

func listenerKind(port int) *kind {
	return &kind{
		name:    "listener",
		ports:   []int{port},
		fetch:   func(context.Context) (string, error) { return os.Executable() },
		command: func(in *instance) []string { return []string{in.program, "listen", in.addr()} },
		probe:   func(_ context.Context, in *instance) error { return dial(in.addr()) },
	}
}

func dial(addr string) error {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return err
	}
	return conn.Close()
}

func TestPrivateServerDiesWithItsTest(t *testing.T) {
	if os.Getenv("TESTSERVER_HANG") != "" {
		s := startPrivate(t, listenerKind(0))
		s.Pause()
		fmt.Println(s.Addr())
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "TESTSERVER_HANG=1", "TMPDIR="+t.TempDir())
	_, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	line, _ := bufio.NewReader(out).ReadString('\n')
	addr := strings.TrimSpace(line)
	alive := dial(addr)
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
	if alive != nil {
		t.Fatalf("the server never listened at %q: %v", addr, alive)
	}
	for deadline := time.Now().Add(time.Minute); dial(addr) == nil; time.Sleep(probePause) {
		if time.Now().After(deadline) {
			t.Fatal("the server outlived the process that started it")
		}
	}
}

func TestSharedServerStartsAndStops(t *testing.T) {
	port := reservePort(t)
	s := shared{kind: listenerKind(port), dir: filepath.Join(t.TempDir(), "listener")}
	if err := s.start(t.Context(), tethered, io.Discard); err != nil {
		t.Fatal(err)
	}
	if pid, err := s.pid(); pid == 0 || err != nil {
		t.Fatalf("pid = %d, %v while the server runs", pid, err)
	}

	rival := shared{kind: s.kind, dir: t.TempDir()}
	if err := rival.start(t.Context(), tethered, io.Discard); err == nil || !strings.Contains(err.Error(), "is taken") {
		t.Errorf("a start on a taken port gave %v", err)
	}

	if err := s.stop(t.Context(), io.Discard); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(s.dir); dial(loopback(port)) == nil || err == nil {
		t.Error("the server or its data is still there")
	}
}

func TestStalePidIsNotTheServer(t *testing.T) {
	s := shared{kind: listenerKind(0), dir: t.TempDir()}
	if err := writeFile(s.dir, "pid", fmt.Sprint(os.Getpid())); err != nil {
		t.Fatal(err)
	}
	if pid, err := s.pid(); pid != 0 || err != nil {
		t.Errorf("pid = %d, %v, though no server holds the file", pid, err)
	}
}

func TestCacheFillsOnceAndForgetsAFailure(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	_, err := cached(t.Context(), "x", "recipe", func(dir string) error {
		return errors.Join(writeFile(dir, "half", ""), errors.New("cut off"))
	})
	if err == nil {
		t.Fatal("a failed fill gave no error")
	}

	var fills atomic.Int32
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			dir, err := cached(t.Context(), "x", "recipe", func(dir string) error {
				fills.Add(1)
				return writeFile(dir, "whole", "")
			})
			if files, _ := os.ReadDir(dir); err != nil || len(files) != 1 || files[0].Name() != "whole" {
				t.Errorf("got %v, %v", files, err)
			}
		})
	}
	wg.Wait()
	if fills.Load() != 1 {
		t.Errorf("filled %d times", fills.Load())
	}
}

func TestUniqueName(t *testing.T) {
	t.Run("with spaces/和 marks", func(t *testing.T) {
		a, b := UniqueName(t), UniqueName(t)
		if a == b || !regexp.MustCompile(`^[a-z][a-z0-9]+$`).MatchString(a) {
			t.Errorf("got %q and %q", a, b)
		}
	})
}
