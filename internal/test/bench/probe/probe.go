// Package probe is the part of a benchmark's subject that reports to the driver, and the data that all subjects share.
// peers/Probe.java is its twin.
//
// Each process of a subject connects to the driver. The driver writes a line with a [Phase], and the process answers
// with a line of JSON, its [Reading]. The process exits when the driver hangs up.
package probe

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"runtime/pprof"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"
)

// Phase is how far a run has come. Every process is in one before any is told the next.
type Phase int32

// The phases.
const (
	Warming  Phase = iota
	Timing         // latencies are recorded
	Checking       // sinks keep Digest up to date
	Stopping       // sources stop, at the end of a cycle through their values
)

// Reading is what one process has done so far.
type Reading struct {
	Pid int
	// Sources counts the source's tasks that have yet to stop. Each adds to Emitted only when it stops.
	Sources, Emitted, Acked, Failed int64
	// Received counts the tuples at the end of the graph. Digest is a sum over them that the driver can work out too.
	Received, Digest int64
	// Latency has the [Quantiles] in nanoseconds, once the run is stopping.
	Latency []int64
}

// Quantiles are the shares of tuples whose latency is reported.
var Quantiles = []float64{0.5, 0.9, 0.99, 0.999}

// Probe holds the figures of a [Reading].
type Probe struct {
	Sources, Emitted, Acked, Failed, Received, Digest atomic.Int64
	// Refresh, if not nil, is called before each reading.
	Refresh func()

	driver  *string
	profile *string
	connect sync.Once
	phase   atomic.Int32

	mu        sync.Mutex
	latencies []int64
}

// New returns a probe, and defines its flags.
func New() *Probe {
	return &Probe{
		driver:  flag.String("driver", "", "the driver's address"),
		profile: flag.String("profile", "", "how the path of a CPU profile of the timed phase starts"),
	}
}

// Connect starts to answer the driver, unless it already does.
func (p *Probe) Connect() {
	p.connect.Do(func() {
		conn, err := net.Dial("tcp", *p.driver)
		if err != nil {
			log.Fatal(err)
		}
		go p.serve(conn)
	})
}

func (p *Probe) serve(conn net.Conn) {
	for lines, out := bufio.NewScanner(conn), json.NewEncoder(conn); lines.Scan(); {
		phase, err := strconv.Atoi(lines.Text())
		if before := p.phase.Swap(int32(phase)); before != int32(phase) && *p.profile != "" {
			p.profileIf(Phase(phase) == Timing)
		}
		if err != nil || out.Encode(p.read()) != nil {
			break
		}
	}
	os.Exit(0)
}

func (p *Probe) profileIf(timing bool) {
	pprof.StopCPUProfile()
	if !timing {
		return
	}
	file, err := os.Create(fmt.Sprintf("%s-%d.prof", *p.profile, os.Getpid()))
	if err == nil {
		err = pprof.StartCPUProfile(file)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func (p *Probe) read() Reading {
	if p.Refresh != nil {
		p.Refresh()
	}
	r := Reading{
		Pid: os.Getpid(), Sources: p.Sources.Load(), Emitted: p.Emitted.Load(), Acked: p.Acked.Load(), Failed: p.Failed.Load(),
		Received: p.Received.Load(), Digest: p.Digest.Load(),
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.Reached(Stopping) && len(p.latencies) > 0 {
		slices.Sort(p.latencies)
		for _, q := range Quantiles {
			r.Latency = append(r.Latency, p.latencies[int(q*float64(len(p.latencies)))])
		}
	}
	return r
}

// Reached reports whether the run is in the given phase or a later one.
func (p *Probe) Reached(phase Phase) bool { return Phase(p.phase.Load()) >= phase }

// Record notes one tuple's latency, if the run is being timed.
func (p *Probe) Record(latency time.Duration) {
	if Phase(p.phase.Load()) == Timing {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.latencies = append(p.latencies, int64(latency))
	}
}

// A Tally is one task's share of Received and Digest. It touches the probe's shared counters once in a [Cycle].
type Tally struct {
	received, digest int64
	_                cpu.CacheLinePad
}

// Count notes one tuple, and what it adds to the digest.
func (t *Tally) Count(p *Probe, digest int64) {
	t.digest += digest
	t.received++
	if t.received == Cycle {
		t.Publish(p)
	}
}

// Publish reports what has been counted. A task calls it when its input is quiet.
func (t *Tally) Publish(p *Probe) {
	p.Digest.Add(t.digest)
	p.Received.Add(t.received)
	t.received, t.digest = 0, 0
}
