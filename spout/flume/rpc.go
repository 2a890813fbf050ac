package flume

import (
	"errors"
	"fmt"

	"github.com/topo/topo/spout/internal/intake"
)

// This file is Avro RPC, for the protocol org.apache.flume.source.avro.AvroSourceProtocol:
//
//	call     = [handshake] metadata name parameters
//	answer   = [handshake] metadata (false status | true error)
//
// Only the first call of a connection, and its answer, have a handshake.

// A call is a well-formed append or appendBatch.
type call struct {
	// count is the number of events. Each call of next returns one of them.
	count int
	next  func() Event
	// firstEvent is the encoding of the first event.
	firstEvent []byte
}

var errToken = errors.New("an event's header " + TokenHeader + " is missing or wrong: set it with a static interceptor")

// parseCall checks the whole call first, so that no event is emitted unless all can be. authentic must accept the token
// of every event. A call with no name is only a handshake, and has no events.
func parseCall(data []byte, first bool, authentic func(token []byte) bool) (call, error) {
	d := decoder{rest: data}
	if first {
		d.skipHandshake()
	}
	d.skipMap()
	name := string(d.bytes())

	var more func(*decoder, *int64) bool
	switch {
	case d.err != nil:
		return call{}, fmt.Errorf("not a call of Avro RPC: %w", d.err)
	case name == "":
		return call{}, nil
	case name == "append":
		more = func(_ *decoder, read *int64) bool { *read++; return *read == 1 }
	case name == "appendBatch":
		more = (*decoder).more
	default:
		return call{}, fmt.Errorf("there is no call %.40q: this is Flume's Avro source, with append and appendBatch", name)
	}

	var firstEvent []byte
	count, ahead := 0, d
	for left := int64(0); more(&ahead, &left); count++ {
		var token []byte
		start := ahead.rest
		ahead.visitEvent(func(name, value []byte) {
			if string(name) == TokenHeader {
				token = value
			}
		})
		if ahead.err == nil && !authentic(token) {
			return call{}, errToken
		}
		if count == 0 {
			firstEvent = start[:len(start)-len(ahead.rest)]
		}
	}
	if err := ahead.end(); err != nil {
		return call{}, fmt.Errorf("the call does not hold Flume's events: %w", err)
	}
	var left int64
	return call{count, func() Event {
		more(&d, &left)
		e := d.event()
		delete(e.Headers, TokenHeader)
		return e
	}, firstEvent}, nil
}

// skipHandshake skips the hashes by which the two sides would compare their protocols' texts. Those texts differ among
// Flume's releases only in comments, so the answer is always that both match.
func (d *decoder) skipHandshake() {
	const md5Size = 16
	d.fixed(md5Size)
	if d.long() != 0 {
		d.bytes() // the client's protocol
	}
	d.fixed(md5Size)
	if d.long() != 0 {
		d.skipMap()
	}
}

// appendAnswer appends the answer to a call that ended with err: the status OK for nil, the status FAILED for a
// temporary error, and otherwise the error's text, which the agent logs.
func appendAnswer(dst []byte, first bool, err error) []byte {
	if first {
		dst = append(dst, 0, 0, 0, 0) // BOTH match; no protocol, no hash, no metadata
	}
	dst = append(dst, 0) // no metadata
	switch {
	case err == nil:
		return append(dst, 0, 0) // no error; OK
	case intake.Temporary(err):
		return append(dst, 0, 2) // no error; FAILED, which is 1 as a zig-zag varint
	}
	return appendBytes(append(dst, 1, 0), err.Error()) // an error, of the union's first branch: a string
}
