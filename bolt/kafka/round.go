package kafka

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/topo/topo/internal/kafkaconf"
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

// refusals lists the errors for a batch that one of its records has caused, with the reason for the dead letter.
var refusals = map[rdkafka.ErrorCode]string{
	rdkafka.ErrMsgSizeTooLarge:        "it is too large for the topic's max.message.bytes",
	rdkafka.ErrRecordListTooLarge:     "it is too large for the topic's segment.bytes",
	rdkafka.ErrInvalidTimestamp:       "its timestamp is outside the range that the topic allows",
	rdkafka.ErrInvalidRecord:          "the broker finds it invalid, as it does one without a key in a compacted topic",
	rdkafka.ErrInvalidDifferentRecord: "the broker finds its batch invalid",
	rdkafka.ErrInvalidMsg: "the broker calls it corrupt, as Kafka before 2.4 does one without a key in a " +
		"compacted topic",
}

// errNeedsNewClient says that a round can be resolved only after its client has been replaced.
var errNeedsNewClient = errors.New("the round needs a new client")

// await waits for a round's delivery reports, or returns why they have not arrived.
//
// A batch that the broker calls corrupt never gets a report, because librdkafka retries it until the client is closed.
// If the round has several records, await first waits for the stall time-out, so that no other batch is written without
// its report being seen.
func (w *writer) await(ctx context.Context, t *topic, r *round) error {
	var corrupt chan struct{}
	if len(r.records) == 1 {
		corrupt = r.corrupt
	}
	untilStall, cancel := context.WithTimeout(ctx, w.stallTimeout)
	defer cancel()
	switch {
	case r.awaitReports(untilStall, corrupt):
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case r.isCorrupt():
		w.client.broken.Store(true)
		return errNeedsNewClient
	}
	return w.diagnose(ctx, t, r)
}

// diagnose returns why a round has stalled, or nil if its reports come first.
func (w *writer) diagnose(ctx context.Context, t *topic, r *round) error {
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	asking.Go(func() { cancel(w.client.whyUnconfirmed(ctx, t.name, r)) })
	if r.awaitReports(ctx, nil) {
		return nil
	}
	return context.Cause(ctx)
}

// applyReports ends a round that has all its reports, or whose client is closed. It settles the records that were
// written or refused, and leaves the others to be sent again. It returns the first failure that is no record's fault.
//
// A refusal is permanent only for a record that was sent alone. The refusal of several records shows that the cached
// rules of the topic are wrong, so the next round is smaller.
func (w *writer) applyReports(t *topic, r *round) (outage error) {
	r.collect()
	r.client.trace.rounds.Delete(t.name)
	t.round = nil
	alone, refused := len(r.records) == 1, false
	for _, d := range r.records {
		if d.err == nil {
			d.settle(nil)
			if alone && d.Key == nil {
				t.rules.mayNeedKey = false
			}
			continue
		}
		code := kafkaconf.CodeOf(d.err)
		if errors.Is(d.err, errNoReport) {
			if !r.isCorrupt() {
				continue // whether it was written is unknown
			}
			code = rdkafka.ErrInvalidMsg
		}
		lacksKey := code == rdkafka.ErrInvalidMsg && d.Key == nil && !t.hasSettings
		t.rules.mayNeedKey = t.rules.mayNeedKey || lacksKey
		switch why, isRefusal := refusals[code]; {
		case !isRefusal:
			if outage == nil {
				outage = w.client.explain(t.name, d.err)
			}
		case alone:
			d.refuse(why)
			if lacksKey {
				t.refusedKeyless = time.Now()
			}
		default:
			refused, t.loadedAt = true, time.Time{}
			if code == rdkafka.ErrMsgSizeTooLarge || code == rdkafka.ErrRecordListTooLarge {
				t.rules.maxBytes = min(t.rules.maxBytes, min(r.bytes, w.batchBytes)/2)
			}
		}
	}
	if refused {
		t.maxRecords = max(1, len(r.records)/2)
	} else {
		t.maxRecords = min(2*t.maxRecords, maxBatch)
	}
	if outage == nil {
		w.client.monitor.Clear()
	}
	return outage
}
