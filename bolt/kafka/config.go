package kafka

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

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
