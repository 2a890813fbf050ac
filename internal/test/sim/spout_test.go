package sim

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/topology"
)

// spout reads its share of a source's partitions.
type spout struct {
	*source
	process *process
	resumed bool

	mu      sync.Mutex
	cursors []*cursor // the one whose turn it is comes first
}

type cursor struct {
	*partition
	next int
}

// tellingSpout is a spout that knows when a partition has nothing to read.
type tellingSpout struct{ *spout }

func (p *process) addSpout(t *topology.Topology, src *source) topology.Stream[event] {
	var options []topology.Option
	if p.world.stateful {
		options = append(options, topology.Watermarks(timeOf, src.delay), topology.IdleAfter(p.world.idleAfter))
	}
	if src.maxPending > 0 {
		options = append(options, topology.MaxPending(src.maxPending))
	}
	build := func(_ context.Context, task topology.Task) (topology.Spout[event, topology.Position], error) {
		s := &spout{source: src, process: p}
		for i := task.Index(); i < len(src.partitions); i += task.Count() {
			s.cursors = append(s.cursors, &cursor{src.partitions[i], p.world.committed(src.partitions[i])})
		}
		if src.tellsCaughtUp {
			return tellingSpout{s}, nil
		}
		return s, nil
	}
	return topology.AddSpout(t, src.name, build, options...)
}

// committed is the offset of a partition's first record that has not been acked.
func (w *world) committed(p *partition) (offset int) {
	w.locked(func() {
		for offset < len(p.records) && w.acked[p.records[offset].ID] {
			offset++
		}
	})
	return offset
}

func (s *spout) Resume(_ context.Context, saved map[string]int64) (map[string]int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.resumed = true
	own := map[string]int64{}
	for _, c := range s.cursors {
		own[c.name] = saved[c.name]
		if int(saved[c.name]) < c.next && !s.process.isKilled() {
			s.process.world.report("early ack", "%s resumes at %d, and was acked up to %d", c.name, saved[c.name], c.next)
		}
		c.next = int(saved[c.name])
		s.process.commit(c.records[:c.next])
	}
	return own, nil
}

func (s *spout) Ack(at topology.Position) {
	p := s.partitions[slices.IndexFunc(s.partitions, func(p *partition) bool { return p.name == at.Partition })]
	if s.resumed {
		s.process.commit(p.records[:at.Next])
	} else {
		s.process.commit(p.records[at.Next-1 : at.Next])
	}
}

func (s *spout) Next(ctx context.Context) (event, topology.Position, error) {
	w := s.process.world
	for pause := s.pause; pause == 0 || wait.Sleep(ctx, pause); {
		if e, at, ok := s.take(); ok {
			w.locked(func() { w.lastCall = w.now() })
			return e, at, nil
		}
		next, away := s.outlook()
		switch {
		case away && !s.blocks:
			return event{}, topology.Position{}, topology.Unavailable(errors.New("the partition has no leader"))
		case next == never && !w.endless:
			return event{}, topology.Position{}, io.EOF
		}
		pause = max(next-w.now(), ms)
	}
	return event{}, topology.Position{}, ctx.Err()
}

// never is later than the end of any run.
const never = 24 * time.Hour

// take returns a record that can be read now.
func (s *spout) take() (event, topology.Position, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.process.world.now()
	for i, c := range s.cursors {
		if _, away := c.outages.at(now); away || !c.hasRecord(now) {
			continue
		}
		c.next++
		if !s.greedy {
			s.cursors = append(slices.Delete(s.cursors, i, i+1), c)
		}
		return c.records[c.next-1].event, topology.Position{Partition: c.name, Next: int64(c.next)}, true
	}
	return event{}, topology.Position{}, false
}

func (c *cursor) hasRecord(now time.Duration) bool {
	return c.next < len(c.records) && c.records[c.next].arrives <= now
}

// outlook says when there may next be a record, and whether an outage keeps any back.
func (s *spout) outlook() (next time.Duration, away bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next = never
	for _, c := range s.cursors {
		if c.next < len(c.records) {
			outage, inOutage := c.outages.at(s.process.world.now())
			next, away = min(next, max(c.records[c.next].arrives, outage.to)), away || inOutage
		}
	}
	return next, away
}

func (s tellingSpout) CaughtUp(partition string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.process.world.now()
	return slices.ContainsFunc(s.cursors, func(c *cursor) bool {
		_, away := c.outages.at(now)
		return c.name == partition && !away && !c.hasRecord(now)
	})
}
