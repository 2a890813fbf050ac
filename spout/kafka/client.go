package kafka

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/topo/topo/internal/kafkaconf"
)

// callTimeout bounds each request to the brokers. The member repeats a failed request in its next step.
const callTimeout = 5 * time.Second

// A client is a librdkafka consumer whose log goes to slog and whose errors hold no secret.
type client struct {
	*rdkafka.Consumer
	admin   *rdkafka.AdminClient // shares the consumer's connections
	monitor *kafkaconf.Monitor
	// franz holds the task's franz-go fetcher, if it has one. Some requests are safer through it than through
	// librdkafka.
	franz *atomic.Pointer[franzFetcher]
	fatal bool // Poll has returned a fatal error

	ctx    context.Context // of the background calls
	cancel context.CancelFunc
	calls  sync.WaitGroup
}

// newClient returns at once, and connects in the background. The properties in role override those of cfg.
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
	c.calls.Wait()
	if !c.fatal || !c.destroy() {
		_ = c.Close() // fails only if it is called twice
	}
	c.monitor.Close()
}

// An asyncCall is a request that runs in the background, because the only broker that can answer it may be down.
type asyncCall[T any] struct {
	done   chan struct{}
	result T
	err    error
}

func startCall[T any](c *client, ask func(context.Context) (T, error)) *asyncCall[T] {
	e := &asyncCall[T]{done: make(chan struct{})}
	c.calls.Go(func() {
		defer close(e.done)
		e.result, e.err = ask(c.ctx)
	})
	return e
}

// doneBy waits until the deadline, which may have passed, and reports whether the call has finished.
func (e *asyncCall[T]) doneBy(deadline time.Time) bool {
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

// groupOffsets returns the group's last commit in each of the partitions that has one.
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
	if kafkaconf.CodeOf(err) == rdkafka.ErrGroupIDNotFound { // some brokers say this of a group that nobody has joined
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

// Poll wraps the consumer's, to remember a fatal error. After one, the client must be freed by destroy.
func (c *client) Poll(timeoutMs int) rdkafka.Event {
	event := c.Consumer.Poll(timeoutMs)
	if err, ok := event.(rdkafka.Error); ok && err.IsFatal() {
		c.fatal = true
	}
	return event
}

// destroy frees a client that has had a fatal error, and reports whether it could.
//
// librdkafka refuses to close such a consumer. Consumer.Close of confluent-kafka-go 2.14 misses the refusal and waits
// for ever, leaking the client's threads and connections. AdminClient.Close destroys a handle without closing it first,
// but only a handle that it owns. So destroy marks the admin client, which shares the consumer's handle, as the owner.
func (c *client) destroy() bool {
	if c.admin == nil {
		return false
	}
	stopLogs := private[chan bool](c.Consumer, "readerTermChan")
	stopsLogs, derived := private[chan bool](c.admin, "adminTermChan"), private[bool](c.admin, "isDerived")
	if stopLogs == nil || stopsLogs == nil || derived == nil {
		return false
	}
	*stopsLogs, *derived = *stopLogs, false
	c.admin.Close()
	return true
}

// private returns the address of a field of the struct that owner points to, or nil if it has none of that name and type.
func private[T any](owner any, name string) *T {
	field := reflect.ValueOf(owner).Elem().FieldByName(name)
	if !field.IsValid() || field.Type() != reflect.TypeFor[T]() {
		return nil
	}
	return (*T)(field.Addr().UnsafePointer())
}
