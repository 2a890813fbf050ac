package kafka

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// A round is the records of one topic that are in flight in librdkafka at one time.
//
// A broker refuses a whole batch because of one bad record, and librdkafka then continues with the later batches.
// Sending the good records again would reorder them behind later records with the same keys. So a round holds either
// records that the brokers should accept however librdkafka batches them, or a single record. The next round starts
// only when this one is done.
type round struct {
	client  *client
	records []*delivery
	bytes   int

	reports  chan rdkafka.Event // buffered for every report, so that the client never blocks
	reported int

	lastFailure atomic.Pointer[string]
	corruptions atomic.Int32  // how often a broker has called one of its batches corrupt
	corrupt     chan struct{} // closed at corruptionLimit
}

func (r *round) take(report rdkafka.Event) {
	m := report.(*rdkafka.Message)
	m.Opaque.(*delivery).err = m.TopicPartition.Error
	r.reported++
}

// collect receives the reports that have arrived, and returns whether the round has them all.
func (r *round) collect() bool {
	for range len(r.reports) {
		r.take(<-r.reports)
	}
	return r.reported == len(r.records)
}

// awaitReports waits for all the round's reports. It returns false if ctx ends or stop is closed first.
func (r *round) awaitReports(ctx context.Context, stop <-chan struct{}) bool {
	for !r.collect() {
		select {
		case report := <-r.reports:
			r.take(report)
		case <-ctx.Done():
			return false
		case <-stop:
			return false
		}
	}
	return true
}

// corruptionLimit is how often a broker must call a round's batches corrupt before damage on the wire is ruled out.
const corruptionLimit = 3

// noteFailure records librdkafka's message about a failed batch of the round. librdkafka may still retry the batch.
func (r *round) noteFailure(why string) {
	r.lastFailure.Store(&why)
	if why == rdkafka.ErrInvalidMsg.String() && r.corruptions.Add(1) == corruptionLimit {
		close(r.corrupt)
	}
}

func (r *round) isCorrupt() bool { return r.corruptions.Load() >= corruptionLimit }

// nextRound returns the leading unsettled records that can share a round. librdkafka's batches hold up to batchBytes,
// so a round needs its own size limit only if batchBytes exceeds the topic's limit.
func nextRound(records []*delivery, t *topic, batchBytes int) []*delivery {
	now, bytes, limited := time.Now(), batchOverhead, batchBytes > t.rules.maxBytes
	end, chosen := 0, 0
	for i, d := range records {
		if d.settled {
			continue
		}
		suspect := t.rules.violation(d, now) != ""
		bytes += d.size
		if chosen > 0 && (suspect || limited && bytes > t.rules.maxBytes) {
			break
		}
		end, chosen = i+1, chosen+1
		if suspect || chosen == t.maxRecords {
			break
		}
	}
	// The round gets a copy, because it may outlive the call of Write that owns the slice.
	return slices.DeleteFunc(slices.Clone(records[:end]), func(d *delivery) bool { return d.settled })
}
