package kafka

import (
	"slices"
	"sync/atomic"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// A round is the records of one topic that are with librdkafka at one time.
//
// A broker refuses a whole batch for one record's fault, and librdkafka then goes on with the batches after it. Sending
// the innocent records again would put them behind later ones of their keys. So a round holds only what the brokers
// should accept however librdkafka batches it, or else a single record, and the next starts when this one is done.
type round struct {
	client  *client
	records []*delivery
	bytes   int

	reports  chan rdkafka.Event // has room for all, so that the client never waits, and no one is woken while sending
	reported int

	lastFailure atomic.Pointer[string]
	corruptions atomic.Int32  // how often a broker has called one of its batches corrupt
	condemned   chan struct{} // closed at corruptionLimit
}

func newRound(c *client, records int) *round {
	return &round{client: c, reports: make(chan rdkafka.Event, records), condemned: make(chan struct{})}
}

func (r *round) take(report rdkafka.Event) {
	m := report.(*rdkafka.Message)
	m.Opaque.(*delivery).err = m.TopicPartition.Error
	r.reported++
}

// collect takes the reports that have come, and returns whether they are all.
func (r *round) collect() bool {
	for range len(r.reports) {
		r.take(<-r.reports)
	}
	return r.reported == len(r.records)
}

// corruptionLimit is how often a broker must call a round's batches corrupt for that to be no accident on the wire.
const corruptionLimit = 3

// noteFailure takes librdkafka's words for why one of the round's batches has failed. It may yet retry the batch.
func (r *round) noteFailure(why string) {
	r.lastFailure.Store(&why)
	if why == rdkafka.ErrInvalidMsg.String() && r.corruptions.Add(1) == corruptionLimit {
		close(r.condemned)
	}
}

func (r *round) isCondemned() bool { return r.corruptions.Load() >= corruptionLimit }

// nextRound returns the first of the unsettled records that can share a round. librdkafka's batches hold up to
// batchBytes, so a round needs a limit of its own only if that is more than the topic takes.
func nextRound(records []*delivery, t *topic, batchBytes int) []*delivery {
	now, bytes, limited := time.Now(), batchOverhead, batchBytes > t.rules.maxBytes
	end, chosen := 0, 0
	for i, d := range records {
		if d.settled {
			continue
		}
		doubtful := t.rules.objection(d, now) != ""
		bytes += d.size
		if chosen > 0 && (doubtful || limited && bytes > t.rules.maxBytes) {
			break
		}
		end, chosen = i+1, chosen+1
		if doubtful || chosen == t.most {
			break
		}
	}
	// A copy, since the round may outlive the Write that was lent the records.
	return slices.DeleteFunc(slices.Clone(records[:end]), func(d *delivery) bool { return d.settled })
}
