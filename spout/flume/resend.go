package flume

import (
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
)

// An event's bytes do not show whether it is resent, or is a new event that looks the same. But an agent that has not
// had the OK for a batch must send it again. So the spout remembers the arrival time of such a batch, and gives it to the
// next batch that begins with the same event. A time is given out again only while no batch with that time has been
// answered OK, so no two events that agents have had confirmed share both their content and their time.

const (
	// resendWindow is how long a batch is remembered after its last attempt. An agent retries within seconds.
	resendWindow = time.Minute
	// maxUnconfirmed bounds the batches that are remembered. Forgetting one only makes its resend look new.
	maxUnconfirmed = 4096
)

var errAbandoned = errors.New("the agent disconnected before its batch was stored, and will send the batch again")

// unconfirmed has the batches that their agents will send again, by the hash of their first event.
type unconfirmed struct {
	mu      sync.Mutex
	batches map[uint64]unconfirmedBatch
}

type unconfirmedBatch struct{ arrived, expires time.Time }

// An attempt is one sending of a batch.
type attempt struct {
	of      *unconfirmed
	key     uint64
	arrived time.Time
	ended   bool // guarded by of.mu
}

// begin starts an attempt to deliver the batch that has this first event.
func (u *unconfirmed) begin(firstEvent []byte) *attempt {
	now := time.Now()
	a := &attempt{of: u, key: xxhash.Sum64(firstEvent), arrived: now.UTC()}
	u.mu.Lock()
	defer u.mu.Unlock()
	if earlier, ok := u.batches[a.key]; ok && now.Before(earlier.expires) {
		a.arrived = earlier.arrived
	}
	delete(u.batches, a.key)
	return a
}

// end gives the attempt its outcome, and returns it. If the attempt has ended before, end returns errAbandoned, and the
// batch must not be confirmed.
func (a *attempt) end(outcome error) error {
	u := a.of
	u.mu.Lock()
	defer u.mu.Unlock()
	if a.ended {
		return errAbandoned
	}
	a.ended = true
	if outcome == nil {
		return nil
	}
	now := time.Now()
	if len(u.batches) == maxUnconfirmed {
		maps.DeleteFunc(u.batches, func(_ uint64, b unconfirmedBatch) bool { return now.After(b.expires) })
	}
	if len(u.batches) < maxUnconfirmed {
		u.batches[a.key] = unconfirmedBatch{a.arrived, now.Add(resendWindow)}
	}
	return outcome
}
