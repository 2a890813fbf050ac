package kafka

import (
	"cmp"
	"slices"
	"testing"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"
)

func TestKeysAreHashedAsInJava(t *testing.T) {
	java := kgo.StickyKeyPartitioner(nil).ForTopic("t") // franz-go's copy of Java's
	rapid.Check(t, func(t *rapid.T) {
		key := append([]byte{}, rapid.SliceOf(rapid.Byte()).Draw(t, "key")...)
		partitions := rapid.IntRange(1, 100_000).Draw(t, "partitions")
		if got, want := javaPartition(key, partitions), java.Partition(&kgo.Record{Key: key}, partitions); got != want {
			t.Fatalf("got partition %d, want %d", got, want)
		}
	})
}

func TestGroupingKeepsTheOrderOfEachPartition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var records []*delivery
		for _, p := range rapid.SliceOfN(rapid.Int32Range(0, 3), 5, 50).Draw(t, "partitions") {
			records = append(records, &delivery{partition: p})
		}
		want := slices.Clone(records)
		if rapid.Bool().Draw(t, "one has no partition") { // it could land in any, so nothing may pass it
			rapid.SampledFrom(records).Draw(t, "which").partition = rdkafka.PartitionAny
		} else {
			slices.SortStableFunc(want, func(a, b *delivery) int { return cmp.Compare(a.partition, b.partition) })
		}
		if !slices.Equal(byPartition(records, 4), want) {
			t.Fatal("the order is wrong")
		}
	})
}

func TestAnotherPartitionerIsLeftToLibrdkafka(t *testing.T) {
	_, cfg := fake(t)
	cfg.Properties = map[string]string{"topic.partitioner": "fnv1a"}
	start(t, cfg).send(numbered(0, 70)...).expect()
	records := peerOf(t, cfg.Brokers).read("t")
	checkNumbered(t, records, 70)
	if !slices.ContainsFunc(records, func(r *kgo.Record) bool { return int(r.Partition) != javaPartition(r.Key, 4) }) {
		t.Error("the keys were hashed as in Java")
	}
}

func TestARoundMayExceedTheTopicsLimitButNoBatchDoes(t *testing.T) {
	cluster, cfg := fake(t)
	cfg.Properties = map[string]string{"linger.ms": "100"}
	cfg.Partitioner = func(Record, int) int { return 0 }
	refuse(cluster, func(batch []byte) *kerr.Error {
		if len(batch) > defaultRules.maxBytes {
			t.Errorf("a batch has %d bytes", len(batch))
		}
		return nil
	})
	records := numbered(0, 3000)
	for i := range records {
		records[i].Headers = []Header{{Key: "padding", Value: make([]byte, 1000)}}
	}
	start(t, cfg).send(records...).expect()
	checkNumbered(t, peerOf(t, cfg.Brokers).read("t"), 3000)
}
