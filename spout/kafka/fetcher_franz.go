package kafka

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/spout/kafka/internal/franzconfig"
)

// errOnlyLibrdkafka is wrapped in the error of a franzFetcher that cannot connect to brokers that accept librdkafka.
var errOnlyLibrdkafka = errors.New("only librdkafka can connect")

// A franzFetcher fetches over franz-go's connections. Its router (router.go) sends the requests on its own goroutine,
// and queues the replies still compressed. The method fetch decodes them on demand.
type franzFetcher struct {
	client     *kgo.Client
	settings   franzconfig.Settings
	tasks      int // the number of the spout's tasks
	queue      queue
	followed   chan []*cursor        // holds the newest set, until the router takes it
	lastingErr atomic.Pointer[error] // why some partition has long been failing, or nil
	stop       context.CancelFunc
	router     sync.WaitGroup

	cursors map[*lease]*cursor
	part    part // the part that is being decoded
	decoder decoder
}

// newFranzFetcher returns a fetcher that connects on first use. Its error says why only librdkafka can fetch.
func newFranzFetcher(cfg Config, tasks int) (*franzFetcher, error) {
	settings, err := franzconfig.Translate(cfg.Brokers, cfg.effectiveProperties())
	if err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(append(settings.Options, kgo.RequestRetries(2))...)
	if err != nil {
		return nil, err
	}
	f := &franzFetcher{
		client: client, settings: settings, tasks: tasks, followed: make(chan []*cursor, 1),
		queue: queue{
			maxBytes: settings.QueueBytes, maxRecords: settings.QueueRecords,
			filled: make(chan struct{}, 1), drained: make(chan struct{}, 1),
		},
		decoder: decoder{checkCRCs: settings.CheckCRCs, unpacker: unpacker{maxRecordBytes: int(settings.MaxReceiveBytes)}},
	}
	var ctx context.Context
	ctx, f.stop = context.WithCancel(context.Background())
	r := &router{franzFetcher: f, brokers: map[int32]*broker{}, answers: make(chan func())}
	f.router.Go(func() { r.run(ctx) })
	return f, nil
}

// follow keeps the existing cursors, with their requests and queued replies, so that one partition's fault slows no
// other.
func (f *franzFetcher) follow(leases []*lease) {
	old := f.cursors
	f.cursors = make(map[*lease]*cursor, len(leases))
	all := make([]*cursor, len(leases))
	for i, l := range leases {
		if all[i] = old[l]; all[i] == nil {
			all[i] = newCursor(l)
		}
		f.cursors[l] = all[i]
	}
	select {
	case <-f.followed:
	default:
	}
	f.followed <- all
}

func (f *franzFetcher) fetch(ctx context.Context, interrupt <-chan struct{}, buf []Record) (batch, error) {
	p := &f.part
	for p.cursor == nil || f.cursors[p.cursor.lease] != p.cursor {
		var ok bool
		*p, ok = f.queue.take()
		if p.err != nil {
			return batch{}, p.err
		} else if ok {
			f.decoder.start(p.cursor.lease.partition, p.from, p.batches, p.aborted)
			continue
		}
		select {
		case <-f.queue.filled:
		case <-interrupt:
			return batch{}, nil
		case <-ctx.Done():
			return batch{}, nil
		}
	}
	b := batch{fault: p.fault}
	var err error
	if p.fault == nil {
		b, err = f.decoder.read(buf)
	}
	b.lease, b.confirmAfter = p.cursor.lease, p.confirmAfter
	switch {
	case err != nil && len(b.records) == 0:
		b.fault, *p = &fault{err: err}, part{}
	case err != nil: // the next call reports it
		p.fault = &fault{err: err}
	case f.decoder.done():
		*p = part{}
	}
	return b, nil
}

func (f *franzFetcher) close() {
	f.stop()
	f.client.Close()
	f.router.Wait()
}

// metadata asks any broker about some topics. It is safe on any goroutine.
func (f *franzFetcher) metadata(ctx context.Context, names []string) (*kmsg.MetadataResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return request.RequestWith(ctx, f.client)
}

// A part is an item of the queue: one partition's share of a fetch reply, a fault, or the error that ends the fetcher.
type part struct {
	cursor       *cursor
	from         int64
	batches      []byte
	records      int
	aborted      []kmsg.FetchResponseTopicPartitionAbortedTransaction
	confirmAfter time.Time // as in a batch
	fault        *fault
	err          error
}

// A queue carries parts from the router to fetch. The router sends no requests while the queue is full.
type queue struct {
	maxBytes, maxRecords int
	filled, drained      chan struct{}

	mu             sync.Mutex
	parts          []part
	bytes, records int
}

func (q *queue) put(p part) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.parts, q.bytes, q.records = append(q.parts, p), q.bytes+len(p.batches), q.records+p.records
	wait.Wake(q.filled)
}

func (q *queue) take() (p part, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.parts) == 0 {
		return part{}, false
	}
	wasFull := q.fullLocked()
	p, q.parts[0] = q.parts[0], part{}
	q.parts, q.bytes, q.records = q.parts[1:], q.bytes-len(p.batches), q.records-p.records
	if wasFull && !q.fullLocked() {
		wait.Wake(q.drained)
	}
	return p, true
}

func (q *queue) full() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.fullLocked()
}

func (q *queue) fullLocked() bool { return q.bytes >= q.maxBytes || q.records >= q.maxRecords }
