package kafkaconf

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
)

// CheckBrokers returns an error if a comma-separated list of brokers is empty.
func CheckBrokers(brokers string) error {
	if len(SplitList(brokers)) == 0 {
		return errors.New(`kafka: no brokers: give at least one, such as "localhost:9092"`)
	}
	return nil
}

// CheckTopic returns an error if name is not a legal topic name. It may run for each record, so it uses no regexp.
func CheckTopic(name string) error {
	illegal := func(c rune) bool {
		return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && c != '.' && c != '_' && c != '-'
	}
	if name == "" || len(name) > 249 || name == "." || name == ".." || strings.ContainsFunc(name, illegal) {
		return fmt.Errorf("kafka: %.80q is not a topic's name, which is 1 to 249 letters, digits, '.', '_' or '-'", name)
	}
	return nil
}

// javaNames maps librdkafka's aliases, most of them from Kafka 0.8, to the names that Java's clients use today. A client
// that is given both names of a property takes whichever comes last, and the order is that of a map.
var javaNames = map[string]string{
	"compression.codec":        "compression.type",
	"fetch.message.max.bytes":  "max.partition.fetch.bytes",
	"max.in.flight":            "max.in.flight.requests.per.connection",
	"message.send.max.retries": "retries",
	"message.timeout.ms":       "delivery.timeout.ms",
	"queue.buffering.max.ms":   "linger.ms",
	"request.required.acks":    "acks",
	"sasl.mechanisms":          "sasl.mechanism",
}

// Reserved lists the properties that a connector must control itself, each with the reason to give a user who sets it.
type Reserved map[string]string

// Canonical returns the one name under which a property is looked up.
func (r Reserved) Canonical(key string) string {
	// The Go binding and librdkafka each accept a topic-level property under a prefix. Other names merely begin with
	// "topic.", so that prefix is removed only from the names that we look for.
	key = strings.TrimPrefix(key, "{topic}.")
	rest := strings.TrimPrefix(key, "topic.")
	if rest == "acks" || rest == "partitioner" || javaNames[rest] != "" || r[rest] != "" {
		key = rest
	}
	return cmp.Or(javaNames[key], key)
}

// WhyIgnored returns the reason why a property is not passed to librdkafka, or "" if it is passed.
func (r Reserved) WhyIgnored(key string) string {
	if strings.HasPrefix(key, "go.") {
		return "it sets up the Go binding, not librdkafka"
	}
	return r[r.Canonical(key)]
}

// WarnOfIgnored logs a warning for each of the properties that is not passed to librdkafka.
func (r Reserved) WarnOfIgnored(properties map[string]string, log *slog.Logger) {
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		if why := r.WhyIgnored(key); why != "" {
			log.Warn("ignoring a Kafka property", "property", key, "reason", why)
		}
	}
}
