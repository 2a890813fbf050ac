package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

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
