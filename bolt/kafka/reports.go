package kafka

import (
	"context"
	"errors"
	"sync"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/topo/topo/internal/kafkaconf"
)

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
