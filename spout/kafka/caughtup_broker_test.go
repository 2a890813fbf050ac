//go:build services

package kafka_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestABacklogOnTheBrokerHasNoLateRecord(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) { onSharedBroker(t, 4).testRateLimitedBacklog() })
}

func TestAnOpenTransactionHoldsEventTimeAndItsMarkerDoesNot(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f := onSharedBroker(t, 2)
		transactional := f.producer(kgo.TransactionalID(f.topic))
		begin := func(first, last int) {
			if err := transactional.BeginTransaction(); err != nil {
				t.Fatal(err)
			}
			f.send(transactional, timedRecords(0, first, last)...)
		}
		end := func(how kgo.TransactionEndTry) {
			if err := transactional.EndTransaction(t.Context(), how); err != nil {
				t.Fatal(err)
			}
		}
		begin(1, 5)
		f.send(f.producer(), timedRecords(1, 1, 20)...)
		r := f.window(f.config())
		r.wantNoneLate(20)
		r.awaitHold("partition 0")
		end(kgo.TryCommit)
		r.wantNoneLate(25)
		r.awaitEventTime(20)

		begin(21, 25)
		end(kgo.TryAbort)
		f.send(f.producer(), timedRecords(1, 21, 30)...)
		r.awaitEventTime(30)
	})
}
