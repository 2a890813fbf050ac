package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/topo/topo/topology"
)

// Record is one Kafka record. Its bytes are never reused, so they can be kept. Neighbouring records share a block of
// memory of 2 KiB or four records, so clone a small part if you keep it for long.
type Record struct {
	Topic     string
	Partition int32
	Offset    int64
	Time      time.Time // in UTC; zero if the record has no timestamp
	Key       []byte    // nil if the record has no key
	Value     []byte    // nil for a tombstone, which is not the same as an empty value
	Headers   []Header
}

// Header is one header of a record. Keys may repeat. It is the same type as the Header of bolt/kafka.
type Header = struct {
	Key   string
	Value []byte
}

// Receipt stands for a record in flight. The runtime hands it back to the spout when the record is acked.
type Receipt struct {
	span   *span
	offset int64
}

// Position returns the record's partition, and the offset that follows the record.
func (r Receipt) Position() topology.Position {
	if r.span == nil {
		return topology.Position{}
	}
	return topology.Position{Partition: r.span.partition, Next: r.offset + 1}
}

// Note returns the leader epochs up to the record, for a checkpoint: see [topology.SavedNotes].
func (r Receipt) Note() string { return r.epochRun().epochs.String() }

// StableName returns the name that the record's partition would have in a topology without state, or "" if
// [Receipt.Position] already has that name.
func (r Receipt) StableName() string { return r.epochRun().stableName }

// Replaces returns the previous name of the record's partition in checkpoints. A truncation changes the name.
func (r Receipt) Replaces() string { return r.epochRun().replaces }

// epochRun returns an empty value in a topology without state.
func (r Receipt) epochRun() *epochRun {
	if r.span == nil || r.span.epochRun == nil {
		return new(epochRun)
	}
	return r.span.epochRun
}

// Spout returns the factory of a spout that reads what cfg describes. Nothing connects until a task starts, and a
// Config that is not valid fails that start.
//
// In a topology with [topology.State] the spout joins no group. Its tasks divide the partitions among themselves and
// start them from the checkpoint. The group's offsets seed the very first run, and after that only show the lag.
func Spout(cfg Config) topology.SpoutFactory[Record, Receipt] {
	cfg.Topics, cfg.Properties = slices.Clone(cfg.Topics), maps.Clone(cfg.Properties)
	return func(ctx context.Context, task topology.Task) (topology.Spout[Record, Receipt], error) {
		if err := cfg.Validate(); err != nil {
			return nil, err
		}
		m, err := newMember(cfg, task)
		if err != nil {
			return nil, err
		}
		if task.Index() == 0 {
			reserved.WarnOfIgnored(cfg.Properties, task.Logger())
		}
		// Only Close ends the member, so that it is there to commit the last acks.
		ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
		s := &spout{member: m, stop: stop, stopped: make(chan error, 1)}
		s.reader = reader{member: m, fetcher: m.newFetcher()}
		s.start = sync.OnceFunc(func() { go func() { s.stopped <- m.run(ctx) }() })
		return s, nil
	}
}

// closeWithin bounds Close. A commit cannot be cancelled, and waits out the session if the brokers are gone.
const closeWithin = finishWithin + 2*time.Second

type spout struct {
	member  *member
	reader  reader
	start   func() // starts the member; delayed until it is known whether Resume is called
	stop    context.CancelFunc
	stopped chan error

	// Next reads a small batch into these arrays, and returns records[given:filled] one at a time.
	records       [32]Record
	receipts      [32]Receipt
	given, filled int
	buffered      atomic.Bool // Next holds records that it has not returned yet
}

var _ topology.BatchSpout[Record, Receipt] = (*spout)(nil)

// Resume makes the spout start from checkpoints: see [topology.Position].
func (s *spout) Resume(ctx context.Context, saved map[string]int64) (map[string]int64, error) {
	own, err := s.member.resume(saved, topology.SavedNotes(ctx))
	if err == nil {
		s.start()
	}
	return own, err
}

func (s *spout) Next(ctx context.Context) (Record, Receipt, error) {
	if s.given == s.filled {
		clear(s.records[:s.filled])
		var err error
		s.given = 0
		if s.filled, err = s.NextBatch(ctx, s.records[:], s.receipts[:]); err != nil {
			return Record{}, Receipt{}, err
		}
		s.buffered.Store(true)
	}
	s.given++
	if s.given == s.filled {
		s.buffered.Store(false)
	}
	return s.records[s.given-1], s.receipts[s.given-1], nil
}

func (s *spout) NextBatch(ctx context.Context, records []Record, receipts []Receipt) (int, error) {
	s.start()
	limiter := s.member.limiter
	if limiter == nil {
		return s.reader.read(ctx, records, receipts)
	}
	// The wait comes first, because a record that has been fetched must be delivered.
	if err := limiter.Wait(ctx); err != nil {
		return 0, err
	}
	allowed := int(min(1+max(limiter.Tokens(), 0), float64(len(records))))
	n, err := s.reader.read(ctx, records[:allowed], receipts)
	for paid := 1; paid < n; { // the burst may have shrunk meanwhile
		part := min(n-paid, limiter.Burst())
		limiter.ReserveN(time.Now(), part)
		paid += part
	}
	return n, err
}

func (*spout) Ack(r Receipt) { ack([]Receipt{r}) }

func (*spout) AckBatch(receipts []Receipt) { ack(receipts) }

// Close commits what has been acked, and leaves the group.
func (s *spout) Close() error {
	s.stop()
	s.start()                      // if the member never ran, this only closes its client
	defer s.reader.fetcher.close() // last, because the member makes requests through it while leaving
	s.reader.fetcher.follow(nil)
	var err error
	select {
	case err = <-s.stopped:
	case <-time.After(closeWithin):
		err = fmt.Errorf("no answer from %s in %v", s.member.cfg.Brokers, closeWithin)
	}
	if err != nil && !s.member.resumed() {
		return fmt.Errorf("kafka: the next run will repeat the records since the last commit: %w", err)
	}
	return nil
}

// Check reports why a spout with this Config could not read: a bad setting or property, brokers that are out of reach or
// refuse the credentials, a missing topic, or a group whose offsets are forbidden. It does not join the group.
func Check(ctx context.Context, cfg Config) error {
	return inspect(ctx, cfg, func(g *groupView) error {
		_, err := g.commits()
		return err
	})
}
