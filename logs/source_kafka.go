package logs

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/logtime"
	"github.com/topo/topo/spout/flume"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

// kafkaInput is a source's `kafka`.
type kafkaInput struct {
	kafkaAccess
	topics         []conf.Text
	pattern, group conf.Text
	trustHeaders   bool
	start          kafka.Start
	rateLimit      float64
	encoding       encoding.Encoding
	events         *flumeEvents // or nil, if the values are not Flume's events
}

func readKafkaInput(m *conf.Map) input {
	in := &kafkaInput{
		kafkaAccess:  readKafkaAccess(m),
		group:        m.Need("group").Text(""),
		start:        conf.Convert(m.Get("start"), kafka.Earliest, parseStart),
		rateLimit:    conf.Convert(m.Get("rate_limit"), 0, parseRate),
		trustHeaders: m.Get("trust_headers").Bool(true),
		encoding:     readEncoding(m),
	}
	if m.Get("value").Choice("raw", "raw", "flume") == "flume" {
		in.events = readFlumeEvents(m, in.encoding)
	} else if m.Has("headers") {
		m.Get("headers").Failf("this setting is for Flume's events: add value: flume")
	}
	switch key, v := m.OneOf("topics", "pattern"); key {
	case "topics":
		in.topics = v.Texts()
	case "pattern":
		in.pattern = v.Text("")
	}
	m.Close()
	conf.Validate(m, in.inline)
	return in
}

func parseStart(s string) (kafka.Start, error) {
	switch strings.ToLower(s) {
	case "earliest":
		return kafka.Earliest, nil
	case "latest":
		return kafka.Latest, nil
	}
	times, err := logtime.New("iso8601", time.UTC, 0)
	if err != nil {
		return kafka.Earliest, err
	}
	t, err := times.Parse(s, time.Time{})
	if err != nil {
		return kafka.Earliest, fmt.Errorf("%.80q is not a start, or a time such as 2026-01-02T15:04:05Z: %s",
			s, conf.Suggest(s, []string{"earliest", "latest"}))
	}
	return kafka.At(t), nil
}

func parseRate(s string) (float64, error) {
	rate, err := strconv.ParseFloat(strings.TrimSuffix(s, "/s"), 64)
	if err != nil || rate <= 0 || math.IsNaN(rate) || math.IsInf(rate, 0) {
		return 0, fmt.Errorf("expected a number of records a second, above 0, found %.80q", s)
	}
	return rate, nil
}

// inline returns the settings that stand in the configuration itself.
func (in *kafkaInput) inline(env *conf.Env) (kafka.Config, error) {
	cfg := kafka.Config{
		Topics:    env.ExpandAll(in.topics),
		Pattern:   env.Expand(in.pattern),
		Group:     env.Expand(in.group),
		Start:     in.start,
		RateLimit: in.rateLimit,
	}
	cfg.Brokers, cfg.Properties = in.expand(env)
	return cfg, cfg.Validate()
}

// resolve returns the settings with the properties_file's, and the warnings about that file.
func (in *kafkaInput) resolve() (cfg kafka.Config, warnings []string, err error) {
	if cfg, err = conf.Resolve(in.inline); err == nil {
		warnings, err = in.addFile(cfg.Properties, kafka.ReadProperties)
	}
	return cfg, warnings, err
}

func (in *kafkaInput) addSpout(t *topology.Topology, s *Source, once bool, opts []topology.Option) topology.Stream[Record] {
	return topology.AddSpout(t, s.name, asRecords(
		func(task topology.Task) (topology.SpoutFactory[kafka.Record, kafka.Receipt], func(kafka.Record) Record, error) {
			cfg, warnings, err := in.resolve()
			if task.Index() == 0 {
				logWarnings(task.Logger(), warnings)
			}
			cfg.StopAtEnd = once
			return kafka.Spout(cfg), in.record, err
		}), append(s.placement(s.tasks), opts...)...)
}

func (in *kafkaInput) check(ctx context.Context) error {
	cfg, _, err := in.resolve()
	if err != nil {
		return err
	}
	return kafka.Check(ctx, cfg)
}

// reads reports whether the source takes a topic on the same brokers, as far as that shows without variables.
// Of a template, it tries the topic of the source's own system.
func (s *Source) reads(a *kafkaAccess, topic conf.Text) bool {
	in, ok := s.input.(*kafkaInput)
	if !ok || !slices.EqualFunc(in.brokers, a.brokers, func(a, b conf.Text) bool { return a.String() == b.String() }) {
		return false
	}
	name := topic.String()
	if topics, err := layout.ParseTopics(name); err == nil { // it is not, if it has a variable
		system := s.parsing.system.String()
		if system == "" || strings.Contains(system, "{") {
			system = otherSystem
		}
		name = topics.Topic(system)
		if matched, _ := regexp.MatchString("^(?:"+in.pattern.String()+")$", name); matched {
			return true
		}
	}
	return slices.ContainsFunc(in.topics, func(t conf.Text) bool { return t.String() == name })
}

func (in *kafkaInput) record(m kafka.Record) Record {
	r := recordOfKafka(m)
	if in.trustHeaders && len(m.Headers) > 0 {
		adoptIdentity(&r, &m)
	}
	return r
}

// opener returns the function, for one goroutine, that takes a record's text out of the envelope or the encoding in
// which the source reads it; or nil if there is none. That is the first step of parsing, so that a value which is not
// what the source says becomes a dead letter, and can be replayed once the source is mended.
func (s *Source) opener(log *slog.Logger) func(*Record) error {
	in, ok := s.input.(*kafkaInput)
	switch {
	case !ok || in.events == nil && in.encoding == unicode.UTF8:
		return nil
	case in.events == nil:
		text := textDecoder(in.encoding)
		return func(r *Record) error {
			if !r.OmitRaw && !r.isWrapped() { // or else an earlier hop wrote the value, in UTF-8
				r.Message = text(r.Raw)
			}
			return nil
		}
	}
	events := in.events.newReader(s.name, log)
	return func(r *Record) error {
		if _, tombstone := r.Field(tombstoneField); tombstone {
			return nil
		}
		event, err := flume.ParseEvent(r.Raw)
		if err != nil {
			return fmt.Errorf("the source has value: flume, but this is %w", err)
		}
		events.fill(r, event)
		if r.System == "" { // or else it has the identity that an earlier hop gave it
			events.identify(r, event)
		}
		return nil
	}
}

// recordOfKafka copies no text, since the spout never changes or reuses the bytes of a record.
func recordOfKafka(m kafka.Record) (r Record) {
	r.ID = layout.KafkaID(m.Topic, m.Partition, m.Offset, m.Key, m.Value, m.Time)
	r.Message, r.Raw = validText(view(m.Value)), m.Value
	r.Origin.Topic, r.Origin.Partition, r.Origin.Offset, r.Origin.Key = m.Topic, m.Partition, m.Offset, view(m.Key)
	if logtime.InRange(m.Time) { // a producer can send any number
		r.Time = m.Time.UTC()
	}
	if m.Value == nil {
		r.Fields = []Field{{Name: tombstoneField, Value: "true", JSON: true}}
	}
	return r
}
