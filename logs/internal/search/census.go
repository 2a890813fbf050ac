package search

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/topo/topo/topology"
)

const (
	// maxNewcomers is how many series that have no index yet get a queue each, so that one which cannot start holds up
	// no other. The rest share sharedQueue, so that ever-new systems cost no more than a few during an outage.
	maxNewcomers = 16
	sharedQueue  = "new systems"
)

// A census knows which series have indices, and admits new ones up to MaxSystems.
type census struct {
	store *Store

	// Admission is serial, so that a task cannot overrun MaxSystems. It holds up no series that has indices.
	admitting sync.Mutex
	foreign   map[string]bool // indices that have an address of the sink's, and not its mark
	failure   error           // of a count, which stands for those of the next second
	failed    time.Time

	mu        sync.Mutex
	stems     map[string]bool
	counted   time.Time // when the marks were last read
	newcomers map[string]bool
}

// classify reports whether a series is known to have indices. If not, it returns its queue, or the error of refusal.
// It asks the server nothing.
func (c *census) classify(stem string) (known bool, queue string, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stems[stem] {
		return true, "", nil
	}
	if err := c.refusal(stem); err != nil {
		return false, "", err
	}
	if !c.newcomers[stem] && len(c.newcomers) >= maxNewcomers {
		return false, sharedQueue, nil
	}
	c.newcomers[stem] = true
	return false, stem + "-*", nil
}

// refusal returns an error if a recent count leaves no room for a new series. The caller holds mu.
func (c *census) refusal(stem string) error {
	catchall, count := c.store.stem(c.store.Catchall), len(c.stems)
	if c.stems[catchall] {
		count--
	}
	if stem == catchall || count < c.store.MaxSystems || time.Since(c.counted) > trust {
		return nil
	}
	return topology.Permanent(fmt.Errorf("no indices %s-* for this record's system: the sink has %d systems and its "+
		"max_systems is %d; raise max_systems, or list the systems", stem, count, c.store.MaxSystems))
}

// settled reports whether a series is known to have indices or to be refused, and then gives up its queue.
func (c *census) settled(stem string) (_ bool, refusal error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.stems[stem] {
		if refusal = c.refusal(stem); refusal == nil {
			return false, nil
		}
	}
	delete(c.newcomers, stem)
	return true, refusal
}

// admit returns nil once a series has indices. If it has none and there is room, start must make the first.
func (c *census) admit(ctx context.Context, stem string, start func() error) error {
	c.admitting.Lock()
	defer c.admitting.Unlock()
	if done, refusal := c.settled(stem); done {
		return refusal
	}
	// Other tasks add series too, so one is admitted only on a fresh count. A refusal can rest on an older one.
	if err := c.count(ctx); err != nil {
		return err
	}
	if done, refusal := c.settled(stem); done {
		return refusal
	}
	if err := start(); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stems[stem] = true
	delete(c.newcomers, stem)
	return nil
}

// count lists the series. It reads the marks once in a while, and in between takes any new index for the sink's.
// The caller holds admitting.
func (c *census) count(ctx context.Context) error {
	if time.Since(c.failed) < time.Second {
		return c.failure
	}
	list, readsMarks := c.store.resolve, time.Since(c.counted) > trust/2
	if readsMarks {
		list = c.store.survey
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
