package kafka

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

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

	// fault is set by the reader, which then leaves the lease alone until the member has cleared it.
	fault atomic.Pointer[fault]

	// These belong to the member's goroutine.
	committed       int64 // or noOffset
	began           int64 // its first position
	committedAt     time.Time
	lost            int64 // by the group, in this tenure and before it
	coverage        coverage
	lostKnown       bool  // the group's last commit has been read, which has the earlier part
	committedBefore int64 // by a resumed member's predecessor; valid if that has lost any
	identified      bool  // see [history]
	end             int64 // of the log, when last seen
	shortSince      time.Time
	// provisional is that of the beginning. Nothing is read until it has been committed, so that a crash cannot skip
	// what arrived meanwhile.
	provisional bool

	mu       sync.Mutex
	topicID  string
	next     place
	stop     int64 // no record from this offset on is delivered
	accepted bool  // the leader has answered a fetch from the position
	doubtful bool  // until then the position may turn out to lie before the stop
	closed   bool
	logEnd   logEnd
	tracker  tracker
	book     *book // takes the tracker's place if the member is resumed
}

// deliver puts a batch's records in flight and moves the position past it. It returns how many of them are wanted,
// which are the first, and writes their receipts.
func (l *lease) deliver(b batch, receipts []Receipt) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return 0
	}
	l.accepted = true
	if next := min(b.next, l.stop); next > l.next.offset {
		l.next = place{next, l.next.epochs.with(b.epoch, l.next.offset)}
	}
	records := b.records
	if b.next > l.stop {
		if i := slices.IndexFunc(records, func(r Record) bool { return r.Offset >= l.stop }); i >= 0 {
			records = records[:i]
		}
	}
	if l.book != nil {
		l.book.deliver(l.markLocked(), records, receipts)
	} else {
		l.tracker.follow(stretch{partition: l.partition, topicID: l.topicID})
		l.tracker.deliver(records, receipts)
	}
	return len(records)
}

// move sets the position of a lease that is not being fetched. Records in flight still hold the commit back.
func (l *lease) move(to place) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.book != nil && to.offset < l.next.offset {
		l.book.rewind()
	}
	l.next, l.logEnd = to, logEnd{}
}

// stopAt lowers the stop.
func (l *lease) stopAt(offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stop = min(l.stop, offset)
}

// close ends deliveries. Acks still count.
func (l *lease) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
}

// adopt reports whether the lease may be of the topic with this id. It keeps the id if it had none.
func (l *lease) adopt(topicID string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.topicID == noTopicID {
		l.topicID = topicID
	}
	return sameTopic(l.topicID, topicID)
}

// progress is a lease's shared state at one moment.
type progress struct {
	place
	topicID  string
	stop     int64
	accepted bool
	finished bool // it has reached its stop
}

func (l *lease) progress() progress {
	l.mu.Lock()
	defer l.mu.Unlock()
	return progress{l.next, l.topicID, l.stop, l.accepted, l.finishedLocked()}
}

func (l *lease) finishedLocked() bool { return l.next.offset >= l.stop && (l.accepted || !l.doubtful) }

// safe returns the place to commit: that of the oldest record in flight or, if there is none, the position.
func (l *lease) safe() place {
	l.mu.Lock()
	defer l.mu.Unlock()
	offset := l.tracker.safe(l.next.offset)
	if l.book != nil {
		offset = l.book.safe(l.next.offset)
	}
	return place{offset, l.next.epochs.before(offset)}
}

// busy reports whether any record is in flight.
func (l *lease) busy() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.tracker.settled()
}

// mark returns the position of a resumed member's lease.
func (l *lease) mark() mark {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.markLocked()
}

func (l *lease) markLocked() mark {
	return mark{stretch: stretch{l.partition, l.topicID, l.book.generation}, place: l.next, name: l.book.name}
}

// A plan is what the member wants the reader to do. It does not change once it is published.
type plan struct {
	leases   []*lease
	final    bool          // the spout ends when every lease has reached its stop
	err      error         // the spout has failed
	replaced chan struct{} // closed when there is a newer plan
}
