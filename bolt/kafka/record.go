package kafka

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/topo/topo/internal/kafkaconf"
	"github.com/topo/topo/topology"
)

// Record is what is written for one input. Its slices must not change afterwards.
type Record struct {
	// Topic is where the record goes. Empty means the Config's.
	Topic string
	// Partition, unless it is nil, overrides the partitioner. A record for a partition that the topic does not have
	// becomes a dead letter.
	Partition *int32
	// Key chooses the partition. Records whose Key is nil, which is not the same as empty, spread over all of them.
	Key []byte
	// Value is nil for a tombstone, which is not the same as an empty value.
	Value   []byte
	Headers []Header
	// Time is the record's timestamp, in milliseconds. Zero means the time of writing. Kafka's retention runs from it.
	Time time.Time
}

// Header is one header of a record. Keys may repeat. It is the same type as the Header of spout/kafka.
type Header = struct {
	Key   string
	Value []byte
}

// The timestamps that the client can express. It takes 0 for "now", and passes through int64 nanoseconds.
var (
	firstTime = time.UnixMilli(1)
	lastTime  = time.Date(2262, time.January, 1, 0, 0, 0, 0, time.UTC)
)

// validate returns why the record cannot be sent. It skips the check of the topic's name if that equals legal.
func (r *Record) validate(legal string) error {
	switch {
	case r.Topic == "":
		return errors.New("kafka: the record has no topic: give it one, or set Config.Topic")
	case r.Partition != nil && *r.Partition < 0:
		return fmt.Errorf("kafka: the record's partition is %d: leave it nil to let the partitioner choose", *r.Partition)
	case !r.Time.IsZero() && (r.Time.Before(firstTime) || r.Time.After(lastTime)):
		return fmt.Errorf("kafka: the record's time, %s, is not after the start of 1970 and before 2262: "+
			"leave it zero for the time of writing", r.Time.UTC().Format(time.RFC3339))
	}
	for _, h := range r.Headers {
		if strings.IndexByte(h.Key, 0) >= 0 {
			return fmt.Errorf("kafka: the header key %.80q has a NUL byte, at which the client would cut it", h.Key)
		}
	}
	if r.Topic == legal {
		return nil
	}
	return kafkaconf.CheckTopic(r.Topic)
}

// The most that Kafka's format adds to the bytes of a batch, a record and a header.
const (
	batchOverhead  = 61
	recordOverhead = 36
	headerOverhead = 10
)

// size is the most that the record takes in an uncompressed batch.
func (r *Record) size() int {
	n := recordOverhead + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		n += headerOverhead + len(h.Key) + len(h.Value)
	}
	return n
}

// fill makes m the client's form of the record. It reuses m's headers, since the client copies a message.
func (r *Record) fill(m *rdkafka.Message, partition int32, now time.Time) {
	m.TopicPartition = rdkafka.TopicPartition{Topic: &r.Topic, Partition: partition}
	m.Key, m.Value, m.Timestamp, m.Headers = r.Key, r.Value, r.Time, m.Headers[:0]
	if r.Time.IsZero() { // otherwise librdkafka would read the clock for each record
		m.Timestamp = now
	}
	for _, h := range r.Headers {
		m.Headers = append(m.Headers, rdkafka.Header(h))
	}
}

// A delivery is a record that is being written. It keeps its state from one Write to the next.
type delivery struct {
	Record
	size      int
	partition int32 // chosen before each sending
	settled   bool
	// While the delivery is in a round, err is the error of its delivery report, or errNoReport. Once it is settled,
	// err is its outcome: nil or a permanent error.
	err error
}

var errNoReport = errors.New("no delivery report")

func (d *delivery) settle(outcome error) { d.settled, d.err = true, outcome }

func (d *delivery) refuse(why string) {
	d.settle(topology.Permanent(fmt.Errorf("kafka: topic %q cannot take this record of about %d bytes: %s",
		d.Topic, d.size, why)))
}

// A deliveryPool saves an allocation for each record. Any goroutine may call put, but only the task's calls get.
type deliveryPool struct {
	batches sync.Pool // of *[]*delivery
	spare   []*delivery
}

func (p *deliveryPool) get() *delivery {
	if len(p.spare) == 0 {
		batch, ok := p.batches.Get().(*[]*delivery)
		if !ok {
			return new(delivery)
		}
		p.spare = *batch
	}
	d := p.spare[0]
	p.spare[0], p.spare = nil, p.spare[1:]
	return d
}

// put recycles a batch whose records have all been written.
func (p *deliveryPool) put(batch []*delivery) {
	for _, d := range batch {
		*d = delivery{}
	}
	p.batches.Put(new(slices.Clone(batch)))
}
