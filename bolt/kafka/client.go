package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/topo/topo/internal/rdconfig"
)

// callTimeout bounds each question to the brokers.
const callTimeout = 5 * time.Second

var errNoTopic = errors.New("does not exist")

// A client is a librdkafka producer, with one goroutine that takes its events. Its errors are in words.
type client struct {
	*rdkafka.Producer
	admin      *rdkafka.AdminClient // shares the producer's connections
	monitor    *rdconfig.Monitor
	brokers    string
	mayCreate  bool          // it asks the brokers to create a topic that it misses
	broken     atomic.Bool   // by a fatal error, after which it produces nothing
	eventsDone chan struct{} // closed after the last report
}

// newClient returns at once, and connects in the background.
func newClient(cfg Config, log *slog.Logger) (*client, error) {
	c := &client{brokers: cfg.Brokers, mayCreate: true, eventsDone: make(chan struct{})}
	if value, set := cfg.userProperties()["allow.auto.create.topics"]; set {
		c.mayCreate = isTrue(value)
	}
	var err error
	if c.Producer, c.monitor, err = rdconfig.Open(cfg.properties(), log, rdkafka.NewProducer); err != nil {
		return nil, err
	}
	go c.takeEvents(log)
	if c.admin, err = rdkafka.NewAdminClientFromProducer(c.Producer); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *client) takeEvents(log *slog.Logger) {
	defer close(c.eventsDone)
	for event := range c.Events() {
		switch event := event.(type) {
		case *rdkafka.Message:
			event.Opaque.(*delivery).report(event.TopicPartition.Error)
		case rdkafka.Error:
			if event.IsFatal() {
				c.broken.Store(true)
			}
			if event.IsFatal() || !c.monitor.Note(event) {
				log.Warn("Kafka reports an error", "error", c.monitor.Redact(event))
			}
		}
	}
}

// close abandons the records that have no report yet.
func (c *client) close() {
	c.Close()
	<-c.eventsDone
	c.monitor.Close()
}

// describe returns a topic's partitions, or wraps errNoTopic. It does not create the topic.
func (c *client) describe(ctx context.Context, topic string) ([]rdkafka.TopicPartitionInfo, error) {
	reply, err := c.admin.DescribeTopics(ctx, rdkafka.NewTopicCollectionOfTopicNames([]string{topic}),
		rdkafka.SetAdminRequestTimeout(callTimeout))
	if err != nil {
		return nil, c.monitor.Explain(err)
	}
	c.monitor.Clear()
	for _, t := range reply.TopicDescriptions {
		if t.Error.Code() != rdkafka.ErrNoError {
			return nil, c.explain(topic, t.Error)
		}
		if len(t.Partitions) > 0 {
			return t.Partitions, nil
		}
	}
	return nil, fmt.Errorf("the brokers at %s list no partition of topic %q", c.brokers, topic)
}

// announce has the producer look a topic up afresh, upon which the brokers may create it.
func (c *client) announce(topic string) error {
	reply, err := c.GetMetadata(&topic, false, int(callTimeout.Milliseconds()))
	if err != nil {
		return c.monitor.Explain(err)
	}
	switch err := reply.Topics[topic].Error; err.Code() {
	case rdkafka.ErrNoError, rdkafka.ErrUnknownTopicOrPart, rdkafka.ErrLeaderNotAvailable: // it may be on its way
		return nil
	default:
		return c.explain(topic, err)
	}
}

// askLeaders returns nil if each partition's leader answers for it. A new topic is listed a moment before they do.
func (c *client) askLeaders(ctx context.Context, topic string, partitions int) error {
	request := map[rdkafka.TopicPartition]rdkafka.OffsetSpec{}
	for i := range int32(partitions) {
		request[rdkafka.TopicPartition{Topic: &topic, Partition: i}] = rdkafka.LatestOffsetSpec
	}
	reply, err := c.admin.ListOffsets(ctx, request, rdkafka.SetAdminRequestTimeout(callTimeout))
	if err != nil {
		return c.explain(topic, err)
	}
	for _, info := range reply.ResultInfos {
		if info.Error.Code() != rdkafka.ErrNoError {
			return c.explain(topic, info.Error)
		}
	}
	return nil
}

func (c *client) listTopics() ([]string, error) {
	reply, err := c.GetMetadata(nil, true, int(callTimeout.Milliseconds()))
	if err != nil {
		return nil, c.monitor.Explain(err)
	}
	return slices.Collect(maps.Keys(reply.Topics)), nil
}

// settings returns the configuration of a topic or a broker, or nil if the brokers do not tell. Many a client is not
// allowed to ask.
func (c *client) settings(ctx context.Context, kind rdkafka.ResourceType, name string) map[string]string {
	reply, err := c.admin.DescribeConfigs(ctx, []rdkafka.ConfigResource{{Type: kind, Name: name}},
		rdkafka.SetAdminRequestTimeout(callTimeout))
	if err != nil || len(reply) != 1 || reply[0].Error.Code() != rdkafka.ErrNoError {
		return nil
	}
	settings := map[string]string{}
	for key, entry := range reply[0].Config {
		settings[key] = entry.Value
	}
	return settings
}

// createsTopics reports whether a missing topic is known to be created on first use.
func (c *client) createsTopics(ctx context.Context) (bool, error) {
	cluster, err := c.admin.DescribeCluster(ctx, rdkafka.SetAdminRequestTimeout(callTimeout))
	if err != nil {
		return false, c.monitor.Explain(err)
	}
	if !c.mayCreate || len(cluster.Nodes) == 0 {
		return false, nil
	}
	broker := c.settings(ctx, rdkafka.ResourceBroker, strconv.Itoa(cluster.Nodes[0].ID))
	return broker["auto.create.topics.enable"] == "true", nil
}

// explain puts in words an error about a topic that is no record's fault.
func (c *client) explain(topic string, err error) error {
	switch rdconfig.CodeOf(err) {
	case rdkafka.ErrUnknownTopicOrPart, rdkafka.ErrUnknownTopic:
		return fmt.Errorf("topic %q %w at %s: create it, or correct its name", topic, errNoTopic, c.brokers)
	case rdkafka.ErrTopicAuthorizationFailed:
		return fmt.Errorf("not authorised to write topic %q: grant this client Write on it", topic)
	case rdkafka.ErrClusterAuthorizationFailed:
		return fmt.Errorf("not authorised to write topic %q idempotently: grant this client Write on it, and before "+
			"Kafka 2.8 IdempotentWrite on the cluster; or set enable.idempotence=false", topic)
	case rdkafka.ErrTopicException:
		return fmt.Errorf("the brokers refuse the topic %q: it is one of Kafka's own, or differs from another only in "+
			"'.' and '_'", topic)
	}
	return fmt.Errorf("cannot write topic %q at %s: %w", topic, c.brokers, c.monitor.Redact(err))
}

// whyUnconfirmed says why a topic's records have no reports. librdkafka retries in silence.
func (c *client) whyUnconfirmed(ctx context.Context, topic string) error {
	if cause := c.monitor.Cause(); cause != nil {
		return cause
	}
	partitions, err := c.describe(ctx, topic)
	if err != nil {
		return err
	}
	least, _ := strconv.Atoi(c.settings(ctx, rdkafka.ResourceTopic, topic)["min.insync.replicas"])
	for _, p := range partitions {
		switch {
		case p.Leader == nil || p.Leader.ID < 0:
			return fmt.Errorf("no broker leads partition %d of topic %q", p.Partition, topic)
		case len(p.Isr) < least || least == 0 && len(p.Isr) < len(p.Replicas):
			return fmt.Errorf("partition %d of topic %q has only %d of its %d replicas in sync: see its "+
				"min.insync.replicas", p.Partition, topic, len(p.Isr), len(p.Replicas))
		}
	}
	return fmt.Errorf("the cluster at %s answers, but does not confirm the records for topic %q: it may be "+
		"overloaded, or throttle this client", c.brokers, topic)
}
