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
	// After a failure the leaders are looked up again, at intervals that grow from the first to the second.
	minRelocate, maxRelocate = 20 * time.Millisecond, time.Second
	// overdueAfter is how late a reply may be before its broker is suspected of no longer leading.
	overdueAfter = 2 * time.Second
	// troubleAfter is how long a partition may fail before that is shown as a problem.
	troubleAfter = 10 * time.Second
)

// A router keeps one call going to each broker that has cursors, while the queue has room. One goroutine owns all its
// state. Each call has a goroutine that only waits for the answer, and hands back a function that applies it.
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

// A broker is the router's dealings with one.
type broker struct {
	cancel   context.CancelFunc // of the call; nil if there is none
	calledAt time.Time
	size     fetchSize
}

func newRouter(f *franzFetcher) *router {
	return &router{franzFetcher: f, brokers: map[int32]*broker{}, answers: make(chan func())}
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

// call runs ask in the background, and then what it returns on the router's goroutine.
func (r *router) call(ctx context.Context, ask func() (apply func())) {
	r.calls.Go(func() {
		apply := ask()
		select {
		case r.answers <- apply:
		case <-ctx.Done():
		}
	})
}

func (r *router) tell(p *part) {
	if p != nil {
		r.queue.put(*p)
	}
}

// failed notes that a call has brought no answer for a cursor.
func (r *router) failed(c *cursor, err error) {
	c.fail(err)
	if franzconfig.RefusedByTLS(err) {
		c.ended = true
		r.queue.put(part{err: fmt.Errorf("%w: %w", errOnlyLibrdkafka, err)})
	}
}

// locateWhenDue asks for the leaders if it is time to, and returns how long until it should be called again.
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

// reviewCalls reports whether some call is overdue, and gives up those that are better made smaller.
func (r *router) reviewCalls() (overdue bool) {
	for _, b := range r.brokers {
		if b.cancel == nil || time.Since(b.calledAt) < r.settings.MaxWait+overdueAfter {
			continue
		}
		overdue = true
		if b.size.ambitious(r.settings) {
			b.size.gaveUp()
			b.cancel()
		}
	}
	return overdue
}

// review reports whether some cursor has no broker, and whether some has failed since its last reply.
func (r *router) review() (lost, failing bool) {
	var trouble *error
	for _, c := range r.cursors {
		lost, failing = lost || c.broker == noBroker, failing || c.failure != nil
		if trouble == nil && c.failure != nil && time.Since(c.failingSince) >= troubleAfter {
			trouble = new(fmt.Errorf("cannot fetch %v: %w", c.lease, c.failure))
		}
	}
	if r.queue.full() { // nothing is being tried
		trouble = nil
	}
	r.trouble.Store(trouble)
	return lost, failing
}

// locate takes the answer to a question about the named topics.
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
			r.tell(c.locate(p.uuid, p.MetadataResponseTopicPartition))
		case c.broker == noBroker:
			r.failed(c, cmp.Or[error](err, refused[c.lease.topic], kerr.UnknownTopicOrPartition))
		}
	}
}

// callBrokers starts a call to each broker that has none, and has cursors.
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
		var ask question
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

func (r *router) callBroker(ctx context.Context, id int32, cursors []*cursor, ask question) {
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
