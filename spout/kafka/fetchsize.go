package kafka

import (
	"cmp"
	"time"

	"github.com/topo/topo/spout/kafka/internal/franzconfig"
)

const (
	// Unless fetch.max.bytes is set, the fetches of all tasks share sharedFetchBytes. Each starts at baseFetchBytes, which
	// it can have however many they are, and which is also the least that one partition gets in its turn.
	sharedFetchBytes, baseFetchBytes = 4 << 20, 512 << 10
	minFetchBytes                    = 16 << 10
	// The size doubles after a full reply that took less than quickFetch, and halves after one that took over slowFetch.
	quickFetch, slowFetch = 500 * time.Millisecond, 2 * time.Second
)

// A fetchSize is how much a franzFetcher asks of one broker. Large replies cost less for each record. But no record of a
// reply can be read before all have come, so on a slow link they would make the partitions take long turns.
type fetchSize struct {
	bytes     int32 // 0 before the first fetch
	partition int32 // the least that a partition needs
}

// next returns the limits of a reply and of each partition in it, for one of so many fetches at a time.
func (f *fetchSize) next(s franzconfig.Settings, fetches, partitions int) (reply, partition int32) {
	most := cmp.Or(s.MaxBytes, max(sharedFetchBytes/int32(fetches), baseFetchBytes))
	f.bytes = min(cmp.Or(f.bytes, s.MaxBytes, baseFetchBytes), most)
	partition = cmp.Or(s.MaxPartitionBytes, max(f.bytes/int32(partitions), baseFetchBytes))
	return f.bytes, min(max(partition, f.partition), s.MaxReceiveBytes)
}

// took notes a reply.
func (f *fetchSize) took(bytes int, elapsed time.Duration) {
	switch {
	case bytes < int(f.bytes)/2: // it may have waited for records
	case elapsed < quickFetch:
		f.bytes *= 2 // which the next fetch bounds, at 1 GiB or less
	case elapsed > slowFetch:
		f.bytes = max(f.bytes/2, minFetchBytes)
	}
}

// gaveUp notes a fetch that took too long. Nothing is known of the link now, and the size soon grows back if it is fast.
func (f *fetchSize) gaveUp() { f.bytes = minFetchBytes }

// ambitious reports whether the size has grown by itself. A fetch of such a size is given up as soon as it is overdue,
// since on a link that has turned slow it could take minutes.
func (f *fetchSize) ambitious(s franzconfig.Settings) bool {
	return s.MaxBytes == 0 && f.bytes > baseFetchBytes
}

// tooSmall notes that so many bytes of a partition held no whole record, which happens before Kafka 0.10.1.
func (f *fetchSize) tooSmall(bytes int) { f.partition = max(f.partition, int32(min(2*bytes, 1<<30))) }
