package source

import (
	"bytes"
	"cmp"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/logtime"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/spout/flume"
	"github.com/topo/topo/topology"
)

const defaultFlumeAddr = "127.0.0.1:4141"

// Flume is a source's `flume`.
type Flume struct {
	listening
	events *flumeEvents
}

func readFlumeInput(m *conf.Map) Input {
	defaultID := []string{record.FlumeHost, record.FlumeFile, record.FlumeOffset}
	in := &Flume{readListening(m, defaultFlumeAddr), readFlumeEvents(m, readEncoding(m), defaultID)}
	m.Close()
	conf.Validate(m, in.inline)
	return in
}

// Connect configures the server that Flume agents send to.
func (in *Flume) Connect(s *Source, task topology.Task, _ bool) (Connection[flume.Message, flume.Receipt], error) {
	cfg, err := conf.Resolve(in.settings)
	parser, parserErr := s.NewParser()
	lines := flumeLines{marker: s.newFragmentMarker(parser), cut: map[record.Origin]string{}}
	ids, events := newArrivals(), in.events.newReader(s.Name, task.Logger())
	toRecord := func(m flume.Message) record.Record {
		r := record.Record{ID: ids.nextID(), Time: m.Arrived}
		r.Origin.Host = cmp.Or(record.ValidText(m.Headers[record.FlumeHost]), m.From)
		r.Origin.File = record.ValidText(m.Headers[record.FlumeFile])
		r.Origin.Offset, _ = strconv.ParseInt(m.Headers[record.FlumeOffset], 10, 64)
		events.fill(&r, m.Event)
		events.identify(&r, m.Event)
		if lines.marker != nil {
			lines.mark(&r)
		}
		return r
	}
	return Connection[flume.Message, flume.Receipt]{flume.Spout(cfg), toRecord}, cmp.Or(err, parserErr)
}

// flumeEvents says how Flume's events become records, whether they come from an agent or from Kafka.
type flumeEvents struct {
	encoding          encoding.Encoding
	system, key, time string   // the header that supplies each, or ""
	id                []string // the headers that together name an event
	idByDefault       bool     // the configuration does not set id
}

func readFlumeEvents(m *conf.Map, enc encoding.Encoding, defaultID []string) *flumeEvents {
	headers := m.Get("headers").Map()
	e := &flumeEvents{
		encoding: enc,
		system:   headers.Get("system").String(""),
		key:      headers.Get("key").String(record.FlumeKey),
		time:     headers.Get("time").String(record.FlumeTime),
	}
	e.id = headers.Get("id").Strings()
	if !headers.Has("id") && defaultID != nil { // an empty list turns the default off
		e.id, e.idByDefault = defaultID, true
	}
	headers.Close()
	return e
}

// An eventReader makes records of events, on one goroutine.
type eventReader struct {
	*flumeEvents
	source string
	text   func([]byte) string
	log    *slog.Logger
	warned bool
}

func (e *flumeEvents) newReader(source string, log *slog.Logger) *eventReader {
	return &eventReader{flumeEvents: e, source: source, text: textDecoder(e.encoding), log: log}
}

// fill gives r the event's body as its text, and the headers as its fields.
func (e *eventReader) fill(r *record.Record, event flume.Event) {
	// Flume leaves a file's byte-order mark in the first event.
	r.Raw = bytes.TrimPrefix(event.Body, []byte("\ufeff"))
	r.Fields = slices.Grow([]record.Field(nil), len(event.Headers))
	if r.OmitRaw { // an earlier hop sent its message, in UTF-8
		r.Message = record.ValidText(string(r.Raw))
	} else {
		r.Message = e.text(r.Raw)
	}
	for name, value := range event.Headers {
		if name == record.TombstoneField { // a field of that name would keep the record from being parsed
			name = "flume." + name
		}
		if name != flume.TokenHeader { // the token is a secret, which an agent's Kafka sink passes on
			r.Fields = append(r.Fields, record.Field{Name: record.ValidText(name), Value: record.ValidText(value)})
		}
	}
	slices.SortFunc(r.Fields, func(a, b record.Field) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Value, b.Value))
	})
	r.Fields = record.Distinct(r.Fields)
}

// identify gives r the system, the key, the id and the reference time that the event's headers supply.
func (e *eventReader) identify(r *record.Record, event flume.Event) {
	header := func(name string) string {
		if name == "" {
			return ""
		}
		return event.Headers[name]
	}
	r.System, r.Key = record.ValidText(strings.TrimSpace(header(e.system))), record.ValidText(header(e.key))
	id, named := e.idOf(event)
	if named {
		r.ID = id
	}
	if t, ok := headerTime(header(e.time)); ok {
		r.Time = t
	} else if named && !e.idByDefault { // the default id needs the time: see finalID
		r.Time = time.Time{} // its time so far is that of this delivery, and can differ in the next
	}
}

func headerTime(header string) (time.Time, bool) {
	millis, err := strconv.ParseInt(header, 10, 64)
	t := time.UnixMilli(millis).UTC()
	return t, err == nil && logtime.InRange(t)
}

// finalID returns the id of an event that has the default id, once parsing has shown whether the event has a time of its
// own. reference is the time that the record had before: its header's, or else its arrival.
//
// If the event has no time of its own, the reference time goes into the id, since nothing else tells the event from the
// same line at the same offset after a rotation. Offsets that go back do not: the start of the new file may have gone to
// another collector, or may have been lost with a memory channel.
func finalID(parsed *record.Record, reference time.Time) string {
	if !parsed.Time.Equal(reference) {
		return parsed.ID
	}
	if id := layout.SplitID(parsed.ID); id.HasHash() {
		return id.At(reference)
	}
	return parsed.ID
}

// idOf returns the id that an event's headers give it, if it has them all. If the last header is a number, it is taken
// for the record's offset, so that ids sort in the file's order.
func (e *eventReader) idOf(event flume.Event) (id string, ok bool) {
	if len(e.id) == 0 {
		return "", false
	}
	key := append(make([]string, 0, 8), e.source)
	for _, name := range e.id {
		key = append(key, event.Headers[name])
		if event.Headers[name] == "" {
			if !e.warned {
				e.warned = true
				e.log.Warn("an event lacks a header of its id: such events are stored twice if they are sent twice",
					"header", name)
			}
			return "", false
		}
	}
	last := key[len(key)-1]
	if number, err := strconv.ParseInt(last, 10, 64); err == nil && number >= 0 && strconv.FormatInt(number, 10) == last {
		return layout.SenderID(key[:len(key)-1], number, event.Body), true
	}
	return layout.SenderID(key, 0, event.Body), true
}
