package kafka

import (
	"errors"
	"fmt"
	"sync"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

type partition struct {
	topic string
	index int32
}

func partitionOf(tp rdkafka.TopicPartition) partition { return partition{*tp.Topic, tp.Partition} }

func (p partition) at(offset int64) rdkafka.TopicPartition {
	return rdkafka.TopicPartition{Topic: &p.topic, Partition: p.index, Offset: rdkafka.Offset(offset)}
}

func (p partition) String() string { return fmt.Sprintf("%s[%d]", p.topic, p.index) }

// noOffset stands for an offset that the group does not have.
const noOffset = -1

// A lease is one tenure of one partition of one incarnation of a topic. A partition that is revoked and given back, or
// whose topic is re-created, gets a new lease. An ack goes to the lease that delivered the record, so a stale one
// cannot move the offset of a later tenure.
type lease struct {
	partition
	stop int64 // no record from this offset on is delivered

	cumulative *cumulative // nil unless the member is resumed

	// These belong to the member's goroutine.
	topicID   string
	committed int64 // or noOffset
	end       int64 // of the log, when last seen
	// provisional is set while the start would come out later if it were chosen again, as Latest does. Nothing is read
	// until it has been committed, so that a crash cannot skip what arrived meanwhile.
	provisional bool

	mu      sync.Mutex
	tracker tracker
	closed  bool
}

var (
	errNotWanted = errors.New("the lease is closed or has reached its stop")
	errRewound   = errors.New("the offsets went backwards")
)

// deliver puts a record in flight, unless it returns an error.
func (l *lease) deliver(offset int64) (Receipt, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.closed || offset >= l.stop:
		return Receipt{}, errNotWanted
	case offset < l.tracker.next:
		return Receipt{}, errRewound
	case l.cumulative != nil:
		l.tracker.skipTo(offset + 1)
		l.cumulative.delivered = offset + 1
		return Receipt{lease: l, next: offset + 1}, nil
	}
	return Receipt{lease: l, slot: l.tracker.deliver(offset)}, nil
}

func (l *lease) ack(r Receipt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cumulative != nil {
		l.cumulative.acked = r.next
	} else {
		l.tracker.ack(r.slot)
	}
}

// skipTo passes over offsets that hold no record. It does nothing once the lease is closed, since deliver may have
// refused records below offset.
func (l *lease) skipTo(offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed {
		l.tracker.skipTo(min(offset, l.stop))
	}
}

// close ends deliveries. Acks still count.
func (l *lease) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
}

// next returns the offset to read from.
func (l *lease) next() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tracker.next
}

// safe returns the offset to commit.
func (l *lease) safe() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cumulative != nil {
		return l.cumulative.safe(l.tracker.next)
	}
	return l.tracker.safe()
}

// busy reports whether any record is in flight.
func (l *lease) busy() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.tracker.settled()
}

// A plan is what the member wants the reader to do. It does not change once it is published.
type plan struct {
	leases   []*lease
	final    bool          // the spout ends when every lease has reached its stop
	err      error         // the spout has failed
	replaced chan struct{} // closed when there is a newer plan
}
