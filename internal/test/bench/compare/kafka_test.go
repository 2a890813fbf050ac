//go:build linux

package compare

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topo/topo/internal/test/bench/probe"
	"github.com/topo/topo/internal/testkit/testserver"
)

// Each system's backlog is long enough for the timed part to take several seconds.
var (
	parseBacklogs = map[string]int64{"topo": 30_000_000, "storm": 9_000_000, "flink": 30_000_000, "limit": 30_000_000}
	relayBacklogs = map[string]int64{"topo": 6_000_000, "storm": 4_500_000, "flink": 9_000_000}
)

// warmUpFlags has a peer spread the first sixth of a backlog over ten seconds, in which Java compiles its code. The next
// sixth goes at full speed, and is not timed either.
func (r *run) warmUpFlags(b backlog) []string {
	if !r.peer {
		return nil
	}
	return []string{
		fmt.Sprint("-warm-up-records=", b.size()/6/int64(r.parallelism)),
		fmt.Sprint("-warm-up-nanos=", int64(*scale*float64(10*time.Second))),
	}
}

func parseKafka(sh shape) func(*run) result {
	return func(r *run) result {
		b := r.backlog(sh, parseBacklogs[r.system])
		flags := append(r.readFlags(b), r.warmUpFlags(b)...)
		if r.system == "limit" {
			flags = []string{
				"-brokers=" + b.brokers, "-topic=" + b.name,
				fmt.Sprint("-partitions=", b.partitions), fmt.Sprint("-offset=", b.from/b.partitions),
			}
		}
		figures, last := r.throughBacklog(b.size(), flags...)
		last.Emitted = b.size()
		check(r.tb, output{1, func(int64) int64 { return probe.RecordsDigest(b.from, b.to) }}.wrong(last))
		return figures
	}
}

// relay counts a record once it is in the output topic, and afterwards reads that topic back.
func relay(r *run) result {
	b, out := r.backlog(plain, relayBacklogs[r.system]), shape{name: testserver.UniqueName(r.tb), partitions: 4}
	r.createTopic(out)
	r.tb.Cleanup(func() { r.deleteTopic(out.name) })
	r.progress = func() int64 {
		records, err := r.stored(out)
		check(r.tb, err)
		return records
	}
	figures, _ := r.throughBacklog(b.size(), slices.Concat(r.readFlags(b), r.warmUpFlags(b), []string{"-output=" + out.name})...)

	client := newClient(r.tb, b.brokers, kgo.ConsumeTopics(out.name), kgo.FetchMaxBytes(4<<20))
	var digest uint64
	for read := int64(0); read < b.size(); {
		fetches := client.PollFetches(r.tb.Context())
		check(r.tb, fetches.Err())
		for record := range fetches.RecordsAll() {
			read, digest = read+1, digest+recordHash(record.Key, record.Value)
		}
	}
	if last, want := r.sample(), r.relayedDigest(b); last.Received != b.size() || digest != want || last.Failed > 0 {
		r.tb.Fatalf("%d records were written, with the digest %x, and %d failed; want %d, with %x",
			last.Received, digest, last.Failed, b.size(), want)
	}
	return figures
}

func recordHash(key, value []byte) uint64 { return (xxhash.Sum64(key) | 1) * xxhash.Sum64(value) }

// relayedDigest is the sum of the hashes of what a relay must make of a backlog.
func (r *run) relayedDigest(b backlog) uint64 {
	known, span := r.servers.relayed, [2]int64{b.from, b.to}
	if digest, ok := known[span]; ok {
		return digest
	}
	var relay probe.Relay
	var digest uint64
	for n := b.from; n < b.to; n++ {
		key, value, err := relay.Convert(probe.Record(n))
		if err != nil {
			r.tb.Fatal(err)
		}
		digest += recordHash(key, value)
	}
	known[span] = digest
	return digest
}

func TestTheRelaysDigestTiesEachKeyToItsValue(t *testing.T) {
	a, b, x, y := []byte("a"), []byte("b"), []byte("x"), []byte("y")
	if recordHash(a, x)+recordHash(b, y) == recordHash(a, y)+recordHash(b, x) {
		t.Error("records whose keys are swapped have the same digest")
	}
}
