package probe

import (
	"fmt"

	"github.com/segmentio/encoding/json"
)

// Record returns the nth record of a topic: about 210 bytes of JSON, for one of eight systems.
func Record(n int64) []byte {
	return fmt.Appendf(make([]byte, 0, 224),
		`{"type":"system%d","key":"user%06d","logTime":%d,"level":"INFO","loginfo":"order %09d was accepted `+
			`for delivery after its payment had been confirmed by the bank, and a receipt was sent by mail"}`,
		n%7+n/7%2, n*7919%100_000, 1_700_000_000_000+n, n)
}

// RecordsDigest is the sum of [Event.Digest] over the records from one number up to another, worked out without a parser.
func RecordsDigest(from, to int64) (sum int64) {
	const text = int64(len("system0" + "user000000" + "INFO" + "order 000000000 was accepted " +
		"for delivery after its payment had been confirmed by the bank, and a receipt was sent by mail"))
	for n := from; n < to; n++ {
		sum += text + n%1000
	}
	return sum
}

// An Event is a parsed [Record].
type Event struct {
	System  string `json:"type"`
	User    string `json:"key"`
	Time    int64  `json:"logTime"`
	Level   string `json:"level"`
	Message string `json:"loginfo"`
}

// Parse replaces e. Its strings share the record's memory.
func (e *Event) Parse(record []byte) error {
	*e = Event{}
	rest, err := json.Parse(record, e, json.ZeroCopy)
	if err == nil && len(rest) > 0 {
		return fmt.Errorf("%.40q follows the record", rest)
	}
	return err
}

// Digest adds up the lengths of the event's strings and the last digits of its time.
func (e *Event) Digest() int64 {
	return int64(len(e.System)+len(e.User)+len(e.Level)+len(e.Message)) + e.Time%1000
}

// A Relay makes the output of the workload relay, on one goroutine.
type Relay struct {
	in  Event
	out struct { // in the order of the alphabet, as the peers write it
		Level   string `json:"level"`
		Message string `json:"message"`
		System  string `json:"system"`
		Time    int64  `json:"time"`
		User    string `json:"user"`
	}
}

// Convert parses a record, and encodes its fields under other names. The key is its user.
func (r *Relay) Convert(record []byte) (key, value []byte, err error) {
	if err := r.in.Parse(record); err != nil {
		return nil, nil, err
	}
	in, out := &r.in, &r.out
	out.Level, out.Message, out.System, out.Time, out.User = in.Level, in.Message, in.System, in.Time, in.User
	n := len(in.User)
	both, err := json.Append(append(make([]byte, 0, n+len(record)), in.User...), out, 0)
	return both[:n:n], both[n:], err
}
