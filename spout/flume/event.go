package flume

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
)

// maxHeaders bounds an event's headers, each of which takes many times its bytes once it is in a map.
const maxHeaders = 16 << 10

// Event is Flume's event: the Avro record org.apache.flume.source.avro.AvroFlumeEvent.
type Event struct {
	Headers map[string]string
	Body    []byte
}

// ParseEvent decodes an event from a bare Avro datum, which is how Flume's Kafka channel, and its Kafka sink with
// useFlumeEventFormat, write events to Kafka. The Body aliases data. An event may have at most 16,384 headers.
func ParseEvent(data []byte) (Event, error) {
	d := decoder{rest: data}
	e := d.event()
	if err := d.end(); err != nil {
		return Event{}, fmt.Errorf("not a Flume event in Avro: %w", err)
	}
	return e, nil
}

// AppendEvent reverses [ParseEvent]. It writes the headers in the order of their names, so equal events give equal bytes.
func AppendEvent(dst []byte, e Event) []byte {
	if len(e.Headers) > 0 {
		dst = binary.AppendVarint(dst, int64(len(e.Headers)))
		for _, name := range slices.Sorted(maps.Keys(e.Headers)) {
			dst = appendBytes(appendBytes(dst, name), e.Headers[name])
		}
	}
	return appendBytes(append(dst, 0), e.Body)
}

func (d *decoder) event() (e Event) {
	e.Body = d.visitEvent(func(name, value []byte) {
		if e.Headers == nil {
			e.Headers = map[string]string{}
		}
		e.Headers[string(name)] = string(value)
	})
	return e
}

// visitEvent reads an event, calls visit for each header, and returns the body.
func (d *decoder) visitEvent(visit func(name, value []byte)) []byte {
	for n, left := 0, int64(0); d.more(&left); n++ {
		if n == maxHeaders {
			d.fail(fmt.Errorf("it has more than %d headers", maxHeaders))
		}
		visit(d.bytes(), d.bytes())
	}
	return d.bytes()
}
