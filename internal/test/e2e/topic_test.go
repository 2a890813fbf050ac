//go:build services

package e2e

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topo/topo/internal/testkit/testserver"
)

const partitions = 4

// topic is a topic of the test's own, which counts what it is sent. Its consumer group has the same name.
type topic struct {
	tb    testing.TB
	name  string
	kafka *testserver.Topic
	sent  atomic.Int64 // since it was last created
}

func newTopic(tb testing.TB) *topic {
	kafka := testserver.NewTopic(tb, partitions)
	return &topic{tb: tb, name: kafka.Name, kafka: kafka}
}

// newTopicOn makes the topic on a private broker.
func newTopicOn(tb testing.TB, broker *testserver.Server, settings map[string]string) *topic {
	kafka := testserver.NewPrivateTopic(tb, testserver.TopicSpec{Brokers: broker.Addr(), Partitions: partitions, Settings: settings})
	return &topic{tb: tb, name: kafka.Name, kafka: kafka}
}

func (t *topic) delete() { t.kafka.Delete() }

func (t *topic) create() {
	t.kafka.Create()
	t.sent.Store(0)
}

// noTimestamp is Kafka's -1.
var noTimestamp = time.UnixMilli(-1)

// send deals values out to the partitions, and waits for the broker. A zero stamp is now.
func (t *topic) send(stamp time.Time, values ...[]byte) error {
	records := make([]*kgo.Record, len(values))
	for i, value := range values {
		records[i] = &kgo.Record{Value: value, Timestamp: stamp, Partition: int32(t.sent.Add(1) % partitions)}
	}
	return t.kafka.Send(records...)
}

// committed adds up the group's offsets.
func (t *topic) committed() (sum int) {
	var offsets []int64
	eventually(t.tb, func() (err error) {
		offsets, err = t.kafka.Committed()
		return err
	})
	for _, offset := range offsets {
		sum += int(offset)
	}
	return sum
}

// awaitNoLag waits until the group has committed all that was sent.
func (t *topic) awaitNoLag() {
	t.tb.Helper()
	eventually(t.tb, func() error {
		if done, sent := t.committed(), int(t.sent.Load()); done != sent {
			return fmt.Errorf("%d of %d records are committed", done, sent)
		}
		return nil
	})
}
