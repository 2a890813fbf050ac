package logs

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/source"
	"github.com/topo/topo/spout/flume"
	"github.com/topo/topo/spout/kafka"
)

// readEvents returns a function that reads a message as a Kafka source of Flume's events does, up to the parser.
func readEvents(t *testing.T, settings string) func(kafka.Record) (record.Record, error) {
	src := mustConfig(t, fmt.Sprintf(
		"sources: [{name: in, kafka: {brokers: b, topics: t, group: g, value: flume, %s}}]"+anySink, settings)).Sources[0]
	open := src.spec.Opener(slog.New(slog.DiscardHandler))
	return func(m kafka.Record) (record.Record, error) {
		r := src.spec.Input.(*source.Kafka).Record(m)
		err := open(&r)
		return r, err
	}
}

func eventAt(offset int64, body string, headers map[string]string) kafka.Record {
	return kafka.Record{
		Topic: "t", Offset: offset, Time: time.Unix(1e9+offset, 0),
		Value: flume.AppendEvent(nil, flume.Event{Headers: headers, Body: []byte(body)}),
	}
}

func TestAnEventsHeaders(t *testing.T) {
	read := readEvents(t, "headers: {system: topic}, encoding: gbk")
	got, err := read(eventAt(7, "\xb5\xc7\xc2\xbd", map[string]string{
		"topic": "shop", "key": "u1", "timestamp": "1578182400123", "tombstone": "x", flume.TokenHeader: "secret",
	}))
	want := record.Record{
		ID: got.ID, System: "shop", Key: "u1", Time: time.Date(2020, 1, 5, 0, 0, 0, 123e6, time.UTC), Message: "登陆",
		Fields: []record.Field{
			{Name: "flume.tombstone", Value: "x"}, {Name: "key", Value: "u1"},
			{Name: "timestamp", Value: "1578182400123"}, {Name: "topic", Value: "shop"},
		},
		Origin: record.Origin{Topic: "t", Offset: 7}, Raw: []byte("\xb5\xc7\xc2\xbd"),
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
	for _, stamp := range []string{"", "yesterday", "9223372036854775807"} {
		if got, _ := read(eventAt(7, "", map[string]string{"timestamp": stamp})); got.Time.Unix() != 1e9+7 {
			t.Errorf("the timestamp %q gives %v, and not Kafka's", stamp, got.Time)
		}
	}
	if r, err := read(kafka.Record{Value: []byte("a plain line")}); err == nil ||
		!strings.Contains(err.Error(), "value: flume") || string(r.Raw) != "a plain line" {
		t.Errorf("a plain line gives %q, %v", r.Raw, err)
	}
	if r, err := read(kafka.Record{}); err != nil || len(r.Fields) != 1 || r.Fields[0].Name != record.TombstoneField {
		t.Errorf("a tombstone gives %v, %v", r, err)
	}
}

func TestAnEventsHeadersNameIt(t *testing.T) {
	read := readEvents(t, "headers: {id: [host, file, byteoffset]}")
	sent := int64(0)
	send := func(host, file, offset, body string) record.Record {
		sent++
		r, err := read(eventAt(sent, body, map[string]string{"host": host, "file": file, "byteoffset": offset}))
		if err != nil {
			t.Fatal(err)
		}
		return r
	}
	first, again := send("a", "bc", "9", "x"), send("a", "bc", "9", "x")
	if first.ID != again.ID || !first.Time.IsZero() || !again.Time.IsZero() {
		t.Errorf("sent twice, it is %s at %v and %s at %v", first.ID, first.Time, again.ID, again.Time)
	}
	if next := send("a", "bc", "10", "x"); next.ID <= first.ID || next.ID[:16] != first.ID[:16] {
		t.Errorf("%s does not follow %s", next.ID, first.ID)
	}
	ids := map[string]bool{}
	others := []record.Record{
		first, send("ab", "c", "9", "x"), send("a", "bc", "09", "x"), send("a", "bc", "9", "after a rotation"),
		send("a", "bc", "", "x"), send("a", "bc", "", "x"), // these keep Kafka's ids
	}
	for _, r := range others {
		ids[r.ID] = true
	}
	if len(ids) != len(others) {
		t.Errorf("%d records have the ids %q", len(others), slices.Sorted(maps.Keys(ids)))
	}
}

func TestARecordKeepsItsIdentityAsAFlumeEvent(t *testing.T) {
	in := shopRecord()
	in.Fields, in.Raw = []record.Field{{Name: "level", Value: "INFO"}}, []byte("the line")
	m := newHop(t, "flume", "format: text").write(in)
	headers := map[string]string{"key": "k", "level": "INFO", "timestamp": "981173106000"}
	if event, err := flume.ParseEvent(m.Value); err != nil || !cmp.Equal(event, flume.Event{Headers: headers, Body: in.Raw}) {
		t.Errorf("the value is %q, %v", event, err)
	}
	got, err := readEvents(t, "headers: {id: level, system: level}")(m)
	if err != nil || !strings.HasPrefix(got.ID, in.ID+".") || got.System != in.System || got.Key != in.Key || !got.Time.Equal(in.Time) ||
		got.Origin != in.Origin || got.Message != "the line" {
		t.Errorf("got %+v, %v", got, err)
	}
}

// Original bytes stay in their encoding on the bus, and all that a hop writes itself is UTF-8.
func TestAKafkaSourcesEncoding(t *testing.T) {
	for _, value := range []string{"raw", "json", "flume"} {
		for _, omitRaw := range []bool{false, true} {
			src := mustConfig(t, fmt.Sprintf("sources: [{name: in, kafka: {brokers: b, topics: t, group: g, "+
				"encoding: gbk, value: %s}}]"+anySink, strings.Replace(value, "json", "raw", 1))).Sources[0]
			in, hop := shopRecord(), newHop(t, value, "format: text")
			in.Message, in.Raw, in.OmitRaw = "登陆", []byte("\xb5\xc7\xc2\xbd"), omitRaw
			r := src.spec.Input.(*source.Kafka).Record(hop.write(in))
			err := errors.Join(src.spec.Opener(slog.New(slog.DiscardHandler))(&r), hop.parser.Parse(&r))
			if err != nil || r.Message != in.Message {
				t.Errorf("value: %s, with OmitRaw %t, gives %q, %v", value, omitRaw, r.Message, err)
			}
		}
	}
}

func TestFlumesSettingsNeedItsFormat(t *testing.T) {
	_, err := parseConfig("f", []byte("sources: [{name: in, kafka: {brokers: b, topics: t, group: g, headers: {}}}]"+anySink))
	if err == nil || !strings.Contains(err.Error(), "add value: flume") {
		t.Errorf("got %v", err)
	}
}
