package kafka

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/topo/topo/internal/kafkaconf"
)

var errNoTopic = errors.New("does not exist")

// A client is a librdkafka producer, with one goroutine that receives its error events.
type client struct {
	*rdkafka.Producer
	admin      *rdkafka.AdminClient // shares the producer's connections
	monitor    *kafkaconf.Monitor
	trace      trace
	brokers    string
	idempotent bool
	broken     atomic.Bool   // the client must be replaced: it had a fatal error, or retries a batch that cannot succeed
	eventsDone chan struct{} // closed after the last event

	unreachable atomic.Pointer[error] // set while the last metadata request reached no broker
	awaiting    sync.Mutex            // held by the one caller that waits for a broker meanwhile
}

// newClient returns at once, and connects in the background.
func newClient(cfg Config, log *slog.Logger) (*client, error) {
	c := &client{brokers: cfg.Brokers, idempotent: cfg.idempotent(), eventsDone: make(chan struct{})}
	var err error
	c.Producer, c.monitor, err = kafkaconf.Open(cfg.properties(), log,
		kafkaconf.Trace{Contexts: traceContexts, Read: c.trace.read}, rdkafka.NewProducer)
	if err != nil {
		return nil, err
	}
	go c.takeEvents(log)
	if c.admin, err = rdkafka.NewAdminClientFromProducer(c.Producer); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *client) takeEvents(log *slog.Logger) {
	defer close(c.eventsDone)
	for event := range c.Events() {
		err, ok := event.(rdkafka.Error)
		if !ok {
			continue
		}
		if err.IsFatal() {
			c.broken.Store(true)
		}
		if err.IsFatal() || !c.monitor.Note(err) {
			log.Warn("Kafka reports an error", "error", c.monitor.Redact(err))
		}
	}
}

// close abandons the records that have no report yet.
func (c *client) close() {
	c.Close()
	<-c.eventsDone
	c.monitor.Close()
}

func (c *client) missing(topic string) error {
	return fmt.Errorf("topic %q %w at %s: create it, or correct its name", topic, errNoTopic, c.brokers)
}

// explain turns an error about a topic, rather than about a record, into a message that says what to do.
func (c *client) explain(topic string, err error) error {
	if fatal := c.GetFatalError(); fatal != nil { // after a fatal error, other errors do not name the cause
		err = fatal
	}
	switch kafkaconf.CodeOf(err) {
	case rdkafka.ErrUnknownTopicOrPart, rdkafka.ErrUnknownTopic:
		return c.missing(topic)
	case rdkafka.ErrUnsupportedForMessageFormat:
		return fmt.Errorf("topic %q has a message.format.version before 0.11, which has no idempotent writes and no "+
			"headers: raise it, or set enable.idempotence=false", topic)
	case rdkafka.ErrTopicAuthorizationFailed:
		return fmt.Errorf("not authorised to write topic %q: grant this client Write on it", topic)
	case rdkafka.ErrClusterAuthorizationFailed:
		return fmt.Errorf("not authorised to write topic %q idempotently: grant this client Write on it, and before "+
			"Kafka 2.8 IdempotentWrite on the cluster; or set enable.idempotence=false", topic)
	case rdkafka.ErrTopicException:
		return fmt.Errorf("the brokers refuse the topic %q: it is one of Kafka's own, or differs from another only in "+
			"'.' and '_'", topic)
	}
	return fmt.Errorf("cannot write topic %q at %s: %w", topic, c.brokers, c.monitor.Redact(err))
}
