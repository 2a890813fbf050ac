//go:build services

package kafka_test

import (
	"bytes"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

// onSharedBroker also marks the test as parallel.
func onSharedBroker(t *testing.T, partitions int) *fixture {
	t.Parallel()
	return newFixture(t, testserver.KafkaAddr, partitions)
}

// transact writes values to partition 0 in a transaction, and returns the function that ends it.
func (f *fixture) transact(values ...string) (end func(kgo.TransactionEndTry)) {
	f.t.Helper()
	client := f.producer(kgo.TransactionalID(testserver.UniqueName(f.t)), kgo.TransactionTimeout(5*time.Minute))
	if err := client.BeginTransaction(); err != nil {
		f.t.Fatal(err)
	}
	for _, v := range values {
		f.send(client, kgo.StringRecord(v))
	}
	return func(how kgo.TransactionEndTry) {
		f.t.Helper()
		before := f.stableEnd()
		if err := client.EndTransaction(f.t.Context(), how); err != nil {
			f.t.Fatal(err)
		}
		eventually(f.t, func() error {
			if f.stableEnd() == before {
				return errors.New("the transaction's marker is not written")
			}
			return nil
		})
	}
}

func (f *fixture) stableEnd() (end rdkafka.Offset) {
	reply := must(f.admin.ListOffsets(f.t.Context(),
		map[rdkafka.TopicPartition]rdkafka.OffsetSpec{{Topic: &f.topic}: rdkafka.LatestOffsetSpec},
		rdkafka.SetAdminIsolationLevel(rdkafka.IsolationLevelReadCommitted)))
	for _, info := range reply.ResultInfos {
		end = info.Offset
	}
	return end
}

func TestRecordsArriveAsWritten(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f := onSharedBroker(t, 1)
		when := time.Date(2026, 4, 1, 0, 30, 0, 123e6, time.UTC)
		large := bytes.Repeat([]byte("x"), 3<<20) // many times the size of a fetch
		client := f.producer()
		for _, r := range []*kgo.Record{
			{Timestamp: when, Key: []byte("k"), Value: []byte("v"), Headers: []kgo.RecordHeader{
				{Key: "h", Value: []byte("1")}, {Key: "h"},
			}},
			{Timestamp: when, Key: []byte("tombstone")},
			{Timestamp: when, Value: []byte{}},
			{Timestamp: when, Value: large},
			{Timestamp: time.UnixMilli(-1), Value: []byte("no time")},
		} {
			f.send(client, r)
		}

		want := []kafka.Record{
			{Time: when, Key: []byte("k"), Value: []byte("v"), Headers: []kafka.Header{
				{Key: "h", Value: []byte("1")}, {Key: "h"},
			}},
			{Time: when, Key: []byte("tombstone")},
			{Time: when, Value: []byte{}},
			{Time: when, Value: large},
			{Value: []byte("no time")},
		}
		for i := range want {
			want[i].Topic, want[i].Offset = f.topic, int64(i)
		}
		sameBytes := cmp.Comparer(func(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) })
		if diff := cmp.Diff(want, f.once(f.config(), setup{}).messages(), sameBytes); diff != "" {
			t.Errorf("-want +got:\n%.4000s", diff)
		}
	})
}

func TestCommitsStopAtTheOldestUnackedRecord(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f := onSharedBroker(t, 1)
		f.transact("0", "1")(kgo.TryCommit)
		f.transact("aborted")(kgo.TryAbort)
		f.transact("5", "6")(kgo.TryCommit)
		cfg := f.config()
		cfg.Properties["enable.auto.commit"], cfg.Properties["auto.commit.interval.ms"] = "true", "10"

		r := f.start(cfg, setup{hold: func(m kafka.Record) bool { return m.Offset == 5 }})
		r.await("0", "1", "5", "6")
		f.awaitOffsets(5)
		r.awaitGauge("lag", 3)
		r.awaitGauge("unread", 0)
		r.release()
		f.awaitOffsets(8) // past the last marker
		r.awaitGauge("lag", 0)
		r.wantExactly("0", "1", "5", "6")
		if !strings.Contains(r.logged(), "property=enable.auto.commit") {
			t.Error("no warning of the ignored property")
		}
	})
}

func TestRetriesAreExemptFromThePendingLimit(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f := onSharedBroker(t, 1)
		values := f.produce(1, numbered("v", 11)...)
		failed := map[int64]bool{}
		r := f.once(f.config(), setup{
			options: []topology.Option{topology.MaxPending(10)},
			outcome: func(m kafka.Record) error {
				if !failed[m.Offset] {
					failed[m.Offset] = true
					return errors.New("first try")
				}
				return nil
			},
		})
		r.wantExactly(slices.Concat(values, values)...)
		f.awaitOffsets(11)
	})
}

func TestGarbageIsDeadLetteredAndThePartitionMovesOn(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f := onSharedBroker(t, 1)
		const garbage = "\xff\x00{"
		values := f.produce(1, "good", garbage, "also good")
		f.once(f.config(), setup{outcome: func(m kafka.Record) error {
			if string(m.Value) == garbage {
				return topology.Permanent(errors.New("not text"))
			}
			return nil
		}}).wantExactly(values...)
		f.awaitOffsets(3)

		var dead []string
		for letter, err := range topology.ReadDeadLetters(filepath.Join(f.dir, "test")) {
			var m kafka.Record
			if err = errors.Join(err, letter.Decode(&m)); err != nil {
				t.Fatal(err)
			}
			dead = append(dead, string(m.Value))
		}
		if !slices.Equal(dead, []string{garbage}) {
			t.Errorf("the dead letters hold %q", dead)
		}
	})
}

func TestStopAtEnd(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f := onSharedBroker(t, 3) // five tasks: two get no partition, and one an empty one
		values := f.produce(2, numbered("v", 200)...)
		f.transact("committed")(kgo.TryCommit)
		f.transact("aborted")(kgo.TryAbort)
		end := f.transact("open")

		check := func(r *run, values []string, offsets ...int64) {
			t.Helper()
			r.wantExactly(values...)
			if err := f.checkOffsets(offsets...); err != nil {
				t.Fatal(err)
			}
			r.awaitGauge("lag", 0)
		}
		check(f.once(f.config(), tasks(5)), append(values, "committed"), 104, 100, 0)
		check(f.once(f.config(), tasks(2)), nil, 104, 100, 0)
		end(kgo.TryCommit)
		check(f.once(f.config(), tasks(1)), []string{"open"}, 106, 100, 0)
	})
}

func TestStopAtEndLeavesLaterRecords(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f := onSharedBroker(t, 1)
		values := f.produce(1, "a", "b", "c")
		cfg := f.config()
		cfg.StopAtEnd = true
		r := f.start(cfg, setup{
			options: []topology.Option{topology.MaxPending(1)},
			hold:    func(m kafka.Record) bool { return m.Offset == 0 },
		})
		r.await("a")
		f.produce(1, "later")
		r.release()
		if err := r.wait(); err != nil {
			t.Fatal(err)
		}
		r.wantExactly(values...)
		f.awaitOffsets(3)
	})
}

func TestStopAtEndCommitsLateAcks(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f := onSharedBroker(t, 4)
		values := f.produce(4, numbered("v", 40)...)
		cfg := f.config()
		cfg.StopAtEnd = true
		s := tasks(3)
		s.hold = func(kafka.Record) bool { return true }
		r := f.start(cfg, s)
		r.await(values...)
		f.awaitOffsets(0, 0, 0, 0)
		r.release()
		if err := r.wait(); err != nil {
			t.Fatal(err)
		}
		r.wantExactly(values...)
		if err := f.checkOffsets(10, 10, 10, 10); err != nil {
			t.Fatal(err)
		}
	})
}

// A slow machine can only make this take longer, which passes.
func TestRateLimitIsOverAllTasks(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f := onSharedBroker(t, 2)
		values := f.produce(2, numbered("v", 1000)...)
		cfg := f.config()
		cfg.RateLimit = 100
		began := time.Now()
		f.once(cfg, tasks(2)).wantExactly(values...)
		if took := time.Since(began); took < 9500*time.Millisecond {
			t.Errorf("1,000 records at 100 a second took %v", took)
		}
	})
}

func TestMissingTopic(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f := onSharedBroker(t, 0)
		cfg := f.config()
		wantError(t, kafka.Check(t.Context(), cfg), f.topic, "does not exist")
		cfg.StopAtEnd = true
		wantError(t, f.start(cfg, setup{}).wait(), f.topic, "does not exist")

		cfg.StopAtEnd, cfg.Start = false, kafka.Latest
		r := f.start(cfg, setup{})
		r.awaitProblem("topics", "does not exist")
		r.drain()
		f.create(1)
		f.produce(1, "first")
		f.start(cfg, setup{}).await("first")
		if err := kafka.Check(t.Context(), cfg); err != nil {
			t.Error(err)
		}
	})
}

func TestPatternFindsNewTopics(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f := onSharedBroker(t, 1)
		f.produce(1, "no match")
		cfg := f.config()
		cfg.Topics, cfg.Pattern, cfg.Start = nil, f.topic+`\.\d+`, kafka.Latest
		r := f.start(cfg, setup{})
		r.awaitProblem("topics", "no topic's whole name matches")

		for _, suffix := range []string{".1", ".2"} {
			other := *f
			other.topic += suffix
			other.create(1)
			other.produce(1, suffix)
		}
		r.await(".1", ".2")
		r.awaitProblem("topics", "")
		r.drain()
		if slices.Contains(r.values(), "no match") {
			t.Error("read a topic whose name only begins like the pattern")
		}
	})
}

func BenchmarkSpout(b *testing.B) {
	f := newFixture(b, testserver.KafkaAddr, 4)
	f.fill(b.N, 4)
	t := topology.New("bench", topology.DataDir(f.dir))
	cfg := f.config()
	cfg.StopAtEnd = true
	topology.AddSpout(t, "kafka", kafka.Spout(cfg))
	b.SetBytes(fillerSize)
	b.ReportAllocs()
	b.ResetTimer()
	if err := topology.Run(b.Context(), t); err != nil {
		b.Fatal(err)
	}
}

const fillerSize = 200

// fill writes n records that compress well, which is the hardest case for a consumer's memory.
func (f *fixture) fill(n, partitions int) {
	client := f.producer(kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.ProducerBatchMaxBytes(256<<10))
	for batch := range slices.Chunk(numbered("", n), 10000) {
		records := make([]*kgo.Record, len(batch))
		for i, v := range batch {
			value := strings.Repeat("-", fillerSize-len(v)) + v
			records[i] = &kgo.Record{Partition: int32(i % partitions), Value: []byte(value)}
		}
		f.send(client, records...)
	}
}
