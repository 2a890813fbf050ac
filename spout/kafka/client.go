package kafka

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/topo/topo/internal/kafkaconf"
)

// callTimeout bounds each question to the brokers. What fails is asked again a moment later.
const callTimeout = 5 * time.Second

// A client is a librdkafka consumer whose log goes to slog and whose errors hold no secret.
type client struct {
	*rdkafka.Consumer
	admin   *rdkafka.AdminClient // shares the consumer's connections
	monitor *kafkaconf.Monitor
	franz   *atomic.Pointer[franzFetcher] // the task's, if it has one: some questions go better through that
	fatal   bool                          // Poll has given a fatal error

	ctx     context.Context // of its errands
	cancel  context.CancelFunc
	errands sync.WaitGroup
}

// newClient returns at once, and connects in the background. The properties of its role outrank those of cfg.
func newClient(cfg Config, role rdkafka.ConfigMap, log *slog.Logger) (*client, error) {
	properties := cfg.properties()
	maps.Copy(properties, role)
	consumer, monitor, err := kafkaconf.Open(properties, log, kafkaconf.Trace{}, rdkafka.NewConsumer)
	if err != nil {
		return nil, err
	}
	c := &client{Consumer: consumer, monitor: monitor, franz: new(atomic.Pointer[franzFetcher])}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	if c.admin, err = rdkafka.NewAdminClientFromConsumer(consumer); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *client) close() {
	c.cancel()
	c.errands.Wait()
	if !c.fatal || !c.destroy() {
		_ = c.Close() // fails only if it is called twice
	}
	c.monitor.Close()
}

// An errand is a question that is asked in the background, since the one broker that can answer it may be away.
type errand[T any] struct {
	done   chan struct{}
	result T
	err    error
}

func sendErrand[T any](c *client, ask func(context.Context) (T, error)) *errand[T] {
	e := &errand[T]{done: make(chan struct{})}
	c.errands.Go(func() {
		defer close(e.done)
		e.result, e.err = ask(c.ctx)
	})
	return e
}

// doneBy waits for the answer until the deadline, which may have passed, and reports whether it has come.
func (e *errand[T]) doneBy(deadline time.Time) bool {
	select {
	case <-e.done:
	case <-time.After(time.Until(deadline)):
	}
	select {
	case <-e.done:
		return true
	default:
		return false
	}
}

// groupOffsets returns the group's last commit in each of the partitions where it has one.
func (c *client) groupOffsets(partitions []partition) (map[partition]commit, error) {
	commits := map[partition]commit{}
	if len(partitions) == 0 {
		return commits, nil
	}
	request := make([]rdkafka.TopicPartition, len(partitions))
	for i, p := range partitions {
		request[i] = p.at(int64(rdkafka.OffsetInvalid))
	}
	reply, err := c.Committed(request, int(callTimeout.Milliseconds()))
	if kafkaconf.CodeOf(err) == rdkafka.ErrGroupIDNotFound { // as some brokers say of one that nobody has joined
		return commits, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the group's offsets: %w", err)
	}
	for _, tp := range reply {
		if tp.Error != nil {
			return nil, fmt.Errorf("read the group's offset of %v: %w", partitionOf(tp), tp.Error)
		}
		if tp.Offset >= 0 {
			commits[partitionOf(tp)] = commitOf(tp)
		}
	}
	return commits, nil
}
