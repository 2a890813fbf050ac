package logs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/topo/topo/bolt/kafka"
	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/topology"
)

// kafkaOutput is a sink's `kafka`.
type kafkaOutput struct {
	kafkaAccess
	topic     conf.Text
	value     string // json, raw or flume
	maxTopics int
	flush     time.Duration
	systems   systemList
}

func readKafkaOutput(m *conf.Map, systems systemList) output {
	out := &kafkaOutput{
		kafkaAccess: readKafkaAccess(m),
		topic:       m.Need("topic").Text(""),
		value:       m.Get("value").Choice("json", "json", "raw", "flume"),
		maxTopics:   m.Get("max_topics").Int(256, 1, 100_000),
		flush:       m.Get("flush").Duration(time.Second, time.Millisecond),
		systems:     systems.orOwn(m),
	}
	m.Close()
	conf.Validate(m, out.settings)
	return out
}

// kafkaSettings is a kafkaOutput with its variables expanded.
type kafkaSettings struct {
	kafka.Config
	topics layout.Topics
}

func (out *kafkaOutput) settings(env *conf.Env) (s kafkaSettings, err error) {
	s.Brokers, s.Properties = out.expand(env)
	if s.topics, err = layout.ParseTopics(env.Expand(out.topic)); err != nil {
		return s, out.topic.Errorf("%v", err)
	}
	s.Topic, s.FlushAfter = s.topics.Single(), out.flush
	if s.Topic == "" {
		s.Admit = func(topic string, existing []string) error { return out.admit(s.topics, topic, existing) }
	}
	return s, s.Validate()
}

// resolve returns the settings with the properties_file's, and the warnings about that file.
func (out *kafkaOutput) resolve() (s kafkaSettings, warnings []string, err error) {
	if s, err = conf.Resolve(out.settings); err == nil {
		warnings, err = out.addFile(s.Properties, kafka.ReadProperties)
	}
	return s, warnings, err
}

// admit guards against records that invent systems, on brokers that create a topic on first use.
func (out *kafkaOutput) admit(topics layout.Topics, topic string, existing []string) error {
	other, count := topics.Topic(otherSystem), 0
	for _, e := range existing {
		if topics.Matches(e) && e != other {
			count++
		}
	}
	if count >= out.maxTopics && topic != other {
		return fmt.Errorf("no topic %s for this record's system: the sink has %d topics and its max_topics is %d; "+
			"raise that, or list the systems", topic, count, out.maxTopics)
	}
	return nil
}

func (out *kafkaOutput) addBolt(t *topology.Topology, sink *Sink, in topology.Input[Record]) {
	topology.AddBolt(t, sink.name, in, out.newBolt, sink.placement()...)
}

func (out *kafkaOutput) newBolt(ctx context.Context, task topology.Task) (topology.Bolt[Record, topology.None], error) {
	s, warnings, err := out.resolve()
	if err != nil {
		return nil, err
	}
	if task.Index() == 0 {
		logWarnings(task.Logger(), warnings)
	}
	return kafka.Bolt(s.Config, out.messageMaker(s.topics).message)(ctx, task)
}

func (out *kafkaOutput) check(ctx context.Context) error {
	s, _, err := out.resolve()
	if err != nil {
		return err
	}
	return kafka.Check(ctx, s.Config)
}

func (*kafkaOutput) open(context.Context) (archive, error) {
	return nil, errors.New("a kafka sink cannot be read back: query the sink that stores what it passes on")
}

// A messageMaker turns records into Kafka's, on one goroutine.
type messageMaker struct {
	*kafkaOutput
	topics  systemCache
	scratch []byte
}

func (out *kafkaOutput) messageMaker(topics layout.Topics) *messageMaker {
	return &messageMaker{kafkaOutput: out, topics: newSystemCache(topics.Topic)}
}

// message leaves the timestamp to be the time of writing. Kafka's retention runs from it, and would delete the lines of
// an old file before the next hop had read them.
func (m *messageMaker) message(r Record) (kafka.Record, error) {
	if err := checkPortable(&r); err != nil {
		return kafka.Record{}, topology.Permanent(err)
	}
	r.System, r.Key = cmp.Or(validText(r.System), otherSystem), validText(r.Key)
	m.systems.apply(&r)

	key := r.Key
	if key == "" || r.hasKeyOfOrigin() {
		key = r.Origin.Key
	}
	// The key, the headers and any JSON are gathered in scratch, and then share one allocation of their exact size.
	m.scratch = append(m.scratch[:0], key...)
	out := kafka.Record{Topic: m.topics.of(r.System)}
	asJSON := m.value == "json"
	switch _, tombstone := r.Field(tombstoneField); {
	case asJSON:
		m.scratch = r.appendJSON(m.scratch)
		out.Value = m.scratch[len(key):]
	case len(r.storedRaw()) > 0:
		out.Value = r.Raw
	case r.Message != "" || !tombstone:
		out.Value = []byte(r.Message)
	}
	if m.value == "flume" && out.Value != nil {
		out.Value = flumeValue(&r, out.Value)
	}
	headersAt := len(m.scratch)
	m.scratch, out.Headers = identityHeaders(m.scratch, &r, out.Value)

	own := slices.Clone(m.scratch)
	if len(m.scratch) > maxScratch {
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
	out.Headers = appendRawHeader(out.Headers, &r, asJSON)
	if m.value == "raw" {
		out.Headers = appendPartHeader(out.Headers, &r)
	}
	return out, nil
}
