package logs

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/spout/kafka"
)

// cleanedBy returns a function that reads, parses and cleans a Kafka record as a source with these settings does.
func cleanedBy(t *testing.T, settings string) (*Source, func(kafka.Record) record.Record) {
	source := mustConfig(t, `
sources: [{name: in, kafka: {brokers: b, topics: t, group: g}, `+settings+`}]
sinks: [{name: out, sqlite: {path: p}}]`).Sources[0]
	h := newHop(t, "raw", settings)
	steps, err := conf.Resolve(source.spec.NewCleaner)
	if err != nil {
		t.Fatal(err)
	}
	return source, func(m kafka.Record) record.Record {
		r := h.read(m)
		if err := steps.Clean(&r); err != nil {
			t.Fatal(err)
		}
		return r
	}
}

const pinMask = "format: json, clean: [{mask: {fields: [pin]}}]"

func pinRecord(user, pin string) kafka.Record {
	return kafka.Record{
		Topic: "t", Offset: 7, Time: time.Date(2026, 5, 1, 0, 0, 0, 0, time.UTC),
		Value: []byte(`{"message":"signed in","user":"` + user + `","pin":"` + pin + `"}`),
	}
}

func TestAnIDTellsNothingOfAMaskedValue(t *testing.T) {
	_, masked := cleanedBy(t, pinMask)
	for _, value := range []string{"", "raw", "json"} {
		id := func(user, pin string) string {
			m := pinRecord(user, pin)
			if value != "" { // by way of a hop that has no mask
				h := newHop(t, value, "format: json")
				m = h.write(h.read(m))
			}
			return masked(m).ID
		}
		if a, b := id("kim", "4711"), id("kim", "0815"); a != b {
			t.Errorf("hop %q: a guess at the PIN can be tested, since %s is not %s", value, a, b)
		}
		if a := id("kim", "4711"); a == id("lee", "4711") {
			t.Errorf("hop %q: two records that differ in the clear would both be %s", value, a)
		}
	}
}

func TestMaskingAStoredRecordGivesTheIDOfReadingItAgain(t *testing.T) {
	const extract = `extract: {key: 'pin=(\d{6})'}, `
	_, plain := cleanedBy(t, extract+"format: json")
	source, masked := cleanedBy(t, extract+pinMask)
	k, err := conf.Resolve(source.spec.NewRemasker)
	if err != nil {
		t.Fatal(err)
	}
	agent := newHop(t, "raw", "")
	direct := pinRecord("kim", "4711")
	hard := func(value string) kafka.Record {
		return kafka.Record{Topic: "t", Time: direct.Time, Value: []byte(value)}
	}
	for _, m := range []kafka.Record{
		direct, agent.write(agent.read(direct)),
		hard(`{"message":"tried pin=47110815"}`),
		hard(`{"time":"pin=` + strings.Repeat("4711", 40) + `"}`),
		hard(`{"time":"2026-01-01 10:00:00","pin":"4711"}`),
	} {
		before := plain(m)
		stored, _ := record.Decode(string(before.AppendJSON(nil)))
		want := masked(m)
		for _, wantChange := range []bool{true, false} {
			changed, err := k.Apply(&stored)
			if got, want := string(stored.AppendJSON(nil)), string(want.AppendJSON(nil)); got != want || changed != wantChange {
				t.Errorf("changed: %v, %v\ngot  %s\nwant %s", changed, err, got, want)
			}
		}
	}
}

func TestAProducerCannotTakeAnothersID(t *testing.T) {
	for _, settings := range []string{"", "clean: [{mask: {fields: [pin]}}]"} {
		_, read := cleanedBy(t, settings)
		for _, value := range []string{"json", "raw"} {
			h, line := newHop(t, value, ""), shopRecord()
			line.ID = layout.FileID(1, 12)
			again := h.write(line)
			again.Offset, again.Time = 100, again.Time.Add(time.Hour)
			ids := []string{read(h.write(line)).ID}
			if got := read(again).ID; got != ids[0] || !strings.HasPrefix(got, line.ID) {
				t.Errorf("the agent's line is %s, and %s when it is sent again", ids[0], got)
			}
			for _, claimed := range []string{line.ID, ids[0]} {
				for i, change := range []func(*record.Record){
					func(r *record.Record) { r.Message, r.Raw = "bye", []byte("bye") },
					func(r *record.Record) { r.Origin.Host = "web2" },
					func(r *record.Record) { r.System = "crm" },
					func(r *record.Record) { r.Key = "other" },
					func(r *record.Record) { r.Time = r.Time.Add(1) },
				} {
					forged := line
					forged.ID = claimed
					change(&forged)
					if id := read(h.write(forged)).ID; slices.Contains([]string{line.ID, ids[0]}, id) {
						t.Errorf("%s, value: %s: change %d would overwrite %s", settings, value, i, id)
					}
				}
			}
		}
	}
}
