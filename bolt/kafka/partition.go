package kafka

import (
	"encoding/binary"
	"math"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// javaPartition returns the partition that Java's producer gives a key: its 32-bit MurmurHash2, with Kafka's seed and
// without the sign bit, modulo the partitions. librdkafka would choose the same, but too late for [byPartition].
func javaPartition(key []byte, partitions int) int {
	const seed, m = 0x9747b28c, 0x5bd1e995
	h := seed ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		k := binary.LittleEndian.Uint32(key) * m
		h = h*m ^ (k^k>>24)*m
	}
	if len(key) > 0 {
		for i, b := range key {
			h ^= uint32(b) << (8 * i)
		}
		h *= m
	}
	h = (h ^ h>>13) * m
	return int((h ^ h>>15) & math.MaxInt32 % uint32(partitions))
}

// byPartition groups the records by partition, keeping each partition's order. It returns them unchanged if librdkafka
// is to choose the partition of any record.
//
// librdkafka sends a request for each partition whenever linger.ms has passed, and a broker's cost is mostly per
// request. Records that alternate between partitions would take several small requests for each partition instead of
// one.
func byPartition(records []*delivery, partitions int) []*delivery {
	if partitions == 1 || len(records) <= partitions {
		return records
	}
	next := make([]int, partitions+1) // after the two loops, the index of each partition's next record
	for _, d := range records {
		if d.partition == rdkafka.PartitionAny {
			return records
		}
		next[d.partition+1]++
	}
	for p := range partitions {
		next[p+1] += next[p]
	}
	sorted := make([]*delivery, len(records))
	for _, d := range records {
		sorted[next[d.partition]] = d
		next[d.partition]++
	}
	return sorted
}
