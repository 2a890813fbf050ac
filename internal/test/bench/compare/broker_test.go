//go:build linux

package compare

import (
	"context"
	"errors"
	"math"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/topo/topo/internal/test/bench/probe"
	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/testserver"
)

// servers has what runs share. The broker is frozen while no run reads it, and holds one input topic at a time, so that
// the page cache has room for it.
type servers struct {
	tb    testing.TB
	kafka *testserver.Server
	admin *kgo.Client
	input *topic

	rows    string              // the file of the rows that Topo has written to HBase
	relayed map[[2]int64]uint64 // the digests of the relay's output, by the range of its input
}

// shape is how a topic holds its records.
type shape struct {
	name       string
	partitions int64
	zstd       bool
}

var plain, compressed, wide = shape{"records", 4, false}, shape{"zstd", 4, true}, shape{"wide", 200, false}

// topic holds so many of probe's records, which take the partitions in turn.
type topic struct {
	shape
	records int64
}

// A backlog is the end of a topic, which is all that a run reads. So slow subjects and fast ones can share a topic.
type backlog struct {
	shape
	brokers  string
	from, to int64
}

func (b backlog) size() int64 { return b.to - b.from }

// sizeStep divides the size of every backlog, and each shape's partitions divide it.
const sizeStep = 1000

// backlog returns the last so many records of a topic, times -scale. It adds to the topic if that is too short.
func (r *run) backlog(sh shape, records int64) backlog {
	s := r.servers
	if s.kafka == nil {
		s.kafka = testserver.StartKafka(s.tb)
		s.admin = newClient(s.tb, s.kafka.Addr())
	}
	s.kafka.Resume()
	r.tb.Cleanup(s.kafka.Pause)
	if s.input != nil && s.input.shape != sh {
		r.deleteTopic(s.input.name)
		s.input = nil
	}
	if s.input == nil {
		r.createTopic(sh)
		s.input = &topic{shape: sh}
	}
	records = sizeStep * int64(math.Ceil(*scale*float64(records)/sizeStep))
	if t := s.input; t.records < records {
		check(r.tb, backlog{sh, s.kafka.Addr(), t.records, records}.fill(r.tb.Context()))
		t.records = records
	}
	b := backlog{sh, s.kafka.Addr(), s.input.records - records, s.input.records}
	syscall.Sync()
	check(r.tb, b.readOnce(r.tb.Context()))
	return b
}

// readOnce brings the backlog into the page cache and the broker's code up to speed. Otherwise the first system to read a
// new topic pays for that.
func (b backlog) readOnce(ctx context.Context) error {
	starts := map[int32]kgo.Offset{}
	for p := range int32(b.partitions) {
		starts[p] = kgo.NewOffset().At(b.from / b.partitions)
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(b.brokers), kgo.FetchMaxBytes(4<<20),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{b.name: starts}))
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	for left := b.size(); left > 0; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		left -= int64(fetches.NumRecords())
	}
	return nil
}

func newClient(tb testing.TB, brokers string, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(brokers))...)
	check(tb, err)
	tb.Cleanup(client.Close)
	return client
}

// fill writes the records, with one producer for the even partitions and one for the odd.
func (b backlog) fill(ctx context.Context) error {
	producers, ctx := errgroup.WithContext(ctx)
	for first := range int64(2) {
		producers.Go(func() error { return b.fillEverySecond(ctx, b.from+first) })
	}
	return producers.Wait()
}

func (b backlog) fillEverySecond(ctx context.Context, first int64) error {
	const batchRecords, together = 500, 50_000
	codec := kgo.NoCompression()
	if b.zstd {
		codec = kgo.ZstdCompression()
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(b.brokers), kgo.DefaultProduceTopic(b.name), kgo.UnknownTopicRetries(-1),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(codec),
		kgo.ProducerBatchMaxBytes(batchRecords*224), kgo.ManualFlushing(), kgo.MaxBufferedRecords(together))
	if err != nil {
		return err
	}
	defer client.Close()
	for n := first; n < b.to; {
		outcome := kgo.AbortingFirstErrPromise(client)
		for i := 0; i < together && n < b.to; i, n = i+1, n+2 {
			client.Produce(ctx, &kgo.Record{Partition: int32(n % b.partitions), Value: probe.Record(n)}, outcome.Promise())
		}
		if err := errors.Join(client.Flush(ctx), outcome.Err()); err != nil {
			return err
		}
	}
	return nil
}

// newGroup returns a consumer group whose offsets are at the start of the backlog.
func (r *run) newGroup(b backlog) string {
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group = testserver.UniqueName(r.tb)
	request.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: b.name, TopicID: r.topicID(b.name)}}
	for p := range int32(b.partitions) {
		request.Topics[0].Partitions = append(request.Topics[0].Partitions,
			kmsg.OffsetCommitRequestTopicPartition{Partition: p, Offset: b.from / b.partitions, LeaderEpoch: -1})
	}
	poll.Limit(testserver.Patience).UntilNil(r.tb, func() error { // a broker that was frozen takes a moment to lead again
		reply, err := request.RequestWith(context.Background(), r.servers.admin)
		if err != nil {
			return err
		}
		for _, p := range reply.Topics[0].Partitions {
			err = errors.Join(err, kerr.ErrorForCode(p.ErrorCode))
		}
		return err
	})
	return request.Group
}

func (r *run) topicID(name string) [16]byte {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &name}}
	reply, err := request.RequestWith(context.Background(), r.servers.admin)
	check(r.tb, err)
	return reply.Topics[0].TopicID
}

// readFlags tells a subject where to read.
func (r *run) readFlags(b backlog) []string {
	return []string{"-brokers=" + b.brokers, "-topic=" + b.name, "-group=" + r.newGroup(b)}
}

func (r *run) createTopic(sh shape) {
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: sh.name, NumPartitions: int32(sh.partitions), ReplicationFactor: 1}}
	poll.Limit(testserver.Patience).UntilNil(r.tb, func() error {
		reply, err := request.RequestWith(context.Background(), r.servers.admin)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(reply.Topics[0].ErrorCode)
	})
	poll.Limit(testserver.Patience).UntilNil(r.tb, func() error { // until each partition has its leader
		_, err := r.stored(sh)
		return err
	})
}

func (r *run) deleteTopic(name string) {
	request := kmsg.NewPtrDeleteTopicsRequest()
	request.TopicNames, request.Topics = []string{name}, []kmsg.DeleteTopicsRequestTopic{{Topic: &name}}
	reply, err := request.RequestWith(context.Background(), r.servers.admin)
	check(r.tb, err)
	check(r.tb, kerr.ErrorForCode(reply.Topics[0].ErrorCode))
}

// stored returns how many records of a topic all replicas have.
func (r *run) stored(sh shape) (records int64, err error) {
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: sh.name}}
	for p := range int32(sh.partitions) {
		request.Topics[0].Partitions = append(request.Topics[0].Partitions,
			kmsg.ListOffsetsRequestTopicPartition{Partition: p, CurrentLeaderEpoch: -1, Timestamp: -1})
	}
	reply, err := request.RequestWith(context.Background(), r.servers.admin)
	if err != nil {
		return 0, err
	}
	for _, t := range reply.Topics {
		for _, p := range t.Partitions {
			records, err = records+p.Offset, errors.Join(err, kerr.ErrorForCode(p.ErrorCode))
		}
	}
	return records, err
}
