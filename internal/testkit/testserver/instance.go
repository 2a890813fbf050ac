package testserver

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	readyTimeout = 5 * time.Minute // generous: a busy machine can slow a JVM's start tenfold
	probeTimeout = 5 * time.Second
	probePause   = 200 * time.Millisecond
)

// An instance is one server's program, folder and ports. It outlives the processes that serve it.
type instance struct {
	kind    *kind
	program string // the folder from kind.fetch
	dir     string // settings, data and log
	ports   []int
}

// newInstance fetches the program, empties dir, and sets it up.
func newInstance(ctx context.Context, k *kind, dir string, ports []int) (*instance, error) {
	program, err := k.fetch(ctx)
	if err != nil {
		return nil, err
	}
	if err := emptyDir(dir); err != nil {
		return nil, err
	}
	in := &instance{kind: k, program: program, dir: dir, ports: ports}
	if k.setUp != nil {
		if err := k.setUp(ctx, in); err != nil {
			return nil, fmt.Errorf("set up %s: %w", k.name, err)
		}
	}
	return in, nil
}

func (in *instance) addr() string { return loopback(in.ports[0]) }

func (in *instance) logPath() string { return filepath.Join(in.dir, "server.log") }

// logTail returns the last lines of the server's output, for an error message.
func (in *instance) logTail() string {
	log, err := os.ReadFile(in.logPath())
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(string(log), "\n")
	return strings.Join(lines[max(0, len(lines)-40):], "\n")
}

// A lifetime says whether a server outlives the process that starts it.
type lifetime bool

const (
	detached lifetime = false
	tethered lifetime = true
)

// tetherScript execs the server, and leaves a watcher that kills their process group when descriptor 3 reaches EOF.
// That descriptor is a pipe from the parent, which the kernel closes however the parent dies.
const tetherScript = `(read -r _ <&3; kill -KILL 0) 4<&- & exec "$@" 3<&-`

// A process is a running server, in a session of its own.
type process struct {
	*os.Process
	exited chan struct{} // closed when the process has been reaped
}

// launch starts the server. If inherit is not nil, the server holds that file open for as long as it lives.
func (in *instance) launch(life lifetime, inherit *os.File) (*process, error) {
	if err := checkFree(in.ports...); err != nil {
		return nil, fmt.Errorf("start %s: %w", in.kind.name, err)
	}
	log, err := os.OpenFile(in.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	watched, tether, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer watched.Close()

	argv := in.kind.command(in)
	if life == tethered {
		argv = append([]string{"sh", "-c", tetherScript, "sh"}, argv...)
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = in.dir, log, log
	cmd.ExtraFiles = []*os.File{watched, inherit}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		_ = tether.Close()
		return nil, fmt.Errorf("start %s: %w", in.kind.name, err)
	}
	p := &process{Process: cmd.Process, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // a server ends by a signal, or else its log has the reason
		_ = tether.Close()
		close(p.exited)
	}()
	return p, nil
}

// kill kills the process group, if the process still runs, and waits for the process.
func (p *process) kill() {
	select {
	case <-p.exited:
	default:
		_ = syscall.Kill(-p.Pid, syscall.SIGKILL)
		<-p.exited
	}
}

// signal signals the server's own process. That is p, unless the kind has a pidFile because p is only a launcher.
func (in *instance) signal(p *process, sig syscall.Signal) error {
	if in.kind.pidFile == "" {
		return p.Signal(sig)
	}
	text, err := os.ReadFile(filepath.Join(in.dir, in.kind.pidFile))
	if err != nil {
		return err
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if group, _ := syscall.Getpgid(pid); err != nil || group != p.Pid {
		return fmt.Errorf("%s does not name a process of the server's", in.kind.pidFile)
	}
	return syscall.Kill(pid, sig)
}

// awaitReady probes the server until it answers, and kills it if it never does.
func (in *instance) awaitReady(ctx context.Context, p *process) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	for {
		err := in.probe(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(probePause):
		case <-p.exited:
			return fmt.Errorf("%s exited while starting; %s ends:\n%s", in.kind.name, in.logPath(), in.logTail())
		case <-ctx.Done():
			p.kill()
			return fmt.Errorf("%s did not become ready (%w): %w; %s ends:\n%s",
				in.kind.name, ctx.Err(), err, in.logPath(), in.logTail())
		}
	}
}

func (in *instance) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return in.kind.probe(ctx, in)
}

// sendProbe sends a request on a new TCP connection, and returns the reply. The connection is closed when ctx ends.
func sendProbe(ctx context.Context, addr string, request []byte) (io.Reader, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	_, err = conn.Write(request)
	return conn, err
}

// probeHTTP returns a probe that succeeds once the path answers with status 200.
func probeHTTP(path string) func(context.Context, *instance) error {
	return func(ctx context.Context, in *instance) error {
		return get(ctx, http.DefaultClient, "http://"+in.addr()+path)
	}
}

// get returns nil if the URL answers with status 200.
func get(ctx context.Context, client *http.Client, url string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	req.Close = true
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s", req.URL.Path, resp.Status)
	}
	return nil
}

// java returns a command line for a JVM that listens on IPv4 only and leaves nothing behind when it is killed.
func java(args ...string) []string {
	return append([]string{"java", "-Djava.net.preferIPv4Stack=true", "-XX:-UsePerfData"}, args...)
}
