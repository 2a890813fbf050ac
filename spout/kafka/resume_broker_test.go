//go:build services

package kafka_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topo/topo/internal/testkit/testserver"
)

func TestCheckpointsOnTheBroker(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		countsOnceThroughRestoresAndRescales(onSharedBroker(t, 4))
	})
}

func TestCheckpointsOfATopicThatTheBrokerRecreates(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		countsARecreatedTopicOnce(onSharedBroker(t, 2))
	})
}

func TestResumedSpoutHasNoLagBehindATransactionsMarker(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f := onSharedBroker(t, 1)
		f.transact("kept")(kgo.TryCommit)
		f.transact("aborted")(kgo.TryAbort)
		r := f.count(f.config(), setup{})
		f.awaitOffsets(4)
		r.awaitGauge("lag", 0)
		r.cancel()
		r.wantCounted("kept")
	})
}

func BenchmarkRestoreOnTheBroker(b *testing.B) {
	benchmarkRestore(b, newFixture(b, testserver.KafkaAddr, 1))
}
