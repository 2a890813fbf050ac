package kafka

import (
	"cmp"
	"time"

	"github.com/topo/topo/spout/kafka/internal/franzconfig"
)

const (
	// Unless fetch.max.bytes is set, the fetches of all tasks share sharedFetchBytes. Each fetch starts at
	// baseFetchBytes, and may have that much however many fetches there are. It is also the lowest limit for one
	// partition.
	sharedFetchBytes, baseFetchBytes = 4 << 20, 512 << 10
	minFetchBytes                    = 16 << 10
	// The size doubles after a full reply that took less than quickFetch, and halves after one that took over slowFetch.
	quickFetch, slowFetch = 500 * time.Millisecond, 2 * time.Second
)

// A fetchSize is the adaptive size of a franzFetcher's requests to one broker. Large replies cost less per record. But
// a reply can be read only once it has arrived whole, so on a slow link large replies would starve partitions for long.
type fetchSize struct {
	bytes     int32 // 0 before the first fetch
	partition int32 // the smallest limit for a partition that is known to fit its records
}

// next returns the byte limits for a reply and for each partition in it, given the number of concurrent fetches.
func (f *fetchSize) next(s franzconfig.Settings, fetches, partitions int) (reply, partition int32) {
	most := cmp.Or(s.MaxBytes, max(sharedFetchBytes/int32(fetches), baseFetchBytes))
	f.bytes = min(cmp.Or(f.bytes, s.MaxBytes, baseFetchBytes), most)
	partition = cmp.Or(s.MaxPartitionBytes, max(f.bytes/int32(partitions), baseFetchBytes))
	return f.bytes, min(max(partition, f.partition), s.MaxReceiveBytes)
}

// observe adapts the size to a reply.
func (f *fetchSize) observe(bytes int, elapsed time.Duration) {
	switch {
	case bytes < int(f.bytes)/2: // the broker may have waited for records, so the time says nothing
	case elapsed < quickFetch:
		f.bytes *= 2 // next caps it, at 1 GiB or less
	case elapsed > slowFetch:
		f.bytes = max(f.bytes/2, minFetchBytes)
	}
}

// timedOut resets the size after a fetch that took too long. If the link is fast, the size soon grows back.
func (f *fetchSize) timedOut() { f.bytes = minFetchBytes }

// hasGrown reports whether the size has grown beyond its start. The router cancels such a fetch as soon as it is
// overdue, because it could take minutes on a link that has become slow.
func (f *fetchSize) hasGrown(s franzconfig.Settings) bool {
	return s.MaxBytes == 0 && f.bytes > baseFetchBytes
}

// tooSmall raises the partition limit after a reply of this many bytes held no whole record, as before Kafka 0.10.1.
func (f *fetchSize) tooSmall(bytes int) { f.partition = max(f.partition, int32(min(2*bytes, 1<<30))) }
