package logs

import (
	"context"

	kafkabolt "github.com/topo/topo/bolt/kafka"
	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/kafkaio"
	"github.com/topo/topo/topology"
)

// DeadLetterTopic is the configuration's `dead_letters: kafka`: a topic that takes the dead letters in place of the
// local store. Each value is the JSON of a [topology.DeadLetter], and each key is its id.
type DeadLetterTopic struct {
	access       kafkaio.Access
	topic, group conf.Text
}

const deadLetterBytesLimit = 1 << 50

func (c *Config) readDeadLetters(m *conf.Map) {
	c.maxDeadLetterBytes = m.Get("max_size").Size(0, deadLetterBytesLimit)
	if k := m.Get("kafka").Map(); m.Has("kafka") {
		d := &DeadLetterTopic{
			access: kafkaio.ReadAccess(k), topic: k.Need("topic").Text(""), group: k.Get("group").Text(""),
		}
		k.Close()
		conf.Validate(k, d.settings)
		c.DeadLetters = d
	}
	m.Close()
}

func (d *DeadLetterTopic) settings(env *conf.Env) (cfg kafkabolt.Config, err error) {
	cfg.Brokers, cfg.Properties = d.access.Expand(env)
	if cfg.Topic = env.Expand(d.topic); cfg.Topic == "" {
		return cfg, d.topic.Errorf("the topic's name is empty")
	}
	return cfg, cfg.Validate()
}

func (d *DeadLetterTopic) resolve() (cfg kafkabolt.Config, warnings []string, err error) {
	if cfg, err = conf.Resolve(d.settings); err == nil {
		warnings, err = d.access.AddFile(cfg.Properties, kafkabolt.ReadProperties)
	}
	return cfg, warnings, err
}

// Name returns the name of the bolt that [DeadLetterTopic.Write] adds.
func (*DeadLetterTopic) Name() string { return "dead-letters.kafka" }

// Topic returns the topic's name. If a variable in the name is not set, it returns the name as it is written.
func (d *DeadLetterTopic) Topic() string { return d.topic.Expanded() }

// Write adds the bolt that writes t's dead letters to the topic. A record is acked to its source once Kafka has its
// dead letter. A dead letter that Kafka refuses, for example for its size, goes to the local store.
func (d *DeadLetterTopic) Write(t *topology.Topology) {
	type letterBolt = topology.Bolt[topology.DeadLetter, topology.None]
	topology.AddBolt(t, d.Name(), topology.DeadLetters(t).LocalOrShuffle(),
		func(ctx context.Context, task topology.Task) (letterBolt, error) {
			cfg, warnings, err := d.resolve()
			if err != nil {
				return nil, err
			}
			kafkaio.LogWarnings(task, warnings)
			return kafkabolt.Bolt(cfg, func(l topology.DeadLetter) (kafkabolt.Record, error) {
				value, err := l.MarshalJSON()
				return kafkabolt.Record{Key: []byte(l.ID), Value: value}, topology.Permanent(err)
			})(ctx, task)
		}, notConfigurable)
}

// Check expands the variables and tries to reach the topic. It writes nothing.
func (d *DeadLetterTopic) Check(ctx context.Context) error {
	cfg, _, err := d.resolve()
	if err != nil {
		return err
	}
	return kafkabolt.Check(ctx, cfg)
}

// Warnings is like [Source.Warnings].
func (d *DeadLetterTopic) Warnings() []string {
	_, warnings, _ := d.resolve()
	return warnings
}
