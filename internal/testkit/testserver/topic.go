package testserver

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Topic belongs to one test, and has a consumer group of the same name. It keeps records for ever, and accepts
// records of up to 16 MiB.
type Topic struct {
	Name string
	TopicSpec

	t      testing.TB
	client *kgo.Client // recreated with the topic, because it caches the topic's id
}

// A TopicSpec says where and how a topic is made.
type TopicSpec struct {
	// Brokers is a list of addresses, with commas between them.
	Brokers    string
	Partitions int32
	// Replicas are the ids of the brokers that hold every partition, its first leader first. Without any, each broker
	// holds every partition, and the leaders are spread.
	Replicas []int32
	// Settings are the topic's own, such as cleanup.policy.
	Settings map[string]string
}

// NewTopic creates a topic on the shared broker, and deletes it when the test ends.
func NewTopic(t testing.TB, partitions int32) *Topic {
	t.Helper()
	topic := NewPrivateTopic(t, TopicSpec{Brokers: KafkaAddr, Partitions: partitions})
	t.Cleanup(topic.Delete)
	return topic
}

// NewPrivateTopic creates a topic on brokers that end with the test, and so does not delete it.
func NewPrivateTopic(t testing.TB, spec TopicSpec) *Topic {
	t.Helper()
	topic := &Topic{Name: UniqueName(t), TopicSpec: spec, t: t}
	topic.Create()
	t.Cleanup(func() { topic.client.Close() })
	return topic
}

// Client returns a new client of the topic's brokers, which the caller must close. It sends each record to the
// partition that the record names, and to this topic unless the record names another.
func (t *Topic) Client(options ...kgo.Opt) *kgo.Client {
	t.t.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(strings.Split(t.Brokers, ",")...), kgo.DefaultProduceTopic(t.Name),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerBatchMaxBytes(16 << 20), kgo.ProducerLinger(0), kgo.UnknownTopicRetries(-1),
		kgo.MetadataMinAge(probePause),
	}, options...)...)
	check(t.t, err)
	return client
}

// Create makes the topic again after [Topic.Delete].
func (t *Topic) Create() {
	t.t.Helper()
	t.client = t.Client()
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{t.description()}
	inDoubt := false
	eventually(t.t, func() error { // the name stays taken for a moment after Delete
		reply, err := request.RequestWith(context.Background(), t.client)
		if err != nil {
			inDoubt = true
			return err
		}
		err = kerr.ErrorForCode(reply.Topics[0].ErrorCode)
		if inDoubt && errors.Is(err, kerr.TopicAlreadyExists) {
			return nil
		}
		inDoubt = inDoubt || errors.Is(err, kerr.RequestTimedOut)
		return err
	})
}

func (t *Topic) description() kmsg.CreateTopicsRequestTopic {
	d := kmsg.CreateTopicsRequestTopic{
		Topic: t.Name, NumPartitions: t.Partitions, ReplicationFactor: int16(strings.Count(t.Brokers, ",") + 1),
		Configs: []kmsg.CreateTopicsRequestTopicConfig{
			{Name: "max.message.bytes", Value: new("20000000")}, {Name: "retention.ms", Value: new("-1")},
		},
	}
	for name, value := range t.Settings {
		d.Configs = append(d.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	if t.Replicas != nil {
		d.NumPartitions, d.ReplicationFactor = -1, -1
		for p := range t.Partitions {
			d.ReplicaAssignment = append(d.ReplicaAssignment,
				kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: p, Replicas: t.Replicas})
		}
	}
	return d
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

// Committed returns the offset of the topic's own group in each partition, or 0 where it has none.
func (t *Topic) Committed() ([]int64, error) { return t.CommittedBy(t.Name) }

// CommittedBy is [Topic.Committed] for any group.
func (t *Topic) CommittedBy(group string) ([]int64, error) {
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group = group
	reply, err := request.RequestWith(context.Background(), t.client)
	if err != nil {
		return nil, err
	}
	offsets, err := make([]int64, t.Partitions), kerr.ErrorForCode(reply.ErrorCode)
	for _, topic := range reply.Topics {
		if topic.Topic != t.Name {
			continue
		}
		for _, p := range topic.Partitions {
			offsets[p.Partition], err = max(p.Offset, 0), errors.Join(err, kerr.ErrorForCode(p.ErrorCode))
		}
	}
	return offsets, err
}

// Ends returns the offset after the last record that can be read, for each partition.
func (t *Topic) Ends() []int64 {
	t.t.Helper()
	asked := kmsg.ListOffsetsRequestTopic{Topic: t.Name}
	for p := range t.Partitions {
		latest := kmsg.NewListOffsetsRequestTopicPartition()
		latest.Partition, latest.Timestamp = p, -1
		asked.Partitions = append(asked.Partitions, latest)
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{asked}
	ends := make([]int64, t.Partitions)
	eventually(t.t, func() error {
		reply, err := request.RequestWith(context.Background(), t.client)
		if err != nil {
			return err
		}
		for _, topic := range reply.Topics {
			for _, p := range topic.Partitions {
				ends[p.Partition], err = p.Offset, errors.Join(err, kerr.ErrorForCode(p.ErrorCode))
			}
		}
		return err
	})
	return ends
}

// Records returns all that the topic holds, partition by partition. No partition may end in a transaction's marker.
func (t *Topic) Records() []*kgo.Record {
	t.t.Helper()
	ends := t.Ends()
	client := t.Client(kgo.ConsumeTopics(t.Name))
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	logs, next := make([][]*kgo.Record, t.Partitions), make([]int64, t.Partitions)
	for !slices.Equal(next, ends) {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.t.Fatalf("read %s up to %v of %v: %v", t.Name, next, ends, err)
		}
		for r := range fetches.RecordsAll() {
			if r.Offset < ends[r.Partition] {
				logs[r.Partition], next[r.Partition] = append(logs[r.Partition], r), r.Offset+1
			}
		}
	}
	return slices.Concat(logs...)
}
