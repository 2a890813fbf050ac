package kafka

import (
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

const (
	// A round of reading ahead ends at maxAheadEvents, or at maxAheadBytes of records.
	maxAheadEvents, maxAheadBytes = 8192, 2 << 20
	// roundEvery is the least time between the ends of two rounds that reach neither limit. It bounds the requests for
	// topic ids that a slow stream causes, and the delay that they add to a record.
	roundEvery = 20 * time.Millisecond
)

// A readAhead holds the events that have been polled from librdkafka, and not yet handled.
//
// librdkafka says neither when it fetched a record, nor from which incarnation of its topic. A resumed reader must
// therefore see the topic's id after it has polled the record. A request for each batch would be too slow, so fill polls
// a round of events, which one request confirms. If fill is never called, events come straight from the client.
type readAhead struct {
	returned rdkafka.Event // an event that next has given, and must give again; or nil
	round    []rdkafka.Event
	taken    int       // how many of round next has given
	filledAt time.Time // when the last round ended
}

// fill polls the next round, unless events are left of the last. It waits up to pollFor for the first event.
func (a *readAhead) fill(c *client) {
	if a.returned != nil || a.taken < len(a.round) {
		return
	}
	a.round, a.taken = a.round[:0], 0
	for bytes, wait := 0, pollFor; len(a.round) < maxAheadEvents && bytes < maxAheadBytes; {
		event := c.Poll(int(wait.Milliseconds()))
		if event != nil {
			a.round, bytes, wait = append(a.round, event), bytes+sizeOf(event), 0
			continue
		}
		if wait = roundEvery - time.Since(a.filledAt); wait < time.Millisecond {
			break
		}
	}
	a.filledAt = time.Now()
}

// next returns the next event, or nil at the end of a round. Without rounds, it waits up to timeout for an event.
func (a *readAhead) next(c *client, timeout time.Duration) (event rdkafka.Event) {
	switch {
	case a.returned != nil:
		event, a.returned = a.returned, nil
	case a.taken < len(a.round):
		event, a.round[a.taken] = a.round[a.taken], nil
		a.taken++
	case a.filledAt.IsZero():
		event = c.Poll(int(timeout.Milliseconds()))
	}
	return event
}

func sizeOf(event rdkafka.Event) int {
	m, ok := event.(*rdkafka.Message)
	if !ok {
		return 0
	}
	bytes := len(m.Key) + len(m.Value)
	for _, h := range m.Headers {
		bytes += len(h.Key) + len(h.Value)
	}
	return bytes
}
