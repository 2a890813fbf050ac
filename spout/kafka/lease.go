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

// A lease is one period of ownership of one partition, in one incarnation of a topic. A partition that is revoked and
// assigned again, or whose topic is re-created, gets a new lease. An ack goes to the lease that delivered the record,
// so a stale ack cannot move the offset of a later lease.
type lease struct {
	partition

	// fault is set by the reader, which then leaves the lease alone until the member has cleared it.
	fault atomic.Pointer[fault]

	// These belong to the member's goroutine.
	committed       int64 // or noOffset
	firstOffset     int64 // the offset at which the lease started
	committedAt     time.Time
	lost            int64 // offsets that the group has lost, during this lease and before it
	coverage        coverage
	lostKnown       bool  // lost includes the count from the group's last commit
	committedBefore int64 // the offset in that commit; set only for a resumed member
	identified      bool  // see [history]
	end             int64 // the end of the log, when last seen
	shortSince      time.Time
	// provisional is set while a start such as Latest has not been committed. Nothing is read until then, because after
	// a crash the start would be chosen again, later, and skip the records that arrived meanwhile.
	provisional bool

	mu         sync.Mutex
	topicID    string
	next       position
	stop       int64 // no record from this offset on is delivered
	accepted   bool  // the leader has answered a fetch from the position
	mayRewind  bool  // until accepted, a truncation may yet move the position before the stop
	closed     bool
	logEnd     logEnd
	tracker    tracker
	runTracker *runTracker // replaces tracker if the member is resumed
}

// deliver puts a batch's records in flight, writes their receipts and advances the position. It returns how many of the
// leading records lie before the stop; the caller drops the rest.
func (l *lease) deliver(b batch, receipts []Receipt) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return 0
	}
	l.accepted = true
	if next := min(b.next, l.stop); next > l.next.offset {
		l.next = position{next, l.next.epochs.with(b.epoch, l.next.offset)}
	}
	records := b.records
	if b.next > l.stop {
		if i := slices.IndexFunc(records, func(r Record) bool { return r.Offset >= l.stop }); i >= 0 {
			records = records[:i]
		}
	}
	if l.runTracker != nil {
		l.runTracker.deliver(l.savedPositionLocked(), records, receipts)
	} else {
		l.tracker.follow(logID{partition: l.partition, topicID: l.topicID})
		l.tracker.deliver(records, receipts)
	}
	return len(records)
}

// move sets the position of a lease that is not being fetched. Records in flight still hold the commit back.
func (l *lease) move(to position) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.runTracker != nil && to.offset < l.next.offset {
		l.runTracker.rewind()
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

// adopt reports whether the lease may belong to the topic with this id. A lease without an id takes this one.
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
	position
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

func (l *lease) finishedLocked() bool { return l.next.offset >= l.stop && (l.accepted || !l.mayRewind) }

// safe returns the position to commit: that of the oldest record in flight or, if there is none, the next to read.
func (l *lease) safe() position {
	l.mu.Lock()
	defer l.mu.Unlock()
	offset := l.tracker.safe(l.next.offset)
	if l.runTracker != nil {
		offset = l.runTracker.safe(l.next.offset)
	}
	return position{offset, l.next.epochs.before(offset)}
}

// busy reports whether any record is in flight.
func (l *lease) busy() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tracker.sweep()
	return len(l.tracker.spans) > 0
}

// savedPosition returns the position as a checkpoint would store it. The member must be resumed.
func (l *lease) savedPosition() savedPosition {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.savedPositionLocked()
}

func (l *lease) savedPositionLocked() savedPosition {
	return savedPosition{logID: logID{l.partition, l.topicID, l.runTracker.generation}, position: l.next, name: l.runTracker.name}
}

// A plan is what the member wants the reader to do. Only its cache changes once it is published.
type plan struct {
	leases   []*lease
	final    bool          // the spout ends when every lease has reached its stop
	err      error         // the spout has failed
	replaced chan struct{} // closed when there is a newer plan

	// These serve CaughtUp, which the runtime calls for every partition several times a second.
	byPartition map[partition]*lease
	logIDs      sync.Map // a cache of parseLogID
}
