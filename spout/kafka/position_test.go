//go:build services

package kafka_test

import (
	"strings"
	"testing"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

// setOffset commits for partition 0, as another consumer or an operator would.
func (f *fixture) setOffset(offset rdkafka.Offset, metadata *string) {
	f.t.Helper()
	eventually(f.t, func() error {
		reply, err := f.admin.AlterConsumerGroupOffsets(f.t.Context(), []rdkafka.ConsumerGroupTopicPartitions{{
			Group: f.group, Partitions: []rdkafka.TopicPartition{{Topic: &f.topic, Offset: offset, Metadata: metadata}},
		}})
		if err != nil {
			return err
		}
		return reply.ConsumerGroupsTopicPartitions[0].Partitions[0].Error
	})
}

func (f *fixture) recreate(partitions int) {
	f.t.Helper()
	if r := must(f.admin.DeleteTopics(f.t.Context(), []string{f.topic}))[0]; r.Error.Code() != rdkafka.ErrNoError {
		f.t.Fatal(r.Error)
	}
	f.awaitPartitions(0)
	f.create(partitions)
}

// expire does to partition 0 what retention does.
func (f *fixture) expire(before rdkafka.Offset) {
	f.t.Helper()
	reply := must(f.admin.DeleteRecords(f.t.Context(), []rdkafka.TopicPartition{{Topic: &f.topic, Offset: before}}))
	if err := reply.DeleteRecordsResults[0].TopicPartition.Error; err != nil {
		f.t.Fatal(err)
	}
}

// stalledAt holds the record with this value, and lets no other pass meanwhile.
func stalledAt(value string) setup {
	return setup{
		options: []topology.Option{topology.MaxPending(1)},
		hold:    func(m kafka.Record) bool { return string(m.Value) == value },
	}
}

func TestStartAppliesOnlyWithoutAnOffset(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		noon := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
		values := numbered("v", 4) // one an hour from noon
		t.Parallel()
		for name, c := range map[string]struct {
			start kafka.Start
			want  []string
		}{
			"earliest": {kafka.Earliest, values},
			"latest":   {kafka.Latest, nil},
			"time":     {kafka.At(noon.Add(90 * time.Minute)), values[2:]},
			"future":   {kafka.At(noon.AddDate(100, 0, 0)), nil},
		} {
			t.Run(name, func(t *testing.T) {
				f := onSharedBroker(t, 1)
				client := f.producer()
				for i, v := range values {
					f.send(client, &kgo.Record{Value: []byte(v), Timestamp: noon.Add(time.Duration(i) * time.Hour)})
				}
				cfg := f.config()
				cfg.Start = c.start
				f.once(cfg, setup{}).wantExactly(c.want...)
				f.awaitOffsets(4)

				f.setOffset(1, nil)
				f.once(cfg, setup{}).wantExactly(values[1:]...)
			})
		}
	})
}

func TestAddedPartitionIsReadWhole(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f := onSharedBroker(t, 1)
		cfg := f.config()
		cfg.Start, cfg.Properties["topic.metadata.refresh.interval.ms"] = kafka.Latest, "2000"
		r := f.start(cfg, setup{})
		f.awaitOffsets(0)
		must(f.admin.CreatePartitions(t.Context(), []rdkafka.PartitionsSpecification{{Topic: f.topic, IncreaseTo: 2}}))
		f.awaitPartitions(2)
		r.await(f.produce(2, numbered("v", 10)...)...)
		f.awaitOffsets(5, 5)
	})
}

func TestRetentionPassesTheSavedOffset(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f := onSharedBroker(t, 1)
		values := f.produce(1, numbered("v", 10)...)
		f.setOffset(2, nil)
		f.expire(7)
		cfg := f.config()
		cfg.Start = kafka.Latest
		r := f.once(cfg, setup{})
		r.wantExactly(values[7:]...)
		r.awaitLost(5)
		if !strings.Contains(r.logged(), "lost=5") {
			t.Error("the log does not say how many records were lost")
		}
	})
}

func TestRetentionPassesARunningSpout(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f := onSharedBroker(t, 1)
		cfg := f.config()
		cfg.Properties["queued.min.messages"], cfg.Properties["fetch.max.bytes"] = "1", "500000"
		client := f.producer()
		f.send(client, kgo.StringRecord("first"))
		for range 9 {
			f.send(client, kgo.StringRecord(strings.Repeat("x", 300<<10))) // one to a fetch
		}
		f.send(client, kgo.StringRecord("kept"))

		r := f.start(cfg, stalledAt("first"))
		r.await("first")
		f.expire(10)
		r.release()
		r.await("kept")
		f.awaitOffsets(11)
		lost := 11 - len(r.messages())
		if lost == 0 {
			t.Fatal("the spout had fetched everything, in spite of back-pressure")
		}
		r.awaitLost(uint64(lost))
	})
}

func TestOffsetPastTheEnd(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f := onSharedBroker(t, 1)
		values := f.produce(1, numbered("v", 3)...)
		f.setOffset(100, nil)
		f.once(f.config(), setup{}).wantExactly(values...)
		f.awaitOffsets(3)
	})
}

func TestTopicRecreatedUnderARunningSpout(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		t.Parallel()
		for name, c := range map[string]struct {
			records int // of the new topic; the old one has 10
			start   kafka.Start
			stall   bool
		}{
			"shorter":              {4, kafka.Earliest, false},
			"as long":              {10, kafka.Latest, false},
			"longer":               {30, kafka.Latest, false},
			"longer while stalled": {30, kafka.Earliest, true},
		} {
			t.Run(name, func(t *testing.T) {
				f := onSharedBroker(t, 1)
				cfg := f.config()
				cfg.Start = c.start
				var s setup
				if c.stall {
					s = stalledAt("old9")
				}
				r := f.start(cfg, s)
				f.awaitOffsets(0)
				r.await(f.produce(1, numbered("old", 10)...)...)

				f.recreate(1)
				values := f.produce(1, numbered("new", c.records)...)
				r.release()
				r.await(values...)
				f.awaitOffsets(int64(c.records))
				r.awaitGauge("lag", 0)
				r.awaitProblem("topics", "")
			})
		}
	})
}

func TestTopicRecreatedBetweenRuns(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f := onSharedBroker(t, 1)
		f.produce(1, numbered("old", 5)...)
		cfg := f.config()
		cfg.Start = kafka.Latest
		f.once(cfg, setup{}).wantExactly()
		stale := must(f.admin.ListConsumerGroupOffsets(t.Context(), []rdkafka.ConsumerGroupTopicPartitions{{Group: f.group}})).
			ConsumerGroupsTopicPartitions[0].Partitions[0]

		// Kafka drops the offsets with the topic, so Latest would apply again.
		f.recreate(1)
		values := f.produce(1, numbered("new", 20)...)
		f.once(cfg, setup{}).wantExactly(values...)

		// A consumer that had not noticed commits its old position, which is within the new log. The next run is on
		// another host, with nothing on its disk.
		f.setOffset(stale.Offset, stale.Metadata)
		f.once(cfg, setup{dir: t.TempDir()}).wantExactly(values...)
	})
}
