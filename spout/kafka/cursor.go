package kafka

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	noBroker = -1
	// replicaFor is how long the router reads from a follower in the client's rack before it asks the leader again.
	replicaFor = 5 * time.Minute
)

// A cursor is the router's fetch position in one lease, which runs ahead of the delivered position. It does no I/O: its
// methods take a broker's reply, and return the part to queue for the reader, or nil. Only the router's goroutine uses
// it.
type cursor struct {
	lease   *lease
	topicID string
	uuid    [16]byte // the topic's binary id, once metadata has arrived
	at      position
	stop    int64

	broker       int32 // the broker to fetch from, or noBroker until the next metadata
	leader       int32
	leaderEpoch  int32
	replicaUntil time.Time

	// high is the highest high watermark seen, and highEpoch is the epoch of the leader that reported it.
	high      int64
	highEpoch int32

	unverified bool // the leader must confirm that it has the records before the cursor
	elected    bool // the leader has changed since those records were written
	outOfRange bool // a fetch was out of range; the fault is reported after that confirmation
	answered   bool // a fetch reply has been queued for the reader
	ended      bool // the cursor is at its stop, has a fault, or is no longer followed
	busy       bool // a request for the cursor is in flight
	turn       int  // the router's turn when the cursor last received records

	failure      error
	failingSince time.Time
}

func newCursor(l *lease) *cursor {
	now := l.progress()
	offset, _ := now.anchor()
	return &cursor{
		lease: l, topicID: now.topicID, at: position{offset, now.epochs.before(offset)}, stop: now.stop,
		broker: noBroker, leader: noBroker, leaderEpoch: noEpoch, highEpoch: noEpoch,
	}
}

// topicIDOf formats a topic id as librdkafka does.
func topicIDOf(uuid [16]byte) string { return base64.RawStdEncoding.EncodeToString(uuid[:]) }

// epoch returns the newest leader epoch that the cursor has seen.
func (c *cursor) epoch() int32 { return max(c.at.epochs.last(), c.highEpoch) }

// locate applies the partition's metadata.
func (c *cursor) locate(uuid [16]byte, p kmsg.MetadataResponseTopicPartition) *part {
	if id := topicIDOf(uuid); !sameTopic(id, c.topicID) {
		return c.end(fault{})
	} else if id != noTopicID {
		c.topicID = id
	}
	c.uuid = uuid
	if p.Leader < 0 {
		c.fail(kerr.LeaderNotAvailable)
		return nil
	}
	if c.broker != noBroker && p.Leader == c.leader && p.LeaderEpoch == c.leaderEpoch {
		return nil
	}
	// Before Kafka 2.1 the metadata has no epochs, so any interruption may have been an election.
	blind := p.LeaderEpoch == noEpoch
	c.elected = p.LeaderEpoch > c.epoch() || blind && (c.elected || c.leader != noBroker && c.leader != p.Leader)
	c.unverified = c.epoch() != noEpoch && (c.elected || blind)
	c.broker, c.leader, c.leaderEpoch, c.outOfRange = p.Leader, p.Leader, p.LeaderEpoch, false
	return nil
}

// verify applies the leader's reply to OffsetForLeaderEpoch, which says where the cursor's epoch ends in its log.
func (c *cursor) verify(p kmsg.OffsetForLeaderEpochResponseTopicPartition) *part {
	err := kerr.ErrorForCode(p.ErrorCode)
	if kerr.IsRetriable(err) {
		c.fail(err)
		return nil
	}
	if err == nil && p.EndOffset >= 0 { // otherwise the leader does not know, or this client may not ask
		epoch := p.LeaderEpoch
		if epoch == noEpoch { // version 0 of the reply has no epoch
			epoch = c.epoch()
		}
		if at := c.at.epochs.divergence(epoch, p.EndOffset); at < max(c.at.offset, c.high) {
			return c.end(fault{truncation: &truncation{at: at, high: c.high, elected: c.elected}})
		}
	}
	if c.outOfRange {
		return c.end(fault{outOfRange: true})
	}
	c.unverified, c.elected = false, false
	return nil
}

// advance applies the partition's part of a fetch reply.
func (c *cursor) advance(p *kmsg.FetchResponseTopicPartition, now time.Time) *part {
	if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
		return c.refused(err)
	}
	c.failure, c.failingSince = nil, time.Time{}
	if p.PreferredReadReplica >= 0 && p.PreferredReadReplica != c.broker {
		c.broker, c.replicaUntil = p.PreferredReadReplica, now.Add(replicaFor)
		return nil
	}
	if c.broker != c.leader && now.After(c.replicaUntil) {
		c.broker = c.leader
	}
	if c.leaderEpoch != noEpoch {
		c.high, c.highEpoch = max(c.high, p.HighWatermark), c.leaderEpoch
	}

	got := &part{cursor: c, from: c.at.offset, aborted: p.AbortedTransactions}
	whole := 0
	for e, ok := envelopeOf(p.RecordBatches); ok; e, ok = envelopeOf(p.RecordBatches[whole:]) {
		whole, got.records = whole+e.bytes, got.records+e.records
		if e.next > c.at.offset {
			c.at = position{e.next, c.at.epochs.with(e.epoch, c.at.offset)}
		}
	}
	if whole == 0 && c.answered {
		return nil
	}
	got.batches, c.answered, c.ended = p.RecordBatches[:whole], true, c.at.offset >= c.stop
	return got
}

func (c *cursor) refused(err error) *part {
	switch {
	case c.broker != c.leader || kerr.IsRetriable(err) && err != kerr.CorruptMessage: //nolint:errorlint // these are not wrapped
		c.fail(err)
	case err != kerr.OffsetOutOfRange: //nolint:errorlint // as above
		return c.end(fault{err: fmt.Errorf("cannot fetch %v: %w", c.lease, err)})
	case c.epoch() == noEpoch:
		return c.end(fault{outOfRange: true})
	default:
		c.unverified, c.outOfRange = true, true
	}
	return nil
}

// fail records an error, and makes the cursor wait for fresh metadata.
func (c *cursor) fail(err error) {
	c.lease.fetchFailed()
	c.broker, c.failure, c.failingSince = noBroker, err, cmp.Or(c.failingSince, time.Now())
}

func (c *cursor) end(f fault) *part {
	c.ended = true
	return &part{cursor: c, fault: &f}
}
