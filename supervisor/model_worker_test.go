package supervisor_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
	"github.com/topo/topo/supervisor"
)

// What a program does, which is its first argument. Every topology is the spout "in" and the bolt "out".
const (
	works        = "works"
	exitsAtOnce  = "exits-at-once"
	neverStarts  = "never-starts"
	crashes      = "crashes"       // at its first input
	blocks       = "blocks"        // likewise
	failsAll     = "fails-all"     // of its inputs
	blocksLater  = "blocks-later"  // after a few seconds of input
	readsNothing = "reads-nothing" // though its source has a backlog
)

const (
	starting   = topov1.WorkerPhase_WORKER_PHASE_STARTING
	standingBy = topov1.WorkerPhase_WORKER_PHASE_STANDING_BY
	running    = topov1.WorkerPhase_WORKER_PHASE_RUNNING
	draining   = topov1.WorkerPhase_WORKER_PHASE_DRAINING
	stopped    = topov1.WorkerPhase_WORKER_PHASE_STOPPED
)

var errReturned = errors.New("it has returned")

// process is one start of a worker. It obeys its orders, and reports what its program would.
type process struct {
	ctx    context.Context
	end    context.CancelCauseFunc
	host   *modelHost
	link   supervisor.Link
	orders *privatepb.Orders
	does   string
	phase  topov1.WorkerPhase

	acked, failed uint64    // by each of its tasks
	pending       bool      // its spouts have values that are not acked
	blocked       time.Time // since when its bolts have been in one call
}

func newProcess(ctx context.Context, h *modelHost, link supervisor.Link) *process {
	orders, program := link.Orders()
	p := &process{host: h, link: link, orders: orders, does: program.GetArgs()[0]}
	p.ctx, p.end = context.WithCancelCause(ctx)
	return p
}

func (p *process) String() string {
	return fmt.Sprintf("%s/%d/%d on %s", p.orders.GetTopology(), p.orders.GetEpoch(), p.orders.GetWorker(), p.orders.GetHostId())
}

func (p *process) hasTasks() bool { return p.phase == running || p.phase == draining }

func (p *process) revision() revisionID {
	return revisionID{p.orders.GetDeployment(), p.orders.GetCheckpoints().GetRevision()}
}

func (p *process) step() {
	m := p.host.m
	p.orders, _ = p.link.Orders()
	switch activity := p.orders.GetActivity(); {
	case p.ctx.Err() != nil, p.does == neverStarts:
		return
	case p.does == exitsAtOnce:
		p.end(errors.New("flag provided but not defined"))
		return
	case activity == topov1.Activity_ACTIVITY_FENCE && m.chance(0.5):
		p.phase = stopped
	case activity == topov1.Activity_ACTIVITY_FENCE:
	case p.phase == topov1.WorkerPhase_WORKER_PHASE_UNSPECIFIED:
		p.phase = starting
	case activity == topov1.Activity_ACTIVITY_STAND_BY:
		p.phase = standingBy
	case activity == topov1.Activity_ACTIVITY_DRAIN:
		p.phase = draining
		if p.blocked.IsZero() && m.chance(0.4) {
			p.phase, p.pending = stopped, false
		}
	case p.phase == running:
		p.work()
	case m.chance(0.6):
		p.phase, m.hasFiles[p.orders.GetHostId()+"/"+p.orders.GetTopology()] = running, true
		check(m.t, os.WriteFile(filepath.Join(p.orders.GetDataDir(), "positions"), nil, 0o600))
	}
	p.link.Report(p.report())
	if p.phase == stopped {
		p.end(errReturned)
	}
}

// work handles the input of one tick. Nothing is acked unless all workers of the epoch run.
func (p *process) work() {
	const batch = 10
	m, peers := p.host.m, 0
	if m.idle[p.orders.GetTopology()] && !p.pending || p.does == readsNothing {
		return
	}
	for _, other := range m.processes() {
		if other.phase == running && other.orders.GetEpoch() == p.orders.GetEpoch() && other.revision() == p.revision() {
			peers++
		}
	}
	p.pending = true
	switch {
	case peers < len(p.orders.GetWorkers()), !p.blocked.IsZero():
	case p.does == crashes:
		p.end(errors.New("panic: index out of range"))
	case p.does == blocks, p.does == blocksLater && p.acked >= 10*batch:
		p.blocked = time.Now()
	case p.does == failsAll:
		p.failed += batch
	default:
		p.acked, p.pending, m.acked[p.revision()] = p.acked+batch, false, true
	}
}

func (p *process) report() *topov1.WorkerReport {
	r := &topov1.WorkerReport{Phase: p.phase, Address: fmt.Sprintf("127.0.0.1:%d", 1+p.orders.GetEpoch())}
	for _, component := range []string{"in", "out"} {
		for i, worker := range p.orders.GetTasks()[component].GetWorkers() {
			if worker != p.orders.GetWorker() || p.phase == starting || p.phase == standingBy {
				continue
			}
			task := &topov1.TaskReport{Component: component, Index: uint32(i), Acked: p.acked, Failed: p.failed}
			if component == "in" {
				p.describeSpout(task)
			} else if !p.blocked.IsZero() {
				task.CallSeconds = time.Since(p.blocked).Seconds()
			}
			r.Tasks = append(r.Tasks, task)
		}
	}
	return r
}

func (p *process) describeSpout(task *topov1.TaskReport) {
	if p.pending {
		task.Pending = 1
	}
	task.Emitted = task.GetAcked() + task.GetFailed() + task.GetPending()
	if p.does == readsNothing && !p.host.m.idle[p.orders.GetTopology()] {
		task.Gauges = map[string]float64{"lag": 1000}
	}
}

func (m *model) processes() (all []*process) {
	for _, h := range m.hosts {
		all = append(all, h.processes...)
	}
	return all
}
