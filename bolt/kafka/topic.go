package kafka

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/topo/topo/internal/wait"
	"github.com/topo/topo/topology"
)

const (
	// lookEvery is how long what is known of a topic is trusted, unless something goes wrong.
	lookEvery = time.Minute
	// creationGrace is how long the brokers get to create a topic before it is reported as missing.
	creationGrace = 3 * time.Second
	// clockSlack is how far a broker's clock may be from ours.
	clockSlack = time.Minute
)

// A topic is what the writer knows of one. It belongs to the Write of that topic, of which there is one at a time.
type topic struct {
	name       string
	partitions int
	rules      rules
	seen       time.Time // zero if it should be looked at again
}

// rules are the grounds on which the brokers refuse a batch for a topic. They only decide which records share a round.
// Whether a record is refused is left to the brokers.
type rules struct {
	maxBytes      int
	needsKey      bool
	before, after int64 // how many milliseconds a timestamp may be from the broker's clock
}

// defaultRules are Kafka's own defaults, which stand in if the client may not read the topic's settings.
var defaultRules = rules{maxBytes: 1 << 20, before: math.MaxInt64, after: time.Hour.Milliseconds()}

func rulesOf(settings map[string]string) rules {
	number := func(key string, def int64) int64 {
		if n, err := strconv.ParseInt(settings[key], 10, 64); err == nil {
			return n
		}
		return def
	}
	r := rules{
		maxBytes: int(number("max.message.bytes", int64(defaultRules.maxBytes))),
		needsKey: strings.Contains(settings["cleanup.policy"], "compact"),
		before:   math.MaxInt64, after: math.MaxInt64,
	}
	if settings["message.timestamp.type"] != "LogAppendTime" {
		either := number("message.timestamp.difference.max.ms", math.MaxInt64) // before Kafka 4
		r.before = min(either, number("message.timestamp.before.max.ms", math.MaxInt64))
		r.after = min(either, number("message.timestamp.after.max.ms", math.MaxInt64))
	}
	return r
}

// objection returns the rule that d seems to break, or "". Compression may yet get it under the size limit.
func (r rules) objection(d *delivery, now time.Time) string {
	switch {
	case batchOverhead+d.size > r.maxBytes:
		return "it is larger than the topic's max.message.bytes"
	case r.needsKey && d.Key == nil:
		return "it has no key, and the topic is compacted"
	case d.Time.IsZero():
		return ""
	}
	// The slack is never most of a narrow window, or every record would be in doubt.
	ahead, slack := d.Time.Sub(now).Milliseconds(), clockSlack.Milliseconds()
	if ahead > r.after-min(slack, r.after/2) || -ahead > r.before-min(slack, r.before/2) {
		return "its timestamp is outside the range that the topic allows"
	}
	return ""
}

// topic returns what is known of a topic. One that the brokers have never described is not remembered.
func (w *writer) topic(name string) *topic {
	if t, ok := w.topics.Load(name); ok {
		return t.(*topic)
	}
	return &topic{name: name, rules: defaultRules}
}

// look brings t up to date, and has the brokers create the topic if they will.
func (w *writer) look(ctx context.Context, t *topic) error {
	c := w.client
	partitions, err := c.describe(ctx, t.name)
	switch {
	case errors.Is(err, errNoTopic) && c.mayCreate:
		partitions, err = w.create(ctx, t.name)
	case err == nil:
		err = c.announce(t.name) // so that the producer knows every partition that we do
	}
	if err == nil && w.unconfirmed { // a leader that is not ready would drop the records in silence
		err = c.askLeaders(ctx, t.name, len(partitions))
	}
	if err != nil {
		return err
	}
	if settings := c.settings(ctx, rdkafka.ResourceTopic, t.name); settings != nil {
		t.rules = rulesOf(settings)
	}
	t.partitions, t.seen = len(partitions), time.Now()
	w.topics.Store(t.name, t)
	return nil
}

func (w *writer) create(ctx context.Context, name string) ([]rdkafka.TopicPartitionInfo, error) {
	if err := w.admit(name); err != nil {
		return nil, err
	}
	if err := w.client.announce(name); err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(creationGrace); ; {
		partitions, err := w.client.describe(ctx, name)
		if err == nil {
			return partitions, w.client.announce(name)
		}
		if !errors.Is(err, errNoTopic) || time.Now().After(deadline) || !wait.Sleep(ctx, 100*time.Millisecond) {
			return nil, err
		}
	}
}

// admit asks Config.Admit about one topic at a time. Those that it has admitted count as existing from then on.
func (w *writer) admit(name string) error {
	if w.cfg.Admit == nil {
		return nil
	}
	w.admitting.Lock()
	defer w.admitting.Unlock()
	if slices.Contains(w.admitted, name) {
		return nil
	}
	existing, err := w.client.listTopics()
	if err != nil || slices.Contains(existing, name) {
		return err
	}
	existing = slices.Compact(slices.Sorted(slices.Values(append(existing, w.admitted...))))
	if err := w.cfg.Admit(name, existing); err != nil {
		return topology.Permanent(fmt.Errorf("kafka: %w", err))
	}
	w.admitted = append(w.admitted, name)
	return nil
}
