package source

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
	"github.com/topo/topo/logs/internal/kafkaio"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/logtime"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/spout/flume"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

// Kafka is a source's `kafka`.
type Kafka struct {
	kafkaio.Access
	Topics         []conf.Text
	Pattern, Group conf.Text
	TrustHeaders   bool
	start          kafka.Start
	rateLimit      float64
	encoding       encoding.Encoding
	events         *flumeEvents // or nil, if the values are not Flume's events
}

func readKafkaInput(m *conf.Map) Input {
	in := &Kafka{
		Access:       kafkaio.ReadAccess(m),
		Group:        m.Need("group").Text(""),
		start:        conf.Convert(m.Get("start"), kafka.Earliest, parseStart),
		rateLimit:    conf.Convert(m.Get("rate_limit"), 0, parseRate),
		TrustHeaders: m.Get("trust_headers").Bool(true),
		encoding:     readEncoding(m),
	}
	if m.Get("value").Choice("raw", "raw", "flume") == "flume" {
		in.events = readFlumeEvents(m, in.encoding, nil)
	} else if m.Has("headers") {
		m.Get("headers").Failf("this setting is for Flume's events: add value: flume")
	}
	switch key, v := m.OneOf("topics", "pattern"); key {
	case "topics":
		in.Topics = v.Texts()
	case "pattern":
		in.Pattern = v.Text("")
	}
	m.Close()
	conf.Validate(m, in.Inline)
	return in
}

func parseStart(s string) (kafka.Start, error) {
	switch strings.ToLower(s) {
	case "earliest":
		return kafka.Earliest, nil
	case "latest":
		return kafka.Latest, nil
	}
	times, _ := logtime.New("iso8601", time.UTC, 0) // the layout is built in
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
		return 0, fmt.Errorf("expected a number of records per second, above 0, found %.80q", s)
	}
	return rate, nil
}

// Inline expands the variables, but does not read the properties_file.
func (in *Kafka) Inline(env *conf.Env) (kafka.Config, error) {
	cfg := kafka.Config{
		Topics:    env.ExpandAll(in.Topics),
		Pattern:   env.Expand(in.Pattern),
		Group:     env.Expand(in.Group),
		Start:     in.start,
		RateLimit: in.rateLimit,
	}
	cfg.Brokers, cfg.Properties = in.Expand(env)
	return cfg, cfg.Validate()
}

// Resolve expands the variables and reads the properties_file. It also returns the warnings about that file.
func (in *Kafka) Resolve() (cfg kafka.Config, warnings []string, err error) {
	if cfg, err = conf.Resolve(in.Inline); err == nil {
		warnings, err = in.AddFile(cfg.Properties, kafka.ReadProperties)
	}
	return cfg, warnings, err
}

// Connect configures the Kafka spout of one task. With once, the spout ends at the topics' present ends.
func (in *Kafka) Connect(_ *Source, task topology.Task, once bool) (Connection[kafka.Record, kafka.Receipt], error) {
	cfg, warnings, err := in.Resolve()
	kafkaio.LogWarnings(task, warnings)
	cfg.StopAtEnd = once
	return Connection[kafka.Record, kafka.Receipt]{kafka.Spout(cfg), in.Record}, err
}

// Check implements [Input].
func (in *Kafka) Check(ctx context.Context) error {
	cfg, _, err := in.Resolve()
	if err != nil {
		return err
	}
	return kafka.Check(ctx, cfg)
}

// Reads reports whether the source takes a topic on the same brokers, as far as that shows without expanding variables.
// If the topic is a template, it tries the topic of the source's own system.
func (s *Source) Reads(a *kafkaio.Access, topic conf.Text) bool {
	in, ok := s.Input.(*Kafka)
	if !ok || !slices.Equal(conf.EachText(in.Brokers, conf.Text.String), conf.EachText(a.Brokers, conf.Text.String)) {
		return false
	}
	name := topic.String()
	if topics, err := layout.ParseTopics(name); err == nil { // a name with a variable does not parse
		system := s.System.String()
		if system == "" || strings.Contains(system, "{") {
			system = record.OtherSystem
		}
		name = topics.Topic(system)
		if matched, _ := regexp.MatchString("^(?:"+in.Pattern.String()+")$", name); matched {
			return true
		}
	}
	return slices.Contains(conf.EachText(in.Topics, conf.Text.String), name)
}

// Record returns the unparsed record of m, with the identity from its headers if the source trusts them.
func (in *Kafka) Record(m kafka.Record) record.Record {
	r := kafkaio.ToRecord(m)
	if in.TrustHeaders && len(m.Headers) > 0 {
		kafkaio.AdoptIdentity(&r, &m)
	}
	return r
}

// Opener returns a function, for one goroutine, that takes a record's text out of its Flume event or converts it from
// its encoding. It returns nil if neither is needed. This is the first step of parsing and not the spout's work, so
// that a value which does not fit the settings becomes a dead letter, and can be replayed once they are fixed.
func (s *Source) Opener(log *slog.Logger) func(*record.Record) error {
	in, ok := s.Input.(*Kafka)
	switch {
	case !ok || in.events == nil && in.encoding == unicode.UTF8:
		return nil
	case in.events == nil:
		text := textDecoder(in.encoding)
		return func(r *record.Record) error {
			if !r.OmitRaw && !r.IsWrapped() { // or else an earlier hop wrote the value, in UTF-8
				r.Message = text(r.Raw)
			}
			return nil
		}
	}
	events := in.events.newReader(s.Name, log)
	return func(r *record.Record) error {
		if _, tombstone := r.Field(record.TombstoneField); tombstone {
			return nil
		}
		event, err := flume.ParseEvent(r.Raw)
		if err != nil {
			return fmt.Errorf("the source has value: flume, but this is %w", err)
		}
		events.fill(r, event)
		if r.System == "" { // otherwise the record has the identity that an earlier hop gave it
			events.identify(r, event)
		}
		return nil
	}
}

// Relays reports whether a record may have been read elsewhere first, so that its origin need not name this source's topic.
func (in *Kafka) Relays() bool { return in.TrustHeaders || in.events != nil }

// KafkaConfig implements logs.Source.Kafka.
func (s *Source) KafkaConfig() (kafka.Config, error) {
	in, ok := s.Input.(*Kafka)
	if !ok {
		return kafka.Config{}, fmt.Errorf("the source %q does not read Kafka, so it has no offsets", s.Name)
	}
	cfg, _, err := in.Resolve()
	return cfg, err
}
