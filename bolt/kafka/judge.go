package kafka

import (
	"context"
	"errors"
	"sync"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/topo/topo/internal/kafkaconf"
)

// refusals are the verdicts on a batch that some record in it has caused.
var refusals = map[rdkafka.ErrorCode]string{
	rdkafka.ErrMsgSizeTooLarge:        "it is too large for the topic's max.message.bytes",
	rdkafka.ErrRecordListTooLarge:     "it is too large for the topic's segment.bytes",
	rdkafka.ErrInvalidTimestamp:       "its timestamp is outside the range that the topic allows",
	rdkafka.ErrInvalidRecord:          "the broker finds it invalid, as it does one without a key in a compacted topic",
	rdkafka.ErrInvalidDifferentRecord: "the broker finds its batch invalid",
	rdkafka.ErrInvalidMsg: "the broker calls it corrupt, as Kafka before 2.4 does one without a key in a " +
		"compacted topic",
}

// errWithdrawn says that a round can be judged once the client has been replaced.
var errWithdrawn = errors.New("the round is withdrawn")

// await waits for a round's reports, or says why they have not come.
//
// A batch that the broker calls corrupt never gets one, since librdkafka retries it, and only closing the client takes
// it back. The round's other batches first get their time, so that none is written without its report being seen.
func (w *writer) await(ctx context.Context, t *topic, r *round) error {
	var condemned chan struct{}
	if len(r.records) == 1 {
		condemned = r.condemned
	}
	stalled := time.After(w.patience)
	for waiting := true; waiting; {
		if r.collect() {
			return nil
		}
		select {
		case report := <-r.reports:
			r.take(report)
		case <-ctx.Done():
			return ctx.Err()
		case <-condemned:
			waiting = false
		case <-stalled:
			waiting = false
		}
	}
	if r.isCondemned() {
		w.client.broken.Store(true)
		return errWithdrawn
	}
	return w.diagnose(ctx, t, r)
}

// diagnose returns why a round has stalled, or nil if its reports come first.
func (w *writer) diagnose(ctx context.Context, t *topic, r *round) error {
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cause := make(chan error, 1)
	asking.Go(func() { cause <- w.client.whyUnconfirmed(ctx, t.name, r) })
	for !r.collect() {
		select {
		case report := <-r.reports:
			r.take(report)
		case err := <-cause:
			return err
		}
	}
	return nil
}

// judge settles the records of a round that is done, or whose client is closed, and makes the others unsent again. It
// returns the first failure that is no record's fault.
//
// A refusal condemns only a record that was alone. One that hits a round of several shows that the topic's rules are not
// as they were thought to be, so the next round is smaller.
func (w *writer) judge(t *topic, r *round) (outage error) {
	r.collect()
	r.client.trace.rounds.Delete(t.name)
	t.round = nil
	alone, refused := len(r.records) == 1, false
	for _, d := range r.records {
		if d.err == nil {
			d.settle(nil)
			if alone && d.Key == nil {
				t.rules.doubtsKeyless = false
			}
			continue
		}
		code := kafkaconf.CodeOf(d.err)
		if errors.Is(d.err, errNoReport) {
			if !r.isCondemned() {
				continue // whether it was written is unknown
			}
			code = rdkafka.ErrInvalidMsg
		}
		forItsKey := code == rdkafka.ErrInvalidMsg && d.Key == nil && !t.told
		t.rules.doubtsKeyless = t.rules.doubtsKeyless || forItsKey
		switch why, isRefusal := refusals[code]; {
		case !isRefusal:
			if outage == nil {
				outage = w.client.explain(t.name, d.err)
			}
		case alone:
			d.refuse(why)
			if forItsKey {
				t.refusedKeyless = time.Now()
			}
		default:
			refused, t.seen = true, time.Time{}
			if code == rdkafka.ErrMsgSizeTooLarge || code == rdkafka.ErrRecordListTooLarge {
				t.rules.maxBytes = min(t.rules.maxBytes, min(r.bytes, w.batchBytes)/2)
			}
		}
	}
	if refused {
		t.most = max(1, len(r.records)/2)
	} else {
		t.most = min(2*t.most, maxBatch)
	}
	if outage == nil {
		w.client.monitor.Clear()
	}
	return outage
}
