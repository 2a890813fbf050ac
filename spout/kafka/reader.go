package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// errOutOfRange is a failed fetch that moving the position, or a new lease, mends.
var errOutOfRange = errors.New("a position is outside its log")

// A reader fetches the records of the member's plan. It has no goroutine and no queue beside librdkafka's.
//
// Each plan gets a new client, which starts at the leases' own positions. Plans change seldom, and this way nothing
// that librdkafka has queued or cached, about a revoked partition or a deleted topic, can reach a later lease.
type reader struct {
	member *member
	plan   *plan
	client *client              // nil if there is nothing to read, or fetching has failed
	unread map[partition]*lease // the plan's leases that have not reached their stop

	confirmedAt time.Time // see confirmed
}

func (r *reader) next(ctx context.Context) (Record, Receipt, error) {
	for ctx.Err() == nil {
		if p := r.member.plan.Load(); p != r.plan {
			if err := r.follow(p); err != nil {
				return Record{}, Receipt{}, err
			}
		}
		if r.plan.final && len(r.unread) == 0 {
			return Record{}, Receipt{}, io.EOF
		}
		if r.client == nil {
			select {
			case <-r.plan.replaced:
			case <-ctx.Done():
			}
			continue
		}
		switch event := r.client.Poll(int(pollFor.Milliseconds())).(type) {
		case *rdkafka.Message:
			if r.member.resumed() && !r.confirmed(ctx) {
				continue
			}
			if receipt, ok := r.onRecord(event); ok {
				return recordOf(event), receipt, nil
			}
		case rdkafka.PartitionEOF:
			// A log may end in transaction markers and aborted records, which only this event gets the position past.
			if l := r.unread[partitionOf(rdkafka.TopicPartition(event))]; l != nil {
				r.reached(l, int64(event.Offset))
			}
		case rdkafka.Error:
			r.onError(event)
		}
	}
	return Record{}, Receipt{}, ctx.Err()
}

func (r *reader) follow(p *plan) error {
	r.close()
	if p.err != nil {
		return p.err
	}
	r.unread = make(map[partition]*lease, len(p.leases))
	var positions []rdkafka.TopicPartition
	for _, l := range p.leases {
		if next := l.next(); next < l.stop {
			r.unread[l.partition] = l
			positions = append(positions, l.at(next))
		}
	}
	if len(positions) > 0 {
		var err error
		if r.client, err = newClient(r.member.cfg, "", r.member.log); err != nil {
			return err
		}
		if err := r.client.Assign(positions); err != nil {
			return fmt.Errorf("kafka: start fetching: %w", err)
		}
	}
	r.plan, r.confirmedAt = p, time.Time{}
	return nil
}

// onRecord reports whether the record is to be delivered.
func (r *reader) onRecord(record *rdkafka.Message) (Receipt, bool) {
	if err := record.TopicPartition.Error; err != nil {
		r.halt(fmt.Errorf("cannot fetch %v: %w", partitionOf(record.TopicPartition), r.client.monitor.Redact(err)))
		return Receipt{}, false
	}
	l, offset := r.unread[partitionOf(record.TopicPartition)], int64(record.TopicPartition.Offset)
	if l == nil {
		return Receipt{}, false
	}
	receipt, err := l.deliver(offset)
	if errors.Is(err, errRewound) {
		r.halt(fmt.Errorf("cannot fetch %v at offset %d: %w", l.partition, offset, err))
	} else if offset+1 >= l.stop {
		r.reached(l, offset+1)
	}
	return receipt, err == nil
}

// reached notes that l has no more records below offset.
func (r *reader) reached(l *lease, offset int64) {
	l.skipTo(offset)
	if offset >= l.stop {
		delete(r.unread, l.partition)
		_ = r.client.Pause([]rdkafka.TopicPartition{l.at(offset)}) // only saves fetching what onRecord would drop
	}
}

// onError halts on any error but a lost connection. Left to itself, librdkafka goes on past a batch that it cannot
// decode, and the gap would pass for a hole in the offsets.
func (r *reader) onError(err rdkafka.Error) {
	switch {
	case err.Code() == rdkafka.ErrAutoOffsetReset:
		r.halt(errOutOfRange)
	case err.IsFatal() || !r.client.monitor.Note(err): // the member reports on connections
		r.halt(fmt.Errorf("cannot fetch: %w", r.client.monitor.Redact(err)))
	}
}

// halt stops fetching until the member has checked the positions and made a new plan.
func (r *reader) halt(err error) {
	r.close()
	r.member.fetchFailed.Store(&err)
}

func (r *reader) close() {
	if r.client != nil {
		r.client.close()
		r.client = nil
	}
}

func recordOf(record *rdkafka.Message) Record {
	m := Record{
		Topic:     *record.TopicPartition.Topic,
		Partition: record.TopicPartition.Partition,
		Offset:    int64(record.TopicPartition.Offset),
		Time:      record.Timestamp.UTC(),
		Key:       record.Key,
		Value:     record.Value,
	}
	if len(record.Headers) > 0 {
		m.Headers = make([]Header, len(record.Headers))
		for i, h := range record.Headers {
			m.Headers[i] = Header(h)
		}
	}
	return m
}
