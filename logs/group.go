package logs

import (
	"github.com/cespare/xxhash/v2"

	"github.com/topo/topo/topology"
)

// Group returns the grouping for a stage that takes the source's records: Parse, or a bolt of your own.
//
// If the source feeds a Kafka sink, the grouping keeps the order of each key. Otherwise order does not matter, and a
// record stays in its worker whenever that worker has a task of the stage.
func (s *Source) Group(records topology.Stream[Record]) topology.Input[Record] {
	return group(records, s.spec.Ordered)
}

// Group returns the grouping for the records that the sink takes. For a Kafka sink it keeps the order of each key.
func (s *Sink) Group(records topology.Stream[Record]) topology.Input[Record] {
	return group(records, s.spec.KeepsOrder())
}

func group(records topology.Stream[Record], ordered bool) topology.Input[Record] {
	if !ordered {
		return records.LocalOrShuffle()
	}
	return records.Custom(func(r Record, tasks int, to []int) []int { return append(to, int(r.orderingHash()%uint64(tasks))) })
}

// orderingHash is the same for any two records that must keep their order. Until parsing has found their keys, all
// records of a partition must, and so must all records of a host, where rotation moves a key's lines from file to file.
// Consecutive partitions get consecutive hashes, which spreads them evenly over the tasks.
func (r *Record) orderingHash() uint64 {
	switch {
	case r.Key != "":
		return xxhash.Sum64String(r.Key)
	case r.Origin.Topic != "":
		return xxhash.Sum64String(r.Origin.Topic)>>1 + uint64(uint32(r.Origin.Partition))
	}
	return xxhash.Sum64String(r.Origin.Host)
}
