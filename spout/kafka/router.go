package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topo/topo/spout/kafka/internal/franzconfig"
)

const (
	// After a failure the leaders are looked up again, with a back-off from minRelocate to maxRelocate.
	minRelocate, maxRelocate = 20 * time.Millisecond, time.Second
	// overdueAfter is how late a reply may be before its broker is suspected of no longer leading.
	overdueAfter = 2 * time.Second
	// reportAfter is how long a partition may fail before that is shown as a problem.
	reportAfter = 10 * time.Second
)

// A router keeps one request in flight to each broker that has cursors, while the queue has room. One goroutine owns
// all its state. Each request has a goroutine that only waits for the reply, and sends back a function that applies it.
type router struct {
	*franzFetcher
	cursors  []*cursor
	brokers  map[int32]*broker
	answers  chan func()
	calls    sync.WaitGroup
	turn     int
	locating bool
	located  time.Time // when the last metadata came, or failed to
	backoff  time.Duration
}

// A broker is the router's state for one Kafka broker.
type broker struct {
	cancel   context.CancelFunc // cancels the request in flight; nil if there is none
	calledAt time.Time
	size     fetchSize
}

func (r *router) run(ctx context.Context) {
	defer r.calls.Wait()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		r.cursors = slices.DeleteFunc(r.cursors, func(c *cursor) bool { return c.ended })
		r.callBrokers(ctx)
		timer.Reset(r.locateWhenDue(ctx))
		select {
		case apply := <-r.answers:
			apply()
		case cursors := <-r.followed:
			r.replace(cursors)
		case <-r.queue.drained:
		case <-timer.C:
		case <-ctx.Done():
			return
		}
	}
}

func (r *router) replace(cursors []*cursor) {
	kept := make(map[*cursor]bool, len(cursors))
	for _, c := range cursors {
		kept[c] = true
	}
	for _, c := range r.cursors {
		c.ended = c.ended || !kept[c]
	}
	r.cursors, r.backoff = cursors, 0
}

// call runs ask in the background, and then runs the function that ask returns on the router's goroutine.
func (r *router) call(ctx context.Context, ask func() (apply func())) {
	r.calls.Go(func() {
		apply := ask()
		select {
		case r.answers <- apply:
		case <-ctx.Done():
		}
	})
}

func (r *router) enqueue(p *part) {
	if p != nil {
		r.queue.put(*p)
	}
}

// failed records that a request brought no answer for a cursor.
func (r *router) failed(c *cursor, err error) {
	c.fail(err)
	if franzconfig.RefusedByTLS(err) {
		c.ended = true
		r.queue.put(part{err: fmt.Errorf("%w: %w", errOnlyLibrdkafka, err)})
	}
}

// locateWhenDue requests metadata if that is due, and returns how long to wait before calling it again.
func (r *router) locateWhenDue(ctx context.Context) time.Duration {
	const never = time.Hour
	overdue := r.reviewCalls()
	lost, failing := r.review()
	if !failing {
		r.backoff = 0
	}
	if len(r.cursors) == 0 {
		return never
	} else if r.locating {
		return overdueAfter
	}
	every := never
	if r.settings.RefreshEvery > 0 {
		every = r.settings.RefreshEvery
	}
	if overdue {
		every = min(every, maxRelocate)
	}
	if lost {
		every = r.backoff
	}
	if wait := every - time.Since(r.located); wait > 0 {
		return min(wait, overdueAfter)
	}

	names := map[string]bool{}
	for _, c := range r.cursors {
		names[c.lease.topic] = true
	}
	r.locating, r.backoff = true, min(max(2*r.backoff, minRelocate), maxRelocate)
	r.call(ctx, func() func() {
		reply, err := r.metadata(ctx, slices.Collect(maps.Keys(names)))
		return func() { r.locate(names, reply, err) }
	})
	return overdueAfter
}

// reviewCalls reports whether some request is overdue, and cancels the overdue fetches that should be retried smaller.
func (r *router) reviewCalls() (overdue bool) {
	for _, b := range r.brokers {
		if b.cancel == nil || time.Since(b.calledAt) < r.settings.MaxWait+overdueAfter {
			continue
		}
		overdue = true
		if b.size.hasGrown(r.settings) {
			b.size.timedOut()
			b.cancel()
		}
	}
	return overdue
}

// review reports whether some cursor has no broker, and whether some cursor has failed since its last reply. It also
// publishes a failure that has lasted for reportAfter.
func (r *router) review() (lost, failing bool) {
	var lastingErr *error
	for _, c := range r.cursors {
		lost, failing = lost || c.broker == noBroker, failing || c.failure != nil
		if lastingErr == nil && c.failure != nil && time.Since(c.failingSince) >= reportAfter {
			lastingErr = new(fmt.Errorf("cannot fetch %v: %w", c.lease, c.failure))
		}
	}
	if r.queue.full() { // no fetch is being attempted, so the failure may be over
		lastingErr = nil
	}
	r.lastingErr.Store(lastingErr)
	return lost, failing
}

// locate applies the metadata reply for the named topics.
func (r *router) locate(names map[string]bool, reply *kmsg.MetadataResponse, err error) {
	r.locating, r.located = false, time.Now()
	type located struct {
		uuid [16]byte
		kmsg.MetadataResponseTopicPartition
	}
	found, refused := map[partition]located{}, map[string]error{}
	for _, t := range cmp.Or(reply, &kmsg.MetadataResponse{}).Topics {
		name := *cmp.Or(t.Topic, new(""))
		refused[name] = kerr.ErrorForCode(t.ErrorCode)
		for _, p := range t.Partitions {
			found[partition{name, p.Partition}] = located{t.TopicID, p}
		}
	}
	for _, c := range r.cursors {
		p, ok := found[c.lease.partition]
		switch {
		case c.ended || !names[c.lease.topic]:
		case c.busy:
			if ok && p.Leader != c.leader { // a host that has lost its power never closes the connection
				r.brokers[c.broker].cancel()
			}
		case ok:
			r.enqueue(c.locate(p.uuid, p.MetadataResponseTopicPartition))
		case c.broker == noBroker:
			r.failed(c, cmp.Or[error](err, refused[c.lease.topic], kerr.UnknownTopicOrPartition))
		}
	}
}

// callBrokers starts a request to each broker that has cursors and no request in flight.
func (r *router) callBrokers(ctx context.Context) {
	if r.queue.full() {
		return
	}
	ready := map[int32][]*cursor{}
	for _, c := range r.cursors {
		if c.broker != noBroker {
			ready[c.broker] = append(ready[c.broker], c)
		}
	}
	for id, cursors := range ready {
		b := cmp.Or(r.brokers[id], new(broker))
		r.brokers[id] = b
		if b.cancel != nil {
			continue
		}
		var ask brokerRequest
		if slices.ContainsFunc(cursors, func(c *cursor) bool { return c.unverified }) {
			cursors = slices.DeleteFunc(cursors, func(c *cursor) bool { return !c.unverified })
			ask = r.verification(cursors)
		} else {
			ask = r.fetching(b, cursors, len(ready))
		}
		r.callBroker(ctx, id, cursors, ask)
	}
}

var errOmitted = errors.New("the broker's reply leaves the partition out")

func (r *router) callBroker(ctx context.Context, id int32, cursors []*cursor, ask brokerRequest) {
	b := r.brokers[id]
	var call context.Context
	call, b.cancel = context.WithCancel(ctx)
	b.calledAt = time.Now()
	for _, c := range cursors {
		c.busy = true
	}
	r.call(ctx, func() func() {
		apply, err := ask(call, r.client.Broker(int(id)))
		return func() {
			b.cancel()
			b.cancel = nil
			if apply != nil {
				apply()
			}
			for _, c := range cursors {
				if c.busy && !c.ended {
					r.failed(c, cmp.Or(err, errOmitted))
				}
				c.busy = false
			}
		}
	})
}
