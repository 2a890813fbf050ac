package search

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/topo/topo/topology"
)

const (
	// maxPending is how many series that have no index yet get a queue each, so
	// that a series that cannot start delays no other. The rest share
	// sharedQueue, which bounds the queues when records keep naming new systems
	// during an outage.
	maxPending  = 16
	sharedQueue = "new systems"
)

// An admission tracks which series have indices, and admits new series up to
// MaxSystems.
type admission struct {
	store *Store

	// admitting makes admission serial, so that a task cannot exceed MaxSystems.
	// A series that has indices never waits for it.
	admitting sync.Mutex
	foreign   map[string]bool // indices that are named like the sink's, but lack its mark
	failure   error           // of the last count; counts within the next second return it too
	failed    time.Time

	mu      sync.Mutex
	stems   map[string]bool
	counted time.Time // when the marks were last read
	pending map[string]bool
}

// classify reports whether a series is known to have indices. If not, it
// returns the series' queue, or the error with which the series is refused. It
// makes no request.
func (c *admission) classify(stem string) (known bool, queue string, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stems[stem] {
		return true, "", nil
	}
	if err := c.refusal(stem); err != nil {
		return false, "", err
	}
	if !c.pending[stem] && len(c.pending) >= maxPending {
		return false, sharedQueue, nil
	}
	c.pending[stem] = true
	return false, stem + "-*", nil
}

// refusal returns an error if a recent count leaves no room for a new series. The caller holds mu.
func (c *admission) refusal(stem string) error {
	catchall, count := c.store.stem(c.store.Catchall), len(c.stems)
	if c.stems[catchall] {
		count--
	}
	if stem == catchall || count < c.store.MaxSystems || time.Since(c.counted) > cacheTTL {
		return nil
	}
	return topology.Permanent(fmt.Errorf("no indices %s-* for this record's system: the sink has %d systems and its "+
		"max_systems is %d; raise max_systems, or list the systems", stem, count, c.store.MaxSystems))
}

// decided reports whether a series is known to have indices or to be refused.
// If so, the series' own queue is released.
func (c *admission) decided(stem string) (_ bool, refusal error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.stems[stem] {
		if refusal = c.refusal(stem); refusal == nil {
			return false, nil
		}
	}
	delete(c.pending, stem)
	return true, refusal
}

// admit returns nil once a series has indices. If it has none and there is room
// for it, admit calls start, which must create the first index.
func (c *admission) admit(ctx context.Context, stem string, start func() error) error {
	c.admitting.Lock()
	defer c.admitting.Unlock()
	if done, refusal := c.decided(stem); done {
		return refusal
	}
	// Other tasks add series too, so admitting a series needs a fresh count. An
	// older count is enough to refuse one.
	if err := c.count(ctx); err != nil {
		return err
	}
	if done, refusal := c.decided(stem); done {
		return refusal
	}
	if err := start(); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stems[stem] = true
	delete(c.pending, stem)
	return nil
}

// count lists the series on the server. Reading the indices' marks is costly,
// so count does that only now and then, and in between assumes that any new
// index is the sink's. The caller holds admitting.
func (c *admission) count(ctx context.Context) error {
	if time.Since(c.failed) < time.Second {
		return c.failure
	}
	list, readsMarks := c.store.resolve, time.Since(c.counted) > cacheTTL/2
	if readsMarks {
		list = c.store.inspect
	}
	indices, err := list(ctx, c.store.prefix+"*")
	if err != nil {
		c.failure, c.failed = err, time.Now()
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if readsMarks {
		c.foreign, c.counted = map[string]bool{}, time.Now()
	}
	c.stems = map[string]bool{}
	for _, ix := range indices {
		if readsMarks && !ix.marked {
			c.foreign[ix.Name] = true
		}
		if !c.foreign[ix.Name] {
			c.stems[ix.stem] = true
		}
	}
	return nil
}
