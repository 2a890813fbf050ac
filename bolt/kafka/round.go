package kafka

import (
	"errors"
	"sync/atomic"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// A delivery is a record on its way. It keeps its state from one Write to the next.
type delivery struct {
	Record
	size      int
	partition int32 // chosen before each sending

	round   *round // set from its sending until that round has been judged
	verdict error  // of its report, or errNoReport; to be read once the round is done or its client is closed
	settled bool
	outcome error // once it is settled: nil or Permanent
}

var errNoReport = errors.New("no delivery report")

// report takes the delivery report, on the client's goroutine.
func (d *delivery) report(verdict error) {
	d.verdict = verdict
	d.round.release()
}

func (d *delivery) settle(outcome error) { d.settled, d.outcome = true, outcome }

// A round is the records of one topic that are with librdkafka at one time.
//
// A broker refuses a whole batch for one record's fault, and librdkafka then goes on with the batches after it. Sending
// the innocent records again would put them behind later ones of their keys. So a round holds only what the brokers
// should accept however librdkafka batches it, or else a single record, and the next starts when this one is done.
type round struct {
	client  *client
	records []*delivery
	bytes   int
	open    atomic.Int32  // the reports to come, and one more while records are being added
	done    chan struct{} // closed at zero

	lastFailure atomic.Pointer[string]
	corruptions atomic.Int32  // how often a broker has called one of its batches corrupt
	condemned   chan struct{} // closed at corruptionLimit
}

func newRound(c *client) *round {
	r := &round{client: c, done: make(chan struct{}), condemned: make(chan struct{})}
	r.open.Store(1)
	return r
}

func (r *round) release() {
	if r.open.Add(-1) == 0 {
		close(r.done)
	}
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

// nextRound returns the first of the unsettled records that can share a round, up to most of them.
func nextRound(records []*delivery, r rules, most int) []*delivery {
	var chosen []*delivery
	now, bytes := time.Now(), batchOverhead
	for _, d := range records {
		if d.settled {
			continue
		}
		doubtful := r.objection(d, now) != ""
		if bytes += d.size; len(chosen) > 0 && (doubtful || bytes > r.maxBytes) {
			break
		}
		if chosen = append(chosen, d); doubtful || len(chosen) == most {
			break
		}
	}
	return chosen
}
