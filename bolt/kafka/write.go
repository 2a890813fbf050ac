package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/kafkaconf"
	"github.com/topo/topo/topology"
)

// stallAfter is how long a round may go without its reports, beyond linger.ms, before that is shown as a problem.
const stallAfter = 5 * time.Second

// A writer is the bolt.Writer of one task.
//
// In an outage Write returns Unavailable, so that the cause is shown, but leaves its round in flight in librdkafka,
// which never gives up on a record. The next Write gets the same deliveries, and waits for the same round. So nothing
// is produced twice, and the producer's idempotence covers an outage of any length.
type writer struct {
	cfg          Config
	log          *slog.Logger
	stallTimeout time.Duration
	queueBytes   int  // the most that librdkafka's queue holds
	batchBytes   int  // the most that librdkafka puts in a batch of several records
	hashesKeys   bool // the partitioner hashes keys as Java does
	unconfirmed  bool // acks=0: the brokers never say that they refuse a record
	mayCreate    bool // the client asks the brokers to create a missing topic

	pool   deliveryPool
	topics sync.Map // of *topic, by name

	inUse  sync.RWMutex // each Write holds it for reading, and replaceBroken for writing
	client *client

	admitting sync.Mutex
	admitted  []string
	listed    []string // the cluster's topics
	listedAt  time.Time
	existing  []string // the list that Admit was last given
	refusedAt time.Time
}

func newWriter(cfg Config, log *slog.Logger) (*writer, error) {
	c, err := newClient(cfg, log)
	if err != nil {
		return nil, err
	}
	return &writer{
		cfg: cfg, log: log, client: c,
		stallTimeout: stallAfter + time.Duration(cfg.number("linger.ms", 0)*float64(time.Millisecond)),
		queueBytes:   int(cfg.number("queue.buffering.max.kbytes", 1<<20)) << 10,
		batchBytes:   int(cfg.number("batch.size", 1_000_000)),
		hashesKeys:   cmp.Or(cfg.userProperties()["partitioner"], javaPartitioner) == javaPartitioner,
		unconfirmed:  cfg.number("acks", -1) == 0,
		mayCreate:    cfg.flag(createTopics, true),
	}, nil
}

func (w *writer) Close() error {
	w.client.close()
	return nil
}

func (w *writer) Write(ctx context.Context, records []*delivery) error {
	err := errNeedsNewClient
	for errors.Is(err, errNeedsNewClient) {
		if err = w.replaceBroken(); err == nil {
			err = w.deliver(ctx, records)
		}
	}
	if err != nil && !topology.IsPermanent(err) {
		err = w.outage(fmt.Errorf("kafka: %w", err))
	}
	if err == nil && !slices.ContainsFunc(records, func(d *delivery) bool { return d.err != nil }) {
		w.pool.put(records)
		return nil
	}
	results := make(bolt.ItemErrors, len(records))
	for i, d := range records {
		results[i] = d.err
		if !d.settled {
			results[i] = err
		}
	}
	return results
}

// outage marks err as an outage: of the whole store if no broker is connected, and otherwise of one topic.
func (w *writer) outage(err error) error {
	w.inUse.RLock()
	defer w.inUse.RUnlock()
	if w.client.unreachable.Load() != nil {
		return bolt.StoreDown(err)
	}
	return topology.Unavailable(err)
}

// replaceBroken replaces the client after a fatal error, such as an idempotent producer losing its sequence, or to
// abandon a corrupt round. It waits for the Writes in progress, so only stalled rounds remain with the old client.
func (w *writer) replaceBroken() error {
	w.inUse.RLock()
	old := w.client
	w.inUse.RUnlock()
	if !old.broken.Load() {
		return nil
	}
	w.inUse.Lock()
	defer w.inUse.Unlock()
	if w.client != old {
		return nil
	}
	fresh, err := newClient(w.cfg, w.log)
	if err != nil {
		return err
	}
	old.close()
	w.client = fresh
	return nil
}

// deliver settles the records, round by round, or returns why the rest of them must wait.
func (w *writer) deliver(ctx context.Context, records []*delivery) error {
	w.inUse.RLock()
	defer w.inUse.RUnlock()
	t := w.topic(records[0].Topic)
	assigned := false
	for {
		first := slices.IndexFunc(records, func(d *delivery) bool { return !d.settled })
		if first < 0 {
			return nil
		}
		records = records[first:]

		var err error
		r := t.round
		switch {
		case r != nil && r.client != w.client:
			_ = w.applyReports(t, r) // an outage of the old client says nothing about the new one
			t.loadedAt = time.Time{}
		case r != nil:
			if err = w.await(ctx, t, r); err == nil {
				err = w.applyReports(t, r)
			}
		case !assigned || t.loadedAt.IsZero():
			assigned, err = true, w.assignPartitions(ctx, t, records)
		default:
			err = w.send(ctx, byPartition(nextRound(records, t, w.batchBytes), t.partitions), t)
		}
		if err != nil {
			t.loadedAt = time.Time{}
			return err
		}
	}
}

// assignPartitions refreshes the topic if that is due, and chooses each record's partition.
func (w *writer) assignPartitions(ctx context.Context, t *topic, records []*delivery) error {
	if err := w.refresh(ctx, t, records); err != nil {
		return err
	}
	needsKey := t.needsKey()
	for _, d := range records {
		var chosen int
		switch {
		case d.settled:
			continue
		case needsKey && d.Key == nil:
			d.refuse("it has no key, and the topic is compacted")
			continue
		case t.noHeaders != nil && len(d.Headers) > 0:
			return t.noHeaders
		case d.Partition != nil:
			chosen = int(*d.Partition)
		case w.cfg.Partitioner != nil:
			chosen = w.cfg.Partitioner(d.Record, t.partitions)
		case w.hashesKeys && d.Key != nil:
			chosen = javaPartition(d.Key, t.partitions)
		default:
			d.partition = rdkafka.PartitionAny
			continue
		}
		d.partition = int32(chosen)
		if chosen < 0 || chosen >= t.partitions {
			d.settle(topology.Permanent(fmt.Errorf("kafka: the record is for partition %d, and topic %q has 0 to %d",
				chosen, t.name, t.partitions-1)))
		}
	}
	return nil
}

// refresh reloads the topic after a failure, before a record would be refused by stale metadata, and periodically.
func (w *writer) refresh(ctx context.Context, t *topic, records []*delivery) error {
	age := time.Since(t.loadedAt)
	if t.loadedAt.IsZero() || slices.ContainsFunc(records, func(d *delivery) bool {
		beyond := d.Partition != nil && int(*d.Partition) >= t.partitions
		return !d.settled && (beyond || t.compacted && d.Key == nil && age > time.Second)
	}) {
		return w.loadTopic(ctx, t)
	}
	if age <= refreshEvery {
		return nil
	}
	err := w.loadTopic(ctx, t)
	if err != nil && !w.unconfirmed { // the leaders may be up, and the delivery reports will show if they are not
		t.loadedAt, err = time.Now(), nil
	}
	return err
}

// send starts a round with as many of the records as librdkafka's queue accepts. It waits for room only for the first.
func (w *writer) send(ctx context.Context, records []*delivery, t *topic) error {
	now := time.Now()
	if why := t.rules.violation(records[0], now); why != "" && w.unconfirmed {
		records[0].refuse(why + ", and with acks=0 Kafka would drop it in silence")
		return nil
	}
	r := &round{client: w.client, reports: make(chan rdkafka.Event, len(records)), corrupt: make(chan struct{})}
	w.client.trace.rounds.Store(t.name, r) // before its first batch can fail
	var m rdkafka.Message
	for deadline := now.Add(w.stallTimeout); len(r.records) < len(records); {
		d := records[len(r.records)]
		d.fill(&m, d.partition, now)
		m.Opaque, d.err = d, errNoReport
		err := w.client.Produce(&m, r.reports)
		if err == nil {
			t.round, r.records, r.bytes = r, records[:len(r.records)+1], r.bytes+d.size
			continue
		}
		switch code := kafkaconf.CodeOf(err); {
		case len(r.records) > 0: // d will be in the next round
			return nil
		case code == rdkafka.ErrMsgSizeTooLarge:
			d.refuse("it is larger than the producer's message.max.bytes")
			return nil
		case code != rdkafka.ErrQueueFull:
			return w.client.explain(t.name, err)
		case len(d.Value) > w.queueBytes:
			d.refuse("it is larger than the producer's queue.buffering.max.kbytes")
			return nil
		case time.Now().After(deadline) || !wait.Sleep(ctx, time.Millisecond):
			return errors.Join(errors.New("the producer's queue is full of records that Kafka has not confirmed"),
				w.client.monitor.Cause())
		}
	}
	return nil
}
