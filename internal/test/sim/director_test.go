package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// quietFor is longer than any back-off, timer or held input. A topology that makes no call for so long has none left.
	quietFor = 12 * time.Second
	// patience is how long a run may take once its last record has arrived, and its last outage and incident are over.
	patience = 2 * time.Minute
)

// play runs the scenario to its end, and reports whether it has got there.
func (c *cluster) play() bool {
	c.start(c.first)
	for _, step := range c.script {
		time.Sleep(step.after)
		if step.kind == settleAndFix && !c.settle() {
			return false
		}
		c.perform(step)
	}
	if !c.settle() {
		return false
	}
	if err := c.drain(); err != nil {
		c.report("no end", "the last drain: %v", err)
		return false
	}
	return true
}

func (c *cluster) perform(step incident) {
	if step.kind == killAtWrite {
		c.bucket.awaitWrite(c.checkpointEvery)
	}
	c.log.printf("%s", step)
	worker, other := step.worker%c.layout.workers, step.other%c.layout.workers
	switch step.kind {
	case killWorker, killAtWrite:
		c.allowForLoss()
		c.kill(worker, step.lasts)
	case loseHost:
		c.allowForLoss()
		c.lose(worker, other, step.lasts)
	case cutStream:
		c.allowForLoss()
		c.cut(worker, other, step.lasts)
	case killAndScale:
		c.killAll()
		c.start(step.layout)
	case drainAndScale, fixAndReplay:
		if c.drain() != nil { // a worker has left before the others, as one does that has not begun yet
			c.allowForLoss()
		}
		if step.kind == fixAndReplay {
			c.fix()
		}
		c.start(step.layout)
	case settleAndFix:
		c.fix()
	}
	if step.kind == replayLetters || step.kind == fixAndReplay || step.kind == settleAndFix {
		c.replay()
	}
}

// allowForLoss allows the restores of one kill or cut. Each worker notices a loss by itself, and can end an attempt.
func (c *cluster) allowForLoss() {
	c.lossesOverAt = c.now() + longestSilence
	c.locked(func() { c.allowedRestores += c.layout.workers - 1 })
}

func (c *cluster) fix() { c.locked(func() { c.fixed = true }) }

// settle waits until the topology has done all that it has to do. If it never does, settle stops it and returns false.
func (c *cluster) settle() bool {
	c.restarts.Wait()
	from := max(c.now(), c.calmFrom(), c.lossesOverAt)
	for ; c.now() < from+patience+c.serialTime(); time.Sleep(time.Second) {
		if c.standalone && c.process(0).hasExited() && c.handOver() > 0 { // a replay waits for the next run
			c.launch(0)
		}
		var lastCall time.Duration
		c.locked(func() { lastCall = c.lastCall })
		if c.now() >= max(from, lastCall)+quietFor && len(c.unacked()) == 0 && c.handOver() == 0 {
			return true
		}
	}
	c.report("no end", "after %s: unacked %v, %d dead letters queued; %s", c.now(), c.unacked(), c.handOver(), c.problems())
	c.killAll()
	return false
}

// serialTime is how much longer a run may take because stages hold one input at a time.
func (w *world) serialTime() (total time.Duration) {
	w.locked(func() {
		for st := range w.serial {
			if st.holds() {
				total += time.Duration(w.events) * (st.takes + holderTick)
			}
		}
	})
	return total
}

// calmFrom is the time from which no record arrives, and nothing is away.
func (s *scenario) calmFrom() (at time.Duration) {
	outages := slices.Clone(s.storeOutages)
	for _, st := range s.stages {
		outages = append(outages, st.outages...)
	}
	for _, src := range s.sources {
		for _, p := range src.partitions {
			outages = append(outages, p.outages...)
			at = max(at, p.records[len(p.records)-1].arrives)
		}
	}
	for _, outage := range outages {
		at = max(at, outage.to)
	}
	return at
}

// unacked names the partitions that are not committed to their ends.
func (w *world) unacked() (left []string) {
	for _, src := range w.sources {
		for _, p := range src.partitions {
			if offset := w.committed(p); offset < len(p.records) {
				left = append(left, fmt.Sprintf("%s from event %d", p.name, p.records[offset].ID))
			}
		}
	}
	return left
}

// problems is what the workers' status shows.
func (c *cluster) problems() string {
	var lines []string
	for worker := range c.layout.workers {
		w := c.process(worker).worker
		problems := w.Problems()
		for _, task := range w.Reports() {
			problems = append(problems, task.GetProblems()...)
		}
		for _, p := range problems {
			lines = append(lines, fmt.Sprintf("worker %d: %s: %s", worker, p.GetSubject(), p.GetError()))
		}
	}
	return strings.Join(lines, "; ")
}
