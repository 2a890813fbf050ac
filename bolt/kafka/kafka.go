// Package kafka is a sink that writes to Kafka topics. It needs cgo: the client is librdkafka.
//
// [Bolt] turns each input into a [Record], and acks it on Kafka's delivery report. By default the producer is
// idempotent and waits for all replicas in sync, and a key goes to the partition that Java's client would choose.
//
// The records that one task sends to one partition keep their order, also across an outage. To keep the order of a key
// with several tasks, feed the bolt by [topology.Fields].
//
// Unreachable brokers, a missing or forbidden topic and refused credentials make records wait, in bounded memory, and
// the task's status shows the cause under the topic's name. Other topics continue. A record that Kafka refuses for its
// content, such as one over the topic's size limit, becomes a dead letter, and its neighbours are written once.
package kafka

// The bolt is a bolt.Batch with one destination for each topic. Its writer (write.go) hands a batch to librdkafka
// (client.go) in rounds (round.go). The topic's cached rules (topic.go) decide which records share a round, and the
// delivery reports decide each record's outcome. The rules come from the brokers (cluster.go) and from
// librdkafka's debug log (trace.go).

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/topology"
)

// maxBatch is the most records that one Write gets.
const maxBatch = 10_000

// Bolt returns the factory of a sink that writes toRecord's record for each input. An error from toRecord is that
// input's outcome. Nothing connects until a task starts, and a Config that is not valid fails that start.
func Bolt[T any](cfg Config, toRecord func(T) (Record, error)) topology.BoltFactory[T, topology.None] {
	cfg.Properties = maps.Clone(cfg.Properties)
	batches := bolt.BatchConfig[*delivery]{
		MaxItems:    maxBatch,
		FlushAfter:  cfg.FlushAfter,
		MaxWrites:   64, // a write mostly waits
		Destination: func(d *delivery) string { return d.Topic },
		Size:        func(d *delivery) int { return d.size },
	}
	return func(ctx context.Context, task topology.Task) (topology.Bolt[T, topology.None], error) {
		var w *writer
		open := func(context.Context, topology.Task) (_ *writer, err error) {
			if err := cfg.Validate(); err != nil {
				return nil, err
			}
			if task.Index() == 0 {
				reserved.WarnOfIgnored(cfg.Properties, task.Logger())
			}
			w, err = newWriter(cfg, task.Logger())
			return w, err
		}
		convert := func(in T) (*delivery, error) {
			r, err := toRecord(in)
			if err != nil {
				return nil, err
			}
			r.Topic = cmp.Or(r.Topic, cfg.Topic)
			if err := r.validate(cfg.Topic); err != nil {
				return nil, topology.Permanent(err)
			}
			d := w.pool.get()
			d.Record, d.size = r, r.size()
			return d, nil
		}
		return bolt.BatchOf(convert, batches, open)(ctx, task)
	}
}

// Check reports why a bolt with this Config could not write: a bad setting or property, brokers that are out of reach,
// too old or refuse the credentials, or a Topic that is forbidden, or missing where the brokers would not create it.
// It writes and creates nothing, so it cannot tell whether the client has the right to write.
func Check(ctx context.Context, cfg Config) error {
	return inspect(ctx, cfg, createTopics, func(c *client) error {
		return c.check(ctx, cfg.Topic, cfg.flag(createTopics, true))
	})
}

// inspect calls ask with a temporary client, in which the boolean property named by disable is turned off.
func inspect(ctx context.Context, cfg Config, disable string, ask func(*client) error) error {
	cfg.Properties = cfg.userProperties()
	cfg.Properties[disable] = "false"
	if err := cfg.Validate(); err != nil {
		return err
	}
	c, err := newClient(cfg, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer c.close()
	if err := ask(c); err != nil {
		return errors.Join(fmt.Errorf("kafka: %w", err), ctx.Err())
	}
	return nil
}

func (c *client) check(ctx context.Context, topic string, mayCreate bool) error {
	all, err := c.metadata(ctx, nil)
	if err != nil {
		return err
	}
	found, err := c.checkedConfiguration(ctx, topicMetadata{brokers: all.Brokers, from: all.OriginatingBroker.ID})
	if _, listed := all.Topics[topic]; err != nil || listed || topic == "" {
		return err
	}
	if found.before011 { // such a broker may create any topic that it is asked about
		return c.missing(topic)
	}
	_, err = c.describe(ctx, topic) // tells a missing topic from a forbidden one
	if errors.Is(err, errNoTopic) && mayCreate && found.broker["auto.create.topics.enable"] == "true" {
		return nil
	}
	return err
}

// ClusterID returns the id of the cluster at cfg's Brokers, which shows whether two lists of brokers lead to the same
// cluster. The id is empty before Kafka 0.10.1. The Properties may be a consumer's.
func ClusterID(ctx context.Context, cfg Config) (id string, err error) {
	err = inspect(ctx, cfg, "enable.idempotence", func(c *client) error {
		if _, err := c.metadata(ctx, nil); err != nil {
			return err
		}
		short, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		id, _ = c.admin.ClusterID(short) // the id came with the metadata, or there is none and this times out
		return ctx.Err()
	})
	return id, err
}
