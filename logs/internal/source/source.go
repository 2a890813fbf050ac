package source

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/format"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/stage"
	"github.com/topo/topo/spout/tail"
	"github.com/topo/topo/topology"
)

// Source is one entry of the configuration's `sources`.
type Source struct {
	stage.Stages
	Name  string
	Input Input
	// Handover says whose positions a files source may resume from. It is set once the whole configuration has been read.
	Handover func() *tail.Handover
}

// An Input is one kind of source. Its spout emits records that have an ID, an Origin, Raw, and their whole text as
// Message. Their Time is the reference time, which is the same on every replay, or zero. A record that has been through
// a Kafka sink also has the System and the Key that it had there.
type Input interface {
	Check(ctx context.Context) error
}

// A Connection is a connector's spout as one task runs it, with the function that turns its values into records.
type Connection[T, ID any] struct {
	Spout    topology.SpoutFactory[T, ID]
	ToRecord func(T) record.Record
}

// inputs maps each kind's key to the function that reads its settings.
var inputs = map[string]func(*conf.Map) Input{
	"files": readFilesInput,
	"flume": readFlumeInput,
	"http":  readHTTPInput,
	"kafka": readKafkaInput,
}

// Read reads the keys of a source's entry that say what to read, and how to parse and clean it.
func Read(m *conf.Map, name string) *Source {
	s := &Source{Name: name}
	if kind, settings := m.OneOf(slices.Sorted(maps.Keys(inputs))...); kind != "" {
		s.Input = inputs[kind](settings.Map())
	}
	s.Parsing = stage.ReadParsing(m)
	_, s.OwnOrigin = s.Input.(*Files)
	s.frameRecords()
	s.checkZone(m)
	s.ReadCleaning(m, &s.Parsing)
	m.Close()
	return s
}

// checkZone refuses a source whose times name no zone, if its records cannot come with one either.
func (s *Source) checkZone(m *conf.Map) {
	in, isKafka := s.Input.(*Kafka)
	hasZones := s.OwnOrigin || isKafka && in.TrustHeaders
	if s.Input != nil && !hasZones && s.NeedsZone() {
		m.Get("time").Failf("the source's times name no zone, and it cannot know its senders': set time.zone to the " +
			"zone in which they are written, such as {zone: Asia/Shanghai} or {zone: UTC}")
	}
}

// frameRecords configures the source's input with the format's rules for where records begin and end.
func (s *Source) frameRecords() {
	table, isTable := s.Format.(format.Delimited)
	isTable = isTable && !table.FromNginx
	switch in := s.Input.(type) {
	case *Files:
		if startsRow := in.lines.StartsRecord; isTable {
			in.lines.NewFramer = func() tail.Framer { return table.NewFramer(startsRow) }
		}
		if in.ownStart {
			return
		}
		switch f := s.Format.(type) {
		case *format.Log4j:
			in.lines.StartsRecord = f.StartsRecord()
		case format.JSON:
			in.lines.NewFramer = f.NewFramer
		}
	case *HTTP:
		if isTable {
			in.newFramer = func() tail.Framer { return table.NewFramer(nil) }
		}
	default:
		s.Unframed = isTable
	}
}

// Check expands the source's variables and tries to reach its input.
func (s *Source) Check(ctx context.Context) error {
	_, err := conf.Resolve(s.NewCleaner)
	return errors.Join(err, s.CheckHostZone(), s.Input.Check(ctx))
}

func readEncoding(m *conf.Map) encoding.Encoding {
	return conf.Convert(m.Get("encoding"), unicode.UTF8, func(name string) (encoding.Encoding, error) {
		enc, err := htmlindex.Get(name)
		if canonical, _ := htmlindex.Name(enc); err != nil || canonical == "replacement" ||
			strings.HasPrefix(canonical, "utf-16") {
			return nil, fmt.Errorf("cannot read the encoding %.80q: use one in which a newline is one byte, such as "+
				"utf-8, gbk, big5, shift_jis or windows-1252", name)
		}
		return enc, nil
	})
}

// textDecoder returns a function, for one goroutine, that converts a record's Raw to UTF-8. The result may share Raw's
// memory.
func textDecoder(enc encoding.Encoding) func([]byte) string {
	if enc == unicode.UTF8 {
		return func(raw []byte) string { return record.ValidText(record.View(raw)) }
	}
	decoder := enc.NewDecoder()
	return func(raw []byte) string {
		text, _ := decoder.Bytes(raw) // it replaces what is invalid, and does not fail
		return string(text)
	}
}
