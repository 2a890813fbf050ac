package testserver

import (
	"context"
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Topic is a topic of one test's own on the shared broker, with a consumer group of the same name. It keeps records
// for ever, takes them up to 16 MiB, and is deleted when the test ends.
type Topic struct {
	Name string

	t          testing.TB
	partitions int32
	client     *kgo.Client // made anew with the topic, whose id it remembers
}

// NewTopic creates a topic.
func NewTopic(t testing.TB, partitions int32) *Topic {
	t.Helper()
	topic := &Topic{Name: UniqueName(t), t: t, partitions: partitions}
	topic.Create()
	t.Cleanup(topic.Delete)
	return topic
}

// Create makes the topic again after [Topic.Delete].
func (t *Topic) Create() {
	t.t.Helper()
	var err error
	t.client, err = kgo.NewClient(kgo.SeedBrokers(KafkaAddr), kgo.DefaultProduceTopic(t.Name),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerBatchMaxBytes(16<<20), kgo.ProducerLinger(0), kgo.UnknownTopicRetries(-1))
	if err != nil {
		t.t.Fatal(err)
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{{
		Topic: t.Name, NumPartitions: t.partitions, ReplicationFactor: 1,
		Configs: []kmsg.CreateTopicsRequestTopicConfig{
			{Name: "max.message.bytes", Value: new("20000000")}, {Name: "retention.ms", Value: new("-1")},
		},
	}}
	Eventually(t.t, func() error { // the name stays taken for a moment after Delete
		reply, err := request.RequestWith(context.Background(), t.client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(reply.Topics[0].ErrorCode)
	})
}

// Delete removes the topic, and with it the group's offsets.
func (t *Topic) Delete() {
	t.t.Helper()
	defer t.client.Close()
	request := kmsg.NewPtrDeleteTopicsRequest()
	request.TopicNames, request.Topics = []string{t.Name}, []kmsg.DeleteTopicsRequestTopic{{Topic: &t.Name}}
	if _, err := request.RequestWith(context.Background(), t.client); err != nil {
		t.t.Error(err)
	}
}

// Send stores each record in the partition that it names, and fills in its offset.
func (t *Topic) Send(records ...*kgo.Record) error {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	return t.client.ProduceSync(ctx, records...).FirstErr()
}

// Committed returns the group's offset in each partition, or 0 where it has none.
func (t *Topic) Committed() ([]int64, error) {
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group = t.Name
	reply, err := request.RequestWith(context.Background(), t.client)
	if err != nil {
		return nil, err
	}
	offsets, err := make([]int64, t.partitions), kerr.ErrorForCode(reply.ErrorCode)
	for _, topic := range reply.Topics {
		for _, p := range topic.Partitions {
			offsets[p.Partition], err = max(p.Offset, 0), errors.Join(err, kerr.ErrorForCode(p.ErrorCode))
		}
	}
	return offsets, err
}
