package kafka_test

import (
	"fmt"
	"hash/crc32"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topo/topo/spout/kafka"
)

// A stagedTopic answers for the logs of a topic, since kfake cannot truncate its own.
type stagedTopic struct {
	*fixture
	cluster *kfake.Cluster

	mu     sync.Mutex
	logs   [2][]stagedRecord
	epochs [2]int32
}

type stagedRecord struct {
	epoch int32
	value string
}

func onStagedTopic(t *testing.T) *stagedTopic {
	s := &stagedTopic{}
	s.fixture, s.cluster = onFakeBroker(t, 2)
	control := func(key kmsg.Key, answer func(kmsg.Request) kmsg.Response) {
		s.cluster.ControlKey(int16(key), func(r kmsg.Request) (kmsg.Response, error, bool) {
			s.cluster.KeepControl()
			if key == kmsg.Fetch { // in place of waiting for records
				s.cluster.SleepControl(func() { time.Sleep(20 * time.Millisecond) })
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			return answer(r), nil, true
		})
	}
	versions := must(kmsg.NewPtrApiVersionsRequest().RequestWith(t.Context(), s.producer()))
	for i, k := range versions.ApiKeys {
		if k.ApiKey == int16(kmsg.OffsetForLeaderEpoch) {
			versions.ApiKeys[i].MinVersion = 2 // as in Kafka, and the only one that librdkafka has
		}
	}
	control(kmsg.ApiVersions, func(r kmsg.Request) kmsg.Response {
		reply := r.ResponseKind().(*kmsg.ApiVersionsResponse)
		reply.ApiKeys = versions.ApiKeys
		return reply
	})
	control(kmsg.Fetch, s.fetch)
	control(kmsg.ListOffsets, s.listOffsets)
	control(kmsg.OffsetForLeaderEpoch, s.endOfEpoch)
	return s
}

func (s *stagedTopic) write(p int, prefix string, n int) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writeLocked(p, prefix, n)
}

func (s *stagedTopic) writeLocked(p int, prefix string, n int) []string {
	values := numbered(prefix, n)
	for _, v := range values {
		s.logs[p] = append(s.logs[p], stagedRecord{s.epochs[p], v})
	}
	return values
}

// elect gives a partition a leader that has only some of its records, and that writes more before anyone notices.
func (s *stagedTopic) elect(p, kept, written int) []string {
	s.mu.Lock()
	s.logs[p] = s.logs[p][:kept]
	s.epochs[p]++
	values := s.writeLocked(p, fmt.Sprintf("%d-epoch%d-", p, s.epochs[p]), written)
	s.mu.Unlock()
	if err := s.cluster.MoveTopicPartition(s.topic, int32(p), 0); err != nil { // which raises the epoch in the metadata
		s.t.Fatal(err)
	}
	return values
}

func (s *stagedTopic) fence(p, epoch int32) int16 {
	if epoch != -1 && epoch != s.epochs[p] {
		return kerr.FencedLeaderEpoch.Code
	}
	return 0
}

func (s *stagedTopic) fetch(r kmsg.Request) kmsg.Response {
	request := r.(*kmsg.FetchRequest)
	var answers []kmsg.FetchResponseTopicPartition
	for _, q := range request.Topics[0].Partitions {
		log, p := s.logs[q.Partition], kmsg.NewFetchResponseTopicPartition()
		p.Partition, p.ErrorCode = q.Partition, s.fence(q.Partition, q.CurrentLeaderEpoch)
		p.HighWatermark, p.LastStableOffset = int64(len(log)), int64(len(log))
		if p.ErrorCode == 0 && q.FetchOffset > p.HighWatermark {
			p.ErrorCode = kerr.OffsetOutOfRange.Code
		}
		for offset := q.FetchOffset; p.ErrorCode == 0 && offset < p.HighWatermark; offset++ {
			record := kmsg.Record{Value: []byte(log[offset].value)}
			record.Length = int32(len(record.AppendTo(nil)) - 1)
			p.RecordBatches = append(p.RecordBatches, sealed(kmsg.RecordBatch{
				FirstOffset: offset, PartitionLeaderEpoch: log[offset].epoch, NumRecords: 1, Records: record.AppendTo(nil),
			})...)
		}
		answers = append(answers, p)
	}
	return fetchReply(request, answers...)
}

// sealed encodes a batch with its length and its CRC.
func sealed(b kmsg.RecordBatch) []byte {
	b.Magic = 2
	b.Length = int32(len(b.AppendTo(nil)) - 12)
	b.CRC = int32(crc32.Checksum(b.AppendTo(nil)[21:], crc32.MakeTable(crc32.Castagnoli)))
	return b.AppendTo(nil)
}

func (s *stagedTopic) listOffsets(r kmsg.Request) kmsg.Response {
	topic := kmsg.ListOffsetsResponseTopic{Topic: s.topic}
	for _, q := range r.(*kmsg.ListOffsetsRequest).Topics[0].Partitions {
		p := kmsg.ListOffsetsResponseTopicPartition{Partition: q.Partition}
		if q.Timestamp == -1 {
			p.Offset = int64(len(s.logs[q.Partition]))
		}
		topic.Partitions = append(topic.Partitions, p)
	}
	reply := r.ResponseKind().(*kmsg.ListOffsetsResponse)
	reply.Topics = append(reply.Topics, topic)
	return reply
}

func (s *stagedTopic) endOfEpoch(r kmsg.Request) kmsg.Response {
	topic := kmsg.OffsetForLeaderEpochResponseTopic{Topic: s.topic}
	for _, q := range r.(*kmsg.OffsetForLeaderEpochRequest).Topics[0].Partitions {
		p := kmsg.OffsetForLeaderEpochResponseTopicPartition{
			Partition: q.Partition, ErrorCode: s.fence(q.Partition, q.CurrentLeaderEpoch), LeaderEpoch: q.LeaderEpoch,
		}
		for _, record := range s.logs[q.Partition] {
			if record.epoch <= q.LeaderEpoch {
				p.LeaderEpoch, p.EndOffset = record.epoch, p.EndOffset+1
			}
		}
		topic.Partitions = append(topic.Partitions, p)
	}
	reply := r.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
	reply.Topics = append(reply.Topics, topic)
	return reply
}

func (s *stagedTopic) wantLostOnRecord(want int64) {
	s.t.Helper()
	if got := must(kafka.Offsets(s.t.Context(), s.config())); got[0].Lost != want || got[1].Lost != 0 {
		s.t.Errorf("the group has %+v, want %d lost in the first", got, want)
	}
}

// Both partitions are read to offset 10. The first is then cut to 6, and grows again to less than 10, or to more.
func TestReadingGoesOnWhereTheLogsDiverge(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		t.Parallel()
		for _, written := range []int{0, 2, 9} {
			for _, state := range []bool{false, true} {
				begin := func(s *stagedTopic, stopAtEnd bool) *run {
					cfg := s.config()
					cfg.StopAtEnd = stopAtEnd
					if state {
						return s.count(cfg, setup{}).run
					}
					return s.start(cfg, setup{})
				}
				toEnd := func(s *stagedTopic, lost uint64, values ...string) {
					s.t.Helper()
					r := begin(s, true)
					if err := r.wait(); err != nil {
						s.t.Fatal(err)
					}
					r.wantExactly(values...)
					r.awaitLost(lost)
				}
				name := fmt.Sprintf("%d written, state %v", written, state)

				t.Run("running, "+name, func(t *testing.T) {
					s := onStagedTopic(t)
					r := begin(s, false)
					values := slices.Concat(s.write(0, "a", 10), s.write(1, "b", 10))
					s.awaitOffsets(10, 10)
					values = slices.Concat(values, s.elect(1, 10, 0), s.elect(0, 6, written))
					s.awaitOffsets(int64(6+written), 10)
					r.awaitLost(4)
					r.drain()
					r.wantExactly(values...)
					toEnd(s, 0, s.write(0, "later", 5)...)
					s.wantLostOnRecord(4)
				})
				t.Run("stopped, "+name, func(t *testing.T) {
					s := onStagedTopic(t)
					toEnd(s, 0, slices.Concat(s.write(0, "a", 10), s.write(1, "b", 10))...)
					toEnd(s, 4, s.elect(0, 6, written)...)
					toEnd(s, 0, s.write(0, "later", 5)...)
					s.wantLostOnRecord(4)
					must(kafka.SetOffsets(t.Context(), s.config(), kafka.Seek{To: kafka.Latest}))
					s.wantLostOnRecord(0)
				})
			}
		}
	})
}

// The newest leader never had the second epoch, but has more of the first than was ever read.
func TestATruncationAcrossTwoElections(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		s := onStagedTopic(t)
		values := slices.Concat(s.write(0, "a", 5), s.elect(0, 5, 5))
		s.countToEnd(setup{}).wantCounted(values...)
		s.mu.Lock()
		s.logs[0] = append(s.logs[0][:5], stagedRecord{0, "x"}, stagedRecord{0, "y"})
		s.mu.Unlock()
		values = append(s.elect(0, 7, 6), "x", "y")
		r := s.countToEnd(setup{})
		r.wantCounted(values...)
		r.awaitLost(5)
	})
}
