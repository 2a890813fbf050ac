//go:build linux

package compare

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/topo/topo/internal/test/bench/probe"
	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/testserver"
)

// run is the driver's side of one subject's life.
type run struct {
	subject
	tb          testing.TB
	servers     *servers
	workload    string
	parallelism int
	dir         string
	// progress, if it is set, counts what has been received, in place of the subject.
	progress func() int64
	// onStall, if it is set, is told that the run is given up to be repeated.
	onStall func()

	listener *net.TCPListener
	began    time.Time
	phase    probe.Phase
	probes   []connection
}

type connection struct {
	net.Conn
	answers *json.Decoder
}

func newRun(tb testing.TB, servers *servers, workload string, s subject, parallelism int) *run {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(tb, err)
	r := &run{subject: s, tb: tb, servers: servers, workload: workload, parallelism: parallelism, dir: tb.TempDir(), listener: listener}
	tb.Cleanup(func() {
		_ = listener.Close()
		for _, c := range r.probes {
			_ = c.Close()
		}
	})
	return r
}

// errStalled is in the error of a run whose subject has stopped making progress.
var errStalled = errors.New("stalled")

// How long a subject may take until its first tuple, and then from one to the next.
const startPatience, stallPatience = 2 * time.Minute, 30 * time.Second

// check ends the run if there is an error. That is a failure, unless it is a stall and the run can be repeated.
func (r *run) check(err error) {
	r.tb.Helper()
	if errors.Is(err, errStalled) && r.onStall != nil {
		r.onStall()
		r.tb.Skip(err)
	}
	check(r.tb, err)
}

// start starts the subject, with further flags, and waits for each of its workers.
func (r *run) start(flags ...string) {
	if !r.serial {
		flags = append(flags, "-parallelism="+strconv.Itoa(r.parallelism))
	}
	r.began = time.Now()
	r.launch(r, append(append(flags, "-driver="+r.listener.Addr().String()), r.flags...))
	check(r.tb, r.listener.SetDeadline(time.Now().Add(startPatience)))
	for len(r.probes) < r.workers {
		conn, err := r.listener.Accept()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			err = fmt.Errorf("%w: %d of %d workers have started", errStalled, len(r.probes), r.workers)
		}
		r.check(err)
		r.probes = append(r.probes, connection{conn, json.NewDecoder(conn)})
	}
}

// spawn starts a process in the run's folder. When the run ends, it and its children get the signal.
func (r *run) spawn(stop syscall.Signal, argv ...string) {
	out, err := os.CreateTemp(r.dir, "output")
	check(r.tb, err)
	defer out.Close()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = r.dir, out, out, &syscall.SysProcAttr{Setpgid: true}
	check(r.tb, cmd.Start())
	r.tb.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, stop)
		_ = cmd.Wait() // it ends by the signal
		if text, _ := os.ReadFile(out.Name()); r.tb.Failed() {
			r.tb.Logf("the output of %s ends:\n%s", filepath.Base(argv[0]), text[max(0, len(text)-4000):])
		}
	})
}

// retry runs a command until it succeeds.
func (r *run) retry(argv ...string) {
	poll.Limit(testserver.Patience).UntilNil(r.tb, func() error {
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Dir = r.dir
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
		return nil
	})
}

// sample is the sum of the workers' readings at one moment.
type sample struct {
	probe.Reading
	each   []probe.Reading
	at     time.Time
	cpu    time.Duration
	peakMB float64
}

func (r *run) sample() (s sample) {
	for _, c := range r.probes {
		var one probe.Reading
		check(r.tb, c.SetDeadline(time.Now().Add(testserver.Patience)))
		_, err := fmt.Fprintln(c, r.phase)
		check(r.tb, err)
		check(r.tb, c.answers.Decode(&one))
		s.each, s.Latency = append(s.each, one), append(s.Latency, one.Latency...)
		s.Emitted, s.Acked, s.Failed = s.Emitted+one.Emitted, s.Acked+one.Acked, s.Failed+one.Failed
		s.Sources, s.Received, s.Digest = s.Sources+one.Sources, s.Received+one.Received, s.Digest+one.Digest
	}
	if r.progress != nil {
		s.Received = r.progress()
	}
	s.at = time.Now()
	for _, one := range s.each {
		s.cpu += r.cpuTime(one.Pid)
		s.peakMB += r.peakMB(one.Pid)
	}
	return s
}

// enter tells every worker of a phase.
func (r *run) enter(phase probe.Phase) sample {
	r.phase = phase
	return r.sample()
}

// await takes samples, so far apart, until accept has no objection to one. It gives up once a tuple has failed, or the
// counts have stood still for the given time.
func (r *run) await(pause, patience time.Duration, accept func(sample) error) (sample, error) {
	for moved := r.sample(); ; time.Sleep(pause) {
		s := r.sample()
		if s.Acked != moved.Acked || s.Received != moved.Received {
			moved = s
		}
		switch err := accept(s); {
		case err == nil:
			return s, nil
		case s.Failed > 0:
			return s, fmt.Errorf("%w, and %d failed", err, s.Failed)
		case s.at.Sub(moved.at) > patience:
			return s, fmt.Errorf("%w: %w", errStalled, err)
		}
	}
}

func (r *run) awaitReceived(pause time.Duration, n int64) sample {
	patience := stallPatience
	if n == 1 {
		patience = startPatience
	}
	s, err := r.await(pause, patience, func(s sample) error {
		if s.Received < n {
			return fmt.Errorf("%d of %d tuples have arrived", s.Received, n)
		}
		return nil
	})
	r.check(err)
	return s
}

// cpuTime reads the clock of clock_getcpuclockid(3), which counts all of a process's threads to the nanosecond.
func (r *run) cpuTime(pid int) time.Duration {
	var t unix.Timespec
	check(r.tb, unix.ClockGettime(int32(^pid<<3|2), &t))
	return time.Duration(t.Nano())
}

var peakLine = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

func (r *run) peakMB(pid int) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	check(r.tb, err)
	kib, err := strconv.Atoi(string(peakLine.FindSubmatch(status)[1]))
	check(r.tb, err)
	return float64(kib) * 1024 / 1e6
}
