package sink

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/topo/topo/bolt/kafka"
	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/kafkaio"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/reader"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/tablemap"
	"github.com/topo/topo/spout/flume"
	"github.com/topo/topo/topology"
)

// Kafka is a sink's `kafka`.
type Kafka struct {
	kafkaio.Access
	topic     conf.Text
	value     string // json, raw or flume
	maxTopics int
	flush     time.Duration
	systems   record.Systems
}

func readKafkaOutput(_ *Sink, m *conf.Map, systems record.Systems) Output {
	out := &Kafka{
		Access:    kafkaio.ReadAccess(m),
		topic:     m.Need("topic").Text(""),
		value:     m.Get("value").Choice("json", "json", "raw", "flume"),
		maxTopics: m.Get("max_topics").Int(256, 1, 100_000),
		flush:     m.Get("flush").Duration(time.Second, time.Millisecond),
		systems:   systems.OrOwn(m),
	}
	m.Close()
	conf.Validate(m, out.settings)
	return out
}

// KafkaSettings is a Kafka with its variables expanded.
type KafkaSettings struct {
	kafka.Config
	Topics layout.Topics
}

func (out *Kafka) settings(env *conf.Env) (s KafkaSettings, err error) {
	s.Brokers, s.Properties = out.Expand(env)
	if s.Topics, err = layout.ParseTopics(env.Expand(out.topic)); err != nil {
		return s, out.topic.Errorf("%v", err)
	}
	s.Topic, s.FlushAfter = s.Topics.Single(), out.flush
	if s.Topic == "" {
		s.Admit = func(topic string, existing []string) error { return out.admit(s.Topics, topic, existing) }
	}
	return s, s.Validate()
}

// Resolve expands the variables and reads the properties_file. It also returns the warnings about that file.
func (out *Kafka) Resolve() (s KafkaSettings, warnings []string, err error) {
	if s, err = conf.Resolve(out.settings); err == nil {
		warnings, err = out.AddFile(s.Properties, kafka.ReadProperties)
	}
	return s, warnings, err
}

// admit guards against records that invent systems, on brokers that create a topic on first use.
func (out *Kafka) admit(topics layout.Topics, topic string, existing []string) error {
	other := topics.Topic(record.OtherSystem)
	counts := func(name string) bool { return topics.Matches(name) && name != other }
	return tablemap.CheckLimit("topic", topic, existing, out.maxTopics, counts)
}

// Bolt implements [Output].
func (out *Kafka) Bolt(placement []topology.Option, _ map[string]string) (BoltFactory, []topology.Option) {
	return func(ctx context.Context, task topology.Task) (recordBolt, error) {
		s, warnings, err := out.Resolve()
		if err != nil {
			return nil, err
		}
		kafkaio.LogWarnings(task, warnings)
		maker := out.NewMessageMaker(s.Topics)
		return kafka.Bolt(s.Config, func(r record.Record) (kafka.Record, error) { return maker.Message(&r) })(ctx, task)
	}, placement
}

// Check implements [Output].
func (out *Kafka) Check(ctx context.Context) error {
	s, _, err := out.Resolve()
	if err != nil {
		return err
	}
	return kafka.Check(ctx, s.Config)
}

// KeepsOrder implements [Output].
func (*Kafka) KeepsOrder() bool { return true }

// Readable implements [Output].
func (*Kafka) Readable() bool { return false }

func (out *Kafka) destination() []string {
	return append(conf.EachText(out.Brokers, conf.Text.Expanded), out.topic.Expanded())
}

// Open returns an error, since topics cannot be queried.
func (*Kafka) Open(context.Context) (reader.Reader, error) {
	return nil, errors.New("a kafka sink cannot be read back: query the sink that stores what it passes on")
}

// A MessageMaker turns log records into Kafka records, on one goroutine.
type MessageMaker struct {
	*Kafka
	topics  tablemap.SystemCache
	scratch []byte
}

// NewMessageMaker returns the MessageMaker of one task.
func (out *Kafka) NewMessageMaker(topics layout.Topics) *MessageMaker {
	return &MessageMaker{Kafka: out, topics: tablemap.NewSystemCache(topics.Topic)}
}

// Message returns the Kafka record of r, or a permanent error. Its timestamp is left to be the time of writing: Kafka's
// retention runs from the timestamp, and would otherwise delete the lines of an old file before the next hop had read
// them.
func (m *MessageMaker) Message(r *record.Record) (kafka.Record, error) {
	if err := kafkaio.CheckPortable(r); err != nil {
		return kafka.Record{}, topology.Permanent(err)
	}
	r.System, r.Key = cmp.Or(record.ValidText(r.System), record.OtherSystem), record.ValidText(r.Key)
	m.systems.Apply(r)

	key := r.Key
	if key == "" || r.HasKeyOfOrigin() {
		key = r.Origin.Key
	}
	// The key, the headers and any JSON are gathered in scratch, and then share one allocation of their exact size.
	m.scratch = append(m.scratch[:0], key...)
	out := kafka.Record{Topic: m.topics.Of(r.System)}
	asJSON := m.value == "json"
	switch _, tombstone := r.Field(record.TombstoneField); {
	case asJSON:
		m.scratch = r.AppendJSON(m.scratch)
		out.Value = m.scratch[len(key):]
	case len(r.StoredRaw()) > 0:
		out.Value = r.Raw
	case r.Message != "" || !tombstone:
		out.Value = []byte(r.Message)
	}
	if m.value == "flume" && out.Value != nil {
		out.Value = flumeValue(r, out.Value)
	}
	headersAt := len(m.scratch)
	m.scratch, out.Headers = kafkaio.IdentityHeaders(m.scratch, r, out.Value)

	own := slices.Clone(m.scratch)
	if len(m.scratch) > record.MaxScratch {
		m.scratch = nil
	}
	if key != "" {
		out.Key = own[:len(key)]
	}
	if asJSON {
		out.Value = own[len(key):headersAt]
	}
	own = own[headersAt:]
	for i := range out.Headers {
		h := &out.Headers[i]
		h.Value, own = own[:len(h.Value)], own[len(h.Value):]
	}
	out.Headers = kafkaio.AppendRawHeader(out.Headers, r, asJSON)
	if m.value == "raw" {
		out.Headers = kafkaio.AppendPartHeader(out.Headers, r)
	}
	return out, nil
}

// flumeValue returns r as a Flume event with that body, in the form that it has in Kafka.
func flumeValue(r *record.Record, body []byte) []byte {
	event := flume.Event{Headers: make(map[string]string, len(r.Fields)+2), Body: body}
	for _, f := range r.Fields {
		event.Headers[f.Name] = f.Value
	}
	if !r.Time.IsZero() {
		event.Headers[record.FlumeTime] = strconv.FormatInt(r.Time.UnixMilli(), 10)
	}
	if r.Key != "" {
		event.Headers[record.FlumeKey] = r.Key
	}
	return flume.AppendEvent(make([]byte, 0, len(body)+32*len(event.Headers)+8), event)
}
