package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/topology"
)

const (
	// refreshEvery is how long a topic's cached metadata and settings are used, unless something fails.
	refreshEvery = time.Minute
	// creationGrace is how long the brokers get to create a topic before it is reported as missing.
	creationGrace = 3 * time.Second
	// refusalTTL is how long after a refusal by Admit the same list of topics is used to refuse others.
	refusalTTL = 2 * time.Second
	// clockSlack is how far a broker's clock may be from ours.
	clockSlack = time.Minute
)

// A topic is the writer's cached state for one Kafka topic. It needs no lock, since a topic has one Write at a time.
type topic struct {
	name       string
	partitions int
	rules      rules
	loadedAt   time.Time // zero if the metadata must be loaded again
	noHeaders  error     // why records with headers must wait, if they must
	round      *round    // the round in flight, or nil
	maxRecords int       // the records that a round may hold; fewer after a refusal

	hasSettings, compacted bool      // whether the brokers have returned its settings, and what those say
	refusedKeyless         time.Time // without the settings, only a refusal shows that it is compacted
}

// needsKey reports whether records without a key are refused without being sent. A broker before Kafka 2.4 would call
// their batch corrupt, and librdkafka would retry it for ever.
func (t *topic) needsKey() bool { return t.compacted || time.Since(t.refusedKeyless) < refreshEvery }

// rules are the limits by which the brokers refuse a batch for a topic. They only decide which records share a round.
// Whether a record is refused is left to the brokers.
type rules struct {
	maxBytes      int
	mayNeedKey    bool  // the settings are unknown, and no keyless record has been accepted since the start or the last refusal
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
		before:   math.MaxInt64, after: math.MaxInt64,
	}
	if settings["message.timestamp.type"] != "LogAppendTime" {
		either := number("message.timestamp.difference.max.ms", math.MaxInt64) // before Kafka 4
		r.before = min(either, number("message.timestamp.before.max.ms", math.MaxInt64))
		r.after = min(either, number("message.timestamp.after.max.ms", math.MaxInt64))
	}
	return r
}

// violation returns the rule that d seems to break, or "". Compression may still bring d under the size limit.
func (r rules) violation(d *delivery, now time.Time) string {
	switch {
	case batchOverhead+d.size > r.maxBytes:
		return "it is larger than the topic's max.message.bytes"
	case r.mayNeedKey && d.Key == nil:
		return "it has no key, and the topic may be compacted"
	case d.Time.IsZero():
		return ""
	}
	// The slack is at most half of a narrow window, or every record would be suspect.
	ahead, slack := d.Time.Sub(now).Milliseconds(), clockSlack.Milliseconds()
	if ahead > r.after-min(slack, r.after/2) || -ahead > r.before-min(slack, r.before/2) {
		return "its timestamp is outside the range that the topic allows"
	}
	return ""
}

// topic returns a topic's cached state. A topic is cached only once the brokers have described it.
func (w *writer) topic(name string) *topic {
	if t, ok := w.topics.Load(name); ok {
		return t.(*topic)
	}
	t := &topic{name: name, rules: defaultRules, maxRecords: maxBatch}
	t.rules.mayNeedKey = !w.unconfirmed // with acks=0 the brokers would never show that it needs none
	return t
}

// loadTopic updates t from the brokers, which may create the topic.
func (w *writer) loadTopic(ctx context.Context, t *topic) error {
	c := w.client
	d, err := w.find(ctx, t)
	if err == nil && w.unconfirmed { // a leader that is not ready would drop the records in silence
		err = c.askLeaders(ctx, d)
	}
	if err != nil {
		return err
	}
	found, err := c.checkedConfiguration(ctx, d)
	if err != nil {
		return err
	}
	if found.topic != nil {
		t.rules, t.hasSettings = rulesOf(found.topic), true
		t.compacted = strings.Contains(found.topic["cleanup.policy"], "compact")
	}
	t.partitions, t.loadedAt = len(d.partitions), time.Now()
	if !c.idempotent { // the brokers refuse an idempotent producer wherever they would not keep headers
		t.noHeaders = found.whyNoHeaders(t.name)
	}
	w.topics.Store(t.name, t)
	return nil
}

var (
	formatBefore011 = regexp.MustCompile(`^0\.(8|9|10)\b`)
	// From this protocol on, brokers ignore a topic's message.format.version.
	protocolFrom3 = regexp.MustCompile(`^([3-9]|\d\d+)\.`)
)

// whyNoHeaders returns nil if the topic keeps the headers of its records.
func (c configuration) whyNoHeaders(topic string) error {
	const loss = "the records for topic %q have headers, which would be lost: %s"
	switch {
	case c.before011:
		return fmt.Errorf(loss, topic, "a broker is older than Kafka 0.11, so upgrade it")
	case formatBefore011.MatchString(c.topic["message.format.version"]) &&
		!protocolFrom3.MatchString(c.broker["inter.broker.protocol.version"]):
		return fmt.Errorf(loss, topic, "its message.format.version is before 0.11, so raise that")
	}
	return nil
}

// find describes a topic, and waits for the brokers to create it if they may.
func (w *writer) find(ctx context.Context, t *topic) (topicMetadata, error) {
	if w.mayCreate && t.partitions == 0 {
		if err := w.admit(ctx, t.name); err != nil {
			return topicMetadata{}, err
		}
	}
	for deadline := time.Now().Add(creationGrace); ; {
		d, err := w.client.describe(ctx, t.name)
		if !errors.Is(err, errNoTopic) || !w.mayCreate || time.Now().After(deadline) ||
			!wait.Sleep(ctx, 100*time.Millisecond) {
			return d, err
		}
	}
}

// admit asks Config.Admit about one missing topic at a time. An admitted topic counts as existing from then on.
func (w *writer) admit(ctx context.Context, name string) error {
	if w.cfg.Admit == nil {
		return nil
	}
	w.admitting.Lock()
	defer w.admitting.Unlock()
	if slices.Contains(w.admitted, name) || time.Since(w.listedAt) < refreshEvery && slices.Contains(w.listed, name) {
		return nil
	}
	if time.Since(w.refusedAt) < refusalTTL { // at a limit refusals come in floods, so first try the cached list
		if err := w.cfg.Admit(name, w.existing); err != nil {
			return topology.Permanent(fmt.Errorf("kafka: %w", err))
		}
	}
	all, err := w.client.metadata(ctx, nil)
	if err != nil {
		return err
	}
	w.listed, w.listedAt = slices.Collect(maps.Keys(all.Topics)), time.Now()
	if slices.Contains(w.listed, name) {
		return nil
	}
	w.existing = slices.Compact(slices.Sorted(slices.Values(slices.Concat(w.listed, w.admitted))))
	if err := w.cfg.Admit(name, w.existing); err != nil {
		w.refusedAt = time.Now()
		return topology.Permanent(fmt.Errorf("kafka: %w", err))
	}
	w.admitted = append(w.admitted, name)
	return nil
}
