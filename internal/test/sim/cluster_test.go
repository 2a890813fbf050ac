package sim

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/topo/topo/internal/base/wait"
)

// hosts is the most workers that a layout has. Worker n always runs on host n.
const hosts = 3

// cluster does for the workers what the control plane would. Only the director calls its methods, but for process.
type cluster struct {
	*world
	dir          string
	bucket       *bucket
	incarnations atomic.Uint64
	replaced     [hosts]atomic.Int32 // how often each host has been lost

	lossesOverAt time.Duration // when every kill and cut so far has been noticed

	epoch      uint64
	layout     layout
	pipes      map[[2]int]*pipe
	ctx        context.Context // of the epoch
	endEpoch   context.CancelFunc
	background sync.WaitGroup
	restarts   sync.WaitGroup

	processes [hosts]atomic.Pointer[process]
}

func newCluster(w *world, dir string) *cluster {
	return &cluster{world: w, dir: dir, bucket: &bucket{objects: map[string][]byte{}, wrote: make(chan struct{}, 1)}}
}

// hostID names the machine that is in a host's place now.
func (c *cluster) hostID(host int) string {
	return fmt.Sprintf("host%d-%d", host, c.replaced[host].Load())
}

func (c *cluster) hostDir(host int) string { return filepath.Join(c.dir, c.hostID(host)) }

func (c *cluster) process(worker int) *process { return c.processes[worker].Load() }

// start begins an epoch.
func (c *cluster) start(l layout) {
	c.epoch++
	c.layout, c.pipes = l, map[[2]int]*pipe{}
	c.ctx, c.endEpoch = context.WithCancel(context.Background())
	for worker := range l.workers {
		c.launch(worker)
		for lower := range worker {
			p := &pipe{cluster: c, ends: [2]int{lower, worker}}
			c.pipes[p.ends] = p
			c.background.Go(func() { p.run(c.ctx) })
		}
	}
}

func (c *cluster) launch(worker int) {
	p, err := c.newProcess(worker)
	if err != nil {
		panic(err) // the scenario is not a valid topology
	}
	c.log.printf("worker %d starts", worker)
	if worker == 0 {
		c.locked(func() { clear(c.preparedUntil) })
	}
	c.processes[worker].Store(p)
	c.background.Go(p.run)
}

// kill kills a worker, unless it is down already, and starts it again after a time.
func (c *cluster) kill(worker int, downFor time.Duration) {
	synctest.Wait() // so that no write to a file is half done
	p := c.process(worker)
	if p.isKilled() {
		return
	}
	p.kill()
	c.restarts.Go(func() {
		<-p.exited
		if wait.Sleep(c.ctx, downFor) {
			c.launch(worker)
		}
	})
}

// lose kills a worker, and starts it again on a machine with an empty disk. Another then adopts its dead letters.
func (c *cluster) lose(worker, adopter int, downFor time.Duration) {
	c.restarts.Wait()
	lost := c.hostID(worker)
	c.kill(worker, downFor)
	c.replaced[worker].Add(1)
	time.Sleep(c.upTo(2*downFor, "adoption", c.now()))
	c.adopt(adopter, lost)
}

// cut breaks the stream between two workers, if they are two.
func (c *cluster) cut(a, b int, lasts time.Duration) {
	if p := c.pipes[[2]int{min(a, b), max(a, b)}]; p != nil {
		p.sever(lasts)
	}
}

// killAll ends the epoch at once.
func (c *cluster) killAll() {
	synctest.Wait()
	for worker := range c.layout.workers {
		c.process(worker).kill()
	}
	c.endEpoch()
	c.restarts.Wait()
	c.background.Wait()
}

// drain ends the epoch in order, and returns what the workers left unfinished.
func (c *cluster) drain() error {
	c.restarts.Wait()
	for worker := range c.layout.workers {
		time.Sleep(c.upTo(c.linkLatency, "order", worker, c.epoch))
		c.process(worker).drain()
	}
	var errs []error
	overdue, cancel := context.WithTimeout(c.ctx, 2*drainTimeout)
	defer cancel()
	for worker := range c.layout.workers {
		select {
		case <-c.process(worker).exited:
			errs = append(errs, c.process(worker).err)
		case <-overdue.Done():
			c.report("no end", "worker %d has ignored the deadline of its drain", worker)
		}
	}
	c.killAll()
	return errors.Join(errs...)
}
