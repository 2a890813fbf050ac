package kafka

import (
	"sync/atomic"
	"time"
)

// A delivery is a record on its way. It keeps its state from one Write to the next.
type delivery struct {
	Record
	size      int
	partition int32 // chosen before each sending

	round   *round // set from its sending until that round has been judged
	verdict error  // of its report; to be read once the round is done
	settled bool
	outcome error // once it is settled: nil or Permanent
}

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
}

func newRound(c *client) *round {
	r := &round{client: c, done: make(chan struct{})}
	r.open.Store(1)
	return r
}

func (r *round) release() {
	if r.open.Add(-1) == 0 {
		close(r.done)
	}
}

// dissolve makes the round's records unsent again, but for those that are settled.
func (r *round) dissolve() {
	for _, d := range r.records {
		d.round = nil
	}
}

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
