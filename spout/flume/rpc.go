package flume

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// This file is Avro RPC, for the protocol org.apache.flume.source.avro.AvroSourceProtocol:
//
//	call     = [handshake] metadata name parameters
//	answer   = [handshake] metadata (false status | true error)
//
// Only the first call of a connection, and its answer, have a handshake.

// A status is Flume's answer to a call. There is also UNKNOWN, which a sender takes as it does FAILED.
type status byte

const (
	statusOK     status = 0
	statusFailed status = 1
)

// A call is a well-formed append or appendBatch.
type call struct {
	// count is the number of events, which next then gives in turn.
	count int
	next  func() Event
}

var errToken = errors.New("an event's header " + TokenHeader + " is missing or wrong: set it with a static interceptor")

// parseCall checks all of a call, so that none of it is emitted unless the rest can be. If authentic is not nil, it must
// pass each event's token. A call with no name is a handshake alone, and has no events.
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

	count, ahead := 0, d
	for left := int64(0); more(&ahead, &left); count++ {
		var token []byte
		ahead.visitEvent(func(name, value []byte) {
			if string(name) == TokenHeader {
				token = value
			}
		})
		if ahead.err == nil && authentic != nil && !authentic(token) {
			return call{}, errToken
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
	}}, nil
}

// skipHandshake passes over the hashes by which the two sides would compare their protocols' texts. Those differ among
// Flume's releases in comments at most, so the answer is always that both match.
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

// appendAnswer appends the status or, if there is one, the error, whose text the agent then logs.
func appendAnswer(dst []byte, first bool, s status, err error) []byte {
	if first {
		dst = append(dst, 0, 0, 0, 0) // BOTH match; no protocol, no hash, no metadata
	}
	dst = append(dst, 0) // no metadata
	if err != nil {
		return appendBytes(append(dst, 1, 0), err.Error()) // an error, of the union's first branch: a string
	}
	return binary.AppendVarint(append(dst, 0), int64(s))
}
