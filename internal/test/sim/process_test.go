package sim

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/internal/dataplane/recovery"
	"github.com/topo/topo/internal/dataplane/worker"
)

// drainTimeout is longer than all the outages and retries that a drain can meet.
const drainTimeout = 90 * time.Second

// process is one life of a worker.
type process struct {
	world       *world
	index       int
	incarnation uint64
	// dir is a link to its host's folder. A kill breaks the link, so that what the goroutines still do reaches no disk.
	dir string

	worker worker.Runner

	running  context.Context // ends when it is killed, or has exited
	stop     context.CancelFunc
	killed   atomic.Bool
	draining atomic.Bool
	exited   chan struct{}
	err      error // valid once it has exited
}

// newProcess prepares a worker of the present layout.
func (c *cluster) newProcess(index int) (*process, error) {
	incarnation := c.incarnations.Add(1)
	p := &process{
		world: c.world, index: index, incarnation: incarnation, exited: make(chan struct{}),
		dir: filepath.Join(c.dir, fmt.Sprint("process", incarnation)),
	}
	p.running, p.stop = context.WithCancel(context.Background())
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
		LetterBackup: store{bucket: c.bucket, process: p}, Standalone: c.standalone,
		Claim: func() (string, error) { return "cluster", nil },
	}
	var checkpoints *recovery.Config
	if c.stateful {
		checkpoints = &recovery.Config{Objects: store{bucket: c.bucket, process: p}, Every: c.checkpointEvery}
		if !c.standalone {
			checkpoints.Cluster, checkpoints.Deployment, checkpoints.Epoch = "cluster", "deployment", c.epoch
		}
	}
	p.worker, err = worker.NewRunner(cfg, checkpoints)
	return p, err
}

func (p *process) run() {
	defer close(p.exited)
	p.err = p.worker.Run(p.running)
	if !p.isKilled() {
		p.judgeExit()
		p.countRestores()
	}
	p.stop()
}

// countRestores is called once, as the process exits or is killed.
func (p *process) countRestores() {
	restores := int(p.worker.Checkpoints().GetRestores())
	p.world.locked(func() { p.world.restores += restores })
}

// judgeExit reports an exit that nothing has asked for, and a drain that has stood still until its deadline.
func (p *process) judgeExit() {
	w := p.world
	w.log.printf("worker %d exits: %v", p.index, p.err)
	unfinished, isUnfinished := errors.AsType[*engine.UnfinishedError](p.err)
	switch {
	case p.err == nil && (p.draining.Load() || w.standalone && len(w.unacked()) == 0):
	case !isUnfinished || !p.draining.Load():
		w.report("worker stopped", "worker %d: %v", p.index, p.err)
	case unfinished.Timeout > 0 && w.serialTime() == 0:
		w.report("no end", "worker %d: %v", p.index, p.err)
	}
}

func (p *process) isKilled() bool { return p.killed.Load() }

func (p *process) hasExited() bool { return p.running.Err() != nil && !p.isKilled() }

// kill ends the process as SIGKILL would. Its goroutines run on for a moment, but reach nothing outside it.
func (p *process) kill() {
	broken := p.dir + ".broken"
	if err := errors.Join(os.Symlink(os.DevNull, broken), os.Rename(broken, p.dir)); err != nil {
		p.world.report("simulation", "%v", err)
	}
	if p.running.Err() == nil {
		p.countRestores()
	}
	p.killed.Store(true)
	p.stop()
}

func (p *process) drain() {
	p.draining.Store(true)
	p.worker.Drain(drainTimeout)
}
