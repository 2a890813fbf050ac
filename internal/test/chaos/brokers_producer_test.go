//go:build services && linux

package chaos

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topo/topo/internal/test/chaos/audit"
	"github.com/topo/topo/internal/testkit/testserver"
)

// A producer is the load on the three brokers. Unlike a feed it goes on while a partition has no leader, and it notes
// the offset that each record is given. A record's value is its serial number, from 0.
type producer struct {
	tb     testing.TB
	client *kgo.Client

	mu sync.Mutex
	// sent is indexed by serial number. An offset is -1 until the record is confirmed.
	sent        []audit.Entry
	unconfirmed int
	// flowing holds the partitions that get records at every beat.
	flowing map[topicPartition]bool
}

type topicPartition struct {
	topic     *testserver.Topic
	partition int32
}

// mostUnconfirmed is where the beats are left out, which bounds the load that an outage piles up.
const mostUnconfirmed = 20_000

// startProducer sends a burst to each flowing partition at every beat. None flows at first.
func startProducer(tb testing.TB, anyTopic *testserver.Topic, beat time.Duration, burst int) *producer {
	// Without idempotence a retry may repeat a record, which the log shows. With it a truncation may fail records.
	client := anyTopic.Client(kgo.DisableIdempotentWrite(), kgo.MaxBufferedRecords(100*mostUnconfirmed),
		kgo.RetryBackoffFn(func(int) time.Duration { return 200 * time.Millisecond }))
	p := &producer{tb: tb, client: client, flowing: map[topicPartition]bool{}}
	tb.Cleanup(client.Close)
	every(tb, beat, func() error {
		p.mu.Lock()
		defer p.mu.Unlock()
		for to, flows := range p.flowing {
			if flows && p.unconfirmed < mostUnconfirmed {
				p.sendLocked(to, burst)
			}
		}
		return nil
	})
	return p
}

// flow starts or ends the steady load on partitions.
func (p *producer) flow(on bool, partitions ...topicPartition) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, to := range partitions {
		p.flowing[to] = on
	}
}

// send adds n records to a partition, and does not wait for them.
func (p *producer) send(to topicPartition, n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sendLocked(to, n)
}

func (p *producer) sendLocked(to topicPartition, n int) {
	for range n {
		serial := len(p.sent)
		e := audit.Entry{Topic: to.topic.Name, Partition: to.partition, Offset: -1, Value: fmt.Sprint(serial)}
		p.sent = append(p.sent, e)
		p.unconfirmed++
		record := &kgo.Record{Topic: e.Topic, Partition: e.Partition, Value: []byte(e.Value)}
		p.client.Produce(context.Background(), record, func(r *kgo.Record, err error) {
			p.mu.Lock()
			defer p.mu.Unlock()
			if err == nil { // otherwise awaitConfirmed fails
				p.sent[serial].Offset = r.Offset
				p.unconfirmed--
			}
		})
	}
}

// next returns the serial number of the next record.
func (p *producer) next() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.sent)
}

// awaitConfirmed waits until Kafka has confirmed every record that has been sent so far, and returns them.
func (p *producer) awaitConfirmed() []audit.Entry {
	p.tb.Helper()
	var sent []audit.Entry
	end := p.next()
	await(p.tb, "Kafka to confirm the load", func() error {
		p.mu.Lock()
		defer p.mu.Unlock()
		sent = p.sent[:end:end]
		for _, e := range sent {
			if e.Offset < 0 {
				return fmt.Errorf("it has not confirmed %v", e)
			}
		}
		return nil
	})
	return sent
}
