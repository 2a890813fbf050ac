package kafka

// This file has the client's metadata and admin requests. None goes to the controller, which may be down while every
// leader is up. That rules out librdkafka's DescribeTopics and DescribeCluster.

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/kafkaconf"
)

// callTimeout bounds each request to the brokers.
const callTimeout = 5 * time.Second

// metadata asks any broker about one topic, or about all if topic is nil. A request for one topic also refreshes the
// producer's cache, and creates the topic if the brokers and the client's properties allow that.
//
// While no broker is connected, one caller waits and the others fail at once. There can be a caller for each topic, and
// each waiting caller would occupy a thread that librdkafka wakes at every attempt to connect.
func (c *client) metadata(ctx context.Context, topic *string) (*rdkafka.Metadata, error) {
	if cause := c.unreachable.Load(); cause != nil {
		if !c.awaiting.TryLock() {
			return nil, *cause
		}
		defer c.awaiting.Unlock()
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// The call cannot be interrupted, so it gets a long timeout only once a broker has proved slow.
	for timeout := 250 * time.Millisecond; ; {
		reply, err := c.GetMetadata(topic, topic == nil, int(timeout.Milliseconds()))
		switch {
		case err == nil && reply.OriginatingBroker.ID >= 0:
			c.monitor.Clear()
			c.unreachable.Store(nil)
			return reply, nil
		case err == nil: // over a bootstrap connection, which librdkafka is about to drop
			err = errors.New("no broker answers at the address that it advertises")
		case kafkaconf.CodeOf(err) == rdkafka.ErrTimedOut:
			timeout = min(4*timeout, callTimeout)
		}
		if !wait.Sleep(ctx, 10*time.Millisecond) {
			cause := c.monitor.Explain(err)
			if kafkaconf.CodeOf(err) == rdkafka.ErrTransport {
				c.unreachable.Store(&cause)
			}
			return nil, cause
		}
	}
}

// A topicMetadata is one broker's metadata for a topic.
type topicMetadata struct {
	topic      string
	partitions []rdkafka.PartitionMetadata
	brokers    []rdkafka.BrokerMetadata
	from       int32 // the broker that replied
}

// describe requests a topic's metadata, which may create the topic. Its error wraps errNoTopic until the topic exists.
func (c *client) describe(ctx context.Context, topic string) (topicMetadata, error) {
	reply, err := c.metadata(ctx, &topic)
	if err != nil {
		return topicMetadata{}, err
	}
	t := reply.Topics[topic]
	switch code := t.Error.Code(); {
	case code != rdkafka.ErrNoError && code != rdkafka.ErrLeaderNotAvailable:
		return topicMetadata{}, c.explain(topic, t.Error)
	case len(t.Partitions) == 0: // it is being created
		return topicMetadata{}, c.missing(topic)
	}
	return topicMetadata{topic, t.Partitions, reply.Brokers, reply.OriginatingBroker.ID}, nil
}

// askLeaders returns nil if each partition's leader answers an offset request. Metadata alone is not enough: it lists a
// new topic just before its leaders are ready, and a crashed broker for some seconds after the crash.
func (c *client) askLeaders(ctx context.Context, d topicMetadata) error {
	request := map[rdkafka.TopicPartition]rdkafka.OffsetSpec{}
	for _, p := range d.partitions {
		if p.Leader < 0 {
			return fmt.Errorf("no broker leads partition %d of topic %q", p.ID, d.topic)
		}
		request[rdkafka.TopicPartition{Topic: &d.topic, Partition: p.ID}] = rdkafka.LatestOffsetSpec
	}
	reply, err := c.admin.ListOffsets(ctx, request, rdkafka.SetAdminRequestTimeout(callTimeout))
	if err != nil {
		return c.explain(d.topic, err)
	}
	answered := map[int32]bool{}
	for p, info := range reply.ResultInfos {
		if info.Error.Code() != rdkafka.ErrNoError {
			return c.explain(d.topic, info.Error)
		}
		answered[p.Partition] = info.Offset >= 0 // an unreachable leader gives OffsetInvalid, and no error
	}
	for _, p := range d.partitions {
		if !answered[p.ID] {
			return fmt.Errorf("%s, the leader of partition %d of topic %q, does not answer",
				d.broker(p.Leader), p.ID, d.topic)
		}
	}
	return nil
}

// broker names a broker for the user.
func (d topicMetadata) broker(id int32) string {
	for _, b := range d.brokers {
		if b.ID == id {
			return fmt.Sprintf("broker %d at %s:%d", id, b.Host, b.Port)
		}
	}
	return fmt.Sprint("broker ", id)
}

// A configuration is the settings of a topic and of a broker. Either map is nil if the broker does not return it,
// because many clients are not authorised to ask.
type configuration struct {
	topic, broker map[string]string
	before011     bool // some broker is older than Kafka 0.11, whose record format brought headers and idempotence
}

// configuration requests the settings from the broker that returned d, whose topic may be empty. librdkafka sends a
// request for a topic's settings to the controller, unless the request also names a broker.
func (c *client) configuration(ctx context.Context, d topicMetadata) (configuration, error) {
	resources := []rdkafka.ConfigResource{{Type: rdkafka.ResourceBroker, Name: strconv.Itoa(int(d.from))}}
	if d.topic != "" {
		resources = append(resources, rdkafka.ConfigResource{Type: rdkafka.ResourceTopic, Name: d.topic})
	}
	reply, err := c.admin.DescribeConfigs(ctx, resources, rdkafka.SetAdminRequestTimeout(callTimeout))
	// DescribeConfigs came with Kafka 0.11, but some later services lack it too. The trace is more reliable, though it
	// may lag.
	old, known := c.trace.hasOldBroker(d.brokers)
	found := configuration{before011: old || !known && kafkaconf.CodeOf(err) == rdkafka.ErrUnsupportedFeature}
	if err != nil && !known && !found.before011 {
		return found, c.monitor.Explain(err)
	}
	for _, r := range reply {
		if r.Error.Code() != rdkafka.ErrNoError {
			continue
		}
		settings := map[string]string{}
		for key, entry := range r.Config {
			settings[key] = entry.Value
		}
		if r.Type == rdkafka.ResourceTopic {
			found.topic = settings
		} else {
			found.broker = settings
		}
	}
	return found, nil
}

// checkedConfiguration is configuration, but fails if the producer is idempotent and a broker is too old for that.
func (c *client) checkedConfiguration(ctx context.Context, d topicMetadata) (configuration, error) {
	found, err := c.configuration(ctx, d)
	if c.idempotent && found.before011 {
		err = fmt.Errorf("a broker at %s is older than Kafka 0.11, and has no idempotent writes and no headers: "+
			"upgrade it, or set enable.idempotence=false", c.brokers)
	}
	return found, err
}

// whyUnconfirmed finds out why a round has no delivery reports, since librdkafka retries silently.
func (c *client) whyUnconfirmed(ctx context.Context, topic string, r *round) error {
	asking := ctx
	if c.monitor.Cause() != nil { // a connection has failed, so just learn whether one broker or all are down
		var cancel context.CancelFunc
		asking, cancel = context.WithTimeout(ctx, time.Second)
		defer cancel()
	}
	d, err := c.describe(asking, topic)
	if err == nil {
		err = c.askLeaders(ctx, d)
	}
	if err != nil {
		return err
	}
	settings, _ := c.configuration(ctx, d) // without them, any replica that lags is named
	least, _ := strconv.Atoi(settings.topic["min.insync.replicas"])
	for _, p := range d.partitions {
		if len(p.Isrs) < least || least == 0 && len(p.Isrs) < len(p.Replicas) {
			return fmt.Errorf("partition %d of topic %q has only %d of its %d replicas in sync: see its "+
				"min.insync.replicas", p.ID, topic, len(p.Isrs), len(p.Replicas))
		}
	}
	why := "it may be overloaded, or throttle this client"
	if failure := r.lastFailure.Load(); failure != nil {
		why = "the last try ended with " + strconv.Quote(*failure)
	}
	return fmt.Errorf("the cluster at %s answers, but does not confirm the records for topic %q: %s", c.brokers, topic, why)
}
