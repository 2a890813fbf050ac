package sim

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/topo/topo/internal/engine"
	"github.com/topo/topo/internal/recovery"
	"github.com/topo/topo/internal/transport"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const drainTimeout = 30 * time.Second

var errKilled = errors.New("killed")

// process is one life of a worker.
type process struct {
	world       *world
	index       int
	incarnation uint64
	// dir is a link to its host's folder. A kill breaks the link, so that what the goroutines still do reaches no disk.
	dir string

	worker   runner
	endpoint func(peer int) transport.Endpoint

	running  context.Context // ends when it is killed, or has exited
	stop     context.CancelCauseFunc
	draining atomic.Bool
	exited   chan struct{}
	err      error // valid once it has exited
}

// runner is an engine.Worker or a recovery.Worker.
type runner interface {
	Run(context.Context) error
	Drain(timeout time.Duration)
	Reports() []*topov1.TaskReport
	Problems() []*topov1.Problem
	Checkpoints() *topov1.Checkpoints
}

// newProcess prepares a worker of the present layout.
func (c *cluster) newProcess(index int) (*process, error) {
	incarnation := c.incarnations.Add(1)
	p := &process{
		world: c.world, index: index, incarnation: incarnation, exited: make(chan struct{}),
		dir: filepath.Join(c.dir, fmt.Sprint("process", incarnation)),
	}
	p.running, p.stop = context.WithCancelCause(context.Background())
	if err := errors.Join(os.MkdirAll(c.hostDir(index), 0o700), os.Symlink(c.hostDir(index), p.dir)); err != nil {
		return nil, err
	}
	log := c.log.logger().With("worker", index)
	declared, err := engine.Rehearse(p.declare(), p.dir, log)
	if err != nil {
		return nil, err
	}
	cfg := engine.Config{
		Topology: topologyName, Components: declared.Components, Tasks: c.layout.tasks, Self: index, Workers: c.layout.workers,
		DrainTimeout: drainTimeout, MaxLetterBytes: 1 << 30, HostID: c.hostID(index), Dir: p.dir, Log: log,
		LetterBackup: store{bucket: c.bucket, process: p},
		Claim:        func() (string, error) { return "cluster", nil },
	}
	if !c.stateful {
		w, err := engine.New(cfg)
		p.worker, p.endpoint = w, func(peer int) transport.Endpoint { return w.Peer(peer) }
		return p, err
	}
	w, err := recovery.New(recovery.Config{
		Objects: store{bucket: c.bucket, process: p}, Every: c.checkpointEvery,
		Cluster: "cluster", Deployment: "deployment", Epoch: c.epoch,
	}, cfg)
	p.worker, p.endpoint = w, w.Endpoint
	return p, err
}

func (p *process) run() {
	defer close(p.exited)
	p.err = p.worker.Run(p.running)
	if !p.isKilled() {
		p.world.log.printf("worker %d exits: %v", p.index, p.err)
		_, unfinished := errors.AsType[*engine.UnfinishedError](p.err)
		if !p.draining.Load() || p.err != nil && !unfinished {
			p.world.report("worker stopped", "worker %d: %v", p.index, p.err)
		}
	}
	p.stop(nil)
	p.world.locked(func() { p.world.restores += int(p.worker.Checkpoints().GetRestores()) })
}

func (p *process) isKilled() bool { return errors.Is(context.Cause(p.running), errKilled) }

// kill ends the process as SIGKILL would. Its goroutines run on for a moment, but reach nothing outside it.
func (p *process) kill() {
	broken := p.dir + ".broken"
	if err := errors.Join(os.Symlink(os.DevNull, broken), os.Rename(broken, p.dir)); err != nil {
		p.world.report("simulation", "%v", err)
	}
	p.stop(errKilled)
}

func (p *process) drain() {
	p.draining.Store(true)
	p.worker.Drain(drainTimeout)
}
