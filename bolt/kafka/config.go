package kafka

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/topo/topo/internal/kafkaconf"
)

// Config says where and how a bolt writes. Only Brokers is required.
type Config struct {
	// Brokers is a comma-separated list of host:port, through which the rest of the cluster is found.
	Brokers string

	// Topic takes the records that name none.
	Topic string

	// Partitioner chooses one of the topic's partitions, from 0, for each record that names none. Any other result makes
	// the record a dead letter. It is called from several goroutines at once, and perhaps more than once for a record.
	// The default is the murmur2 hash of the key, as in Java.
	Partitioner func(r Record, partitions int) int

	// Admit, if set, decides whether a missing topic may be used, before the brokers get the chance to create it. It
	// receives the names of the existing topics. If it returns an error, the topic's records become dead letters.
	Admit func(topic string, existing []string) error

	// FlushAfter is the longest that a record waits for its batch to fill while the bolt is busy. The default is 1 s.
	FlushAfter time.Duration

	// Properties are librdkafka's, such as acks, linger.ms, batch.size, compression.type and security.protocol. Those
	// that the bolt must control, such as retries and delivery.timeout.ms, are ignored with a warning.
	Properties map[string]string
}

// Validate reports what is wrong with c, without connecting or reading files. [Check] also tries the properties.
func (c Config) Validate() error {
	if err := kafkaconf.CheckBrokers(c.Brokers); err != nil {
		return err
	}
	p := c.userProperties()
	switch acks := p["acks"]; {
	case c.FlushAfter < 0:
		return errors.New("kafka: FlushAfter is negative: leave it at zero for the default")
	case !slices.Contains([]string{"", "all", "-1", "0", "1"}, strings.ToLower(acks)):
		return fmt.Errorf("kafka: acks is %.40q: use all, 1 or 0", acks)
	case (acks == "0" || acks == "1") && isTrue(p["enable.idempotence"]):
		return fmt.Errorf("kafka: enable.idempotence needs acks=all, and acks is %s: remove one of the two", acks)
	case c.Topic != "":
		return kafkaconf.CheckTopic(c.Topic)
	}
	return nil
}

// ReadProperties reads the producer.properties of a Java client, for [Config]'s Properties. Keys that librdkafka shares
// are kept, others are translated, and each of the rest is named in a warning.
func ReadProperties(path string) (properties map[string]string, warnings []string, err error) {
	return kafkaconf.ReadFile(path, kafkaconf.Producer)
}

// isTrue reads a boolean as librdkafka does.
func isTrue(s string) bool { return slices.Contains([]string{"true", "t", "1"}, strings.ToLower(s)) }

const untilDelivered = "the bolt tries until a record is delivered, since giving up on one would reorder its key"

// reserved gives, for each property that users cannot set, the reason.
var reserved = kafkaconf.Reserved{
	"retries":                    untilDelivered,
	"delivery.timeout.ms":        untilDelivered,
	"bootstrap.servers":          "the bolt's brokers setting applies",
	"metadata.broker.list":       "the bolt's brokers setting applies",
	"transactional.id":           "the bolt uses no transactions",
	"delivery.report.only.error": "the bolt acks on each delivery report",
	"enable.gapless.guarantee":   "a refused record is a dead letter, and must not stop the producer",
	"log.queue":                  "librdkafka's log goes to the topology's",
}

// userProperties returns the properties that are passed to librdkafka, under their canonical names. If a property is
// set under two names, librdkafka's own name wins, because the other may come from a Java client's file.
func (c Config) userProperties() map[string]string {
	p := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(c.Properties)) {
		name := reserved.Canonical(key)
		if _, taken := p[name]; reserved.WhyIgnored(key) == "" && (!taken || name != key) {
			p[name] = c.Properties[key]
		}
	}
	return p
}

// flag returns a boolean property's value, or def.
func (c Config) flag(key string, def bool) bool {
	if value, set := c.userProperties()[key]; set {
		return isTrue(value)
	}
	return def
}

func (c Config) idempotent() bool {
	acks := c.userProperties()["acks"]
	return c.flag("enable.idempotence", acks != "0" && acks != "1")
}

const javaPartitioner = "murmur2_random"

// createTopics is the property by which a client asks the brokers to create a missing topic.
const createTopics = "allow.auto.create.topics"

// properties returns the settings of a client: the bolt's defaults, then the user's, then those that the bolt requires.
func (c Config) properties() rdkafka.ConfigMap {
	user, idempotent := c.userProperties(), c.idempotent()
	p := rdkafka.ConfigMap{
		"client.id":          "topo",
		"acks":               "all",
		"enable.idempotence": idempotent,
		"partitioner":        javaPartitioner,
		"linger.ms":          2,        // the bolt has gathered a batch already, and waits for its reports
		"message.max.bytes":  65 << 20, // over the largest tuple, so that the topic's limit is the only one
	}
	if !idempotent { // a retry could overtake the request after it
		p["max.in.flight.requests.per.connection"] = 1
	}
	for key, value := range user {
		p[key] = value
	}
	p["bootstrap.servers"] = c.Brokers
	p["delivery.timeout.ms"] = 0 // none
	p["go.delivery.report.fields"] = "none"
	p["go.events.channel.size"], p["go.produce.channel.size"] = 16, 0 // reports go to their rounds
	return p
}

// number returns a property's value, or def. librdkafka rejects a malformed number when the client is created.
func (c Config) number(key string, def float64) float64 {
	if n, err := strconv.ParseFloat(c.userProperties()[key], 64); err == nil {
		return n
	}
	return def
}
