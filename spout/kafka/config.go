package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/topo/topo/internal/kafkaconf"
)

// Config says what a spout reads. Brokers, Group, and one of Topics and Pattern are required.
type Config struct {
	// Brokers is a comma-separated list of host:port, through which the rest of the cluster is found.
	Brokers string

	// Topics are the topics to read. One that does not exist is shown as a problem, and read once it does.
	Topics []string

	// Pattern selects the topics whose whole name matches it, in the syntax of package regexp. New topics are found
	// within about ten seconds. Kafka's own topics, which begin with two underscores, never match.
	Pattern string

	// Group is the consumer group. A partition is read from the group's offset, if it has one.
	Group string

	// Start says where to read a partition for which the group has no offset.
	Start Start

	// StopAtEnd ends the spout at the end that each partition had when the spout started, or before its first open
	// transaction. The tasks divide all partitions among themselves, whoever else is in the group, and a topic that
	// does not exist is an error, as are refused credentials.
	StopAtEnd bool

	// RateLimit is the greatest rate over all tasks, in records/s. Each task's share is proportional to its number of
	// partitions. Zero means no limit.
	RateLimit float64

	// Properties are librdkafka's, such as security.protocol. Those that the spout must control, such as
	// enable.auto.commit and auto.offset.reset, are ignored with a warning.
	Properties map[string]string
}

// Start is a starting point in a partition: [Earliest], which is the zero value, [Latest] or [At].
//
// It applies to the partitions that exist when the spout first runs. A partition that appears later, in a new, grown or
// re-created topic, is read from its beginning.
type Start struct {
	from startKind
	time time.Time
}

type startKind int

const (
	fromEarliest startKind = iota
	fromLatest
	fromTime
)

var (
	// Earliest starts at the oldest record that Kafka still has.
	Earliest = Start{from: fromEarliest}
	// Latest starts with the next record to arrive.
	Latest = Start{from: fromLatest}
)

// At starts at the first record whose timestamp is t or later, or at the end if there is none.
func At(t time.Time) Start { return Start{from: fromTime, time: t.UTC()} }

func (s Start) validate() error {
	if s.from == fromTime && s.time.UnixMilli() < 0 {
		return fmt.Errorf("kafka: the start time %s is before 1970: start at the earliest record instead",
			s.time.Format(time.RFC3339))
	}
	return nil
}

// Validate reports what is wrong with c, without connecting or reading files. [Check] also tries the properties.
func (c Config) Validate() error {
	if err := cmp.Or(kafkaconf.CheckBrokers(c.Brokers), c.Start.validate()); err != nil {
		return err
	}
	switch {
	case strings.TrimSpace(c.Group) == "":
		return errors.New("kafka: no group: name the consumer group that keeps the offsets")
	case len(c.Topics) == 0 && c.Pattern == "":
		return errors.New("kafka: nothing to read: give topics or a pattern")
	case len(c.Topics) > 0 && c.Pattern != "":
		return errors.New("kafka: both topics and a pattern are given: keep one")
	case c.RateLimit < 0 || math.IsNaN(c.RateLimit) || math.IsInf(c.RateLimit, 0):
		return fmt.Errorf("kafka: the rate limit is %v: give records/s, or 0 for no limit", c.RateLimit)
	}
	for _, topic := range c.Topics {
		if err := kafkaconf.CheckTopic(topic); err != nil {
			return fmt.Errorf("%w: list each topic by itself, or use a pattern", err)
		}
	}
	if _, err := regexp.Compile(c.Pattern); err != nil {
		return fmt.Errorf("kafka: the pattern is not a regular expression: %w", err)
	}
	return nil
}

const commitsOnAck = "the spout commits offsets itself, once their records are acked"

// reserved gives, for each property that users cannot set, the reason.
var reserved = kafkaconf.Reserved{
	"enable.auto.commit":       commitsOnAck,
	"auto.commit.enable":       commitsOnAck,
	"enable.auto.offset.store": commitsOnAck,
	"offset.store.method":      commitsOnAck,
	"auto.offset.reset":        "the spout's start setting says where a new group begins",
	"enable.partition.eof":     "the spout needs it to find the end of a partition",
	"bootstrap.servers":        "the spout's brokers setting applies",
	"metadata.broker.list":     "the spout's brokers setting applies",
	"group.id":                 "the spout's group setting applies",
	"group.instance.id":        "each task has an id of its own",
	"log.queue":                "librdkafka's log goes to the topology's",
}

// classicProtocol reports whether the group uses Kafka's original protocol, and not the one named "consumer".
func (c Config) classicProtocol() bool {
	return !strings.EqualFold(c.Properties["group.protocol"], "consumer")
}

// isolation says how the reader sees open and aborted transactions.
func (c Config) isolation() rdkafka.IsolationLevel {
	if strings.EqualFold(c.Properties["isolation.level"], "read_uncommitted") {
		return rdkafka.IsolationLevelReadUncommitted
	}
	return rdkafka.IsolationLevelReadCommitted
}

// number returns a property that librdkafka has checked, or 0 if it is not set.
func (c Config) number(key string) int {
	n, _ := strconv.ParseInt(c.Properties[key], 0, 32)
	return int(n)
}

// session is how long the group waits for a silent member.
func (c Config) session() time.Duration {
	return time.Duration(cmp.Or(c.number("session.timeout.ms"), 45_000)) * time.Millisecond
}

// effectiveProperties returns the spout's default properties, overridden by the user's.
func (c Config) effectiveProperties() map[string]string {
	p := map[string]string{
		"client.id":  "topo",
		"check.crcs": "true",
		// Fetching goes on until the queue passes either limit, so it holds that much and one reply from each broker.
		"queued.min.messages":        "20000",
		"queued.max.messages.kbytes": "4096",
		// By default a full queue stops librdkafka for a second, which starves a fast topology.
		"fetch.queue.backoff.ms":             "5",
		"topic.metadata.refresh.interval.ms": strconv.FormatInt(relistEvery.Milliseconds(), 10),
	}
	if c.classicProtocol() { // otherwise these are the broker's to choose
		p["heartbeat.interval.ms"] = "1000"                     // members learn of a rebalance from a heartbeat
		p["partition.assignment.strategy"] = "roundrobin,range" // range gives every topic's first partition to one task
	}
	for key, value := range c.Properties {
		if reserved.WhyIgnored(key) == "" {
			p[strings.TrimPrefix(key, "{topic}.")] = value
		}
	}
	return p
}

// properties returns the settings of a librdkafka client: the effective properties, and those that the spout requires.
func (c Config) properties() rdkafka.ConfigMap {
	p := rdkafka.ConfigMap{}
	for key, value := range c.effectiveProperties() {
		p[key] = value
	}
	if n := c.number("fetch.max.bytes"); n > 0 && p["message.max.bytes"] == nil { // librdkafka requires message.max.bytes <= fetch.max.bytes
		p["message.max.bytes"] = min(max(n, minReplyBytes), 1_000_000)
	}
	p["bootstrap.servers"] = c.Brokers
	p["group.id"] = c.Group
	p["enable.auto.commit"] = false
	p["enable.auto.offset.store"] = false
	p["enable.partition.eof"] = true
	p["auto.offset.reset"] = "error" // a silent jump would look like a hole in the offsets
	return p
}

// ReadProperties reads a Java client's consumer.properties, and returns what it means as [Config.Properties]. Keys that
// librdkafka shares are kept, and others are translated. Each warning names a key that has no effect, and says why.
// A setting that cannot be left out safely, such as a JKS trust store, is an error. Neither ever holds a secret.
func ReadProperties(path string) (properties map[string]string, warnings []string, err error) {
	return kafkaconf.ReadFile(path, kafkaconf.Consumer)
}
