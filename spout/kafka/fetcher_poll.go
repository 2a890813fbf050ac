package kafka

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/tidwall/gjson"
)

// A pollFetcher fetches with librdkafka, in a client that belongs to no group. Under back-pressure it is simply not
// polled, and librdkafka stops fetching once its queue is full.
//
// Each set of leases gets a new client, which starts at the leases' positions. The set seldom changes, and this way
// nothing that librdkafka has queued or cached about a revoked partition or a deleted topic can reach a later lease.
type pollFetcher struct {
	cfg    Config
	log    *slog.Logger
	size   replySize
	leases []*lease

	client   *client // nil until it is needed
	assigned map[partition]*lease
	openedAt time.Time
	polled   readAhead

	// suspects holds leases of which at least one was truncated. librdkafka does not say which, so each is fetched
	// alone.
	suspects []*lease
	// unverifiable holds the leases whose leader does not know their epoch. They are assigned without an epoch.
	unverifiable map[*lease]bool
}

func newPollFetcher(cfg Config, log *slog.Logger) *pollFetcher {
	return &pollFetcher{cfg: cfg, log: log, size: newReplySize(cfg), unverifiable: map[*lease]bool{}}
}

func (f *pollFetcher) follow(leases []*lease) {
	if !slices.Equal(leases, f.leases) {
		f.close()
		f.leases = leases
		f.suspects = slices.DeleteFunc(f.suspects, func(l *lease) bool { return !slices.Contains(leases, l) })
	}
}

func (f *pollFetcher) close() {
	if f.client != nil {
		f.client.close()
		f.client, f.polled = nil, readAhead{}
	}
}

func (f *pollFetcher) open() error {
	leases := f.leases
	if len(f.suspects) > 0 {
		leases = f.suspects[:1]
	}
	f.assigned = map[partition]*lease{}
	var positions, toVerify []rdkafka.TopicPartition
	for _, l := range leases {
		now := l.progress()
		if now.finished {
			continue
		}
		offset, epoch := now.anchor()
		tp := l.at(offset)
		if epoch != noEpoch && !f.unverifiable[l] {
			tp.LeaderEpoch = &epoch
			toVerify = append(toVerify, tp)
		}
		f.assigned[l.partition], positions = l, append(positions, tp)
	}
	var err error
	if f.client, err = newClient(f.cfg, f.size.properties(), f.log); err != nil {
		return err
	}
	f.openedAt = time.Now()
	if err = f.client.Assign(positions); err == nil && len(toVerify) > 0 {
		// A seek makes librdkafka check the positions' epochs with their leaders, which an assignment alone does not.
		toVerify, err = f.client.SeekPartitions(toVerify)
		for _, tp := range toVerify {
			err = cmp.Or(err, tp.Error)
		}
	}
	if err != nil {
		f.close()
		return fmt.Errorf("kafka: start fetching: %w", err)
	}
	return nil
}

func (f *pollFetcher) fetch(ctx context.Context, interrupt <-chan struct{}, buf []Record) (batch, error) {
	if len(f.leases) == 0 {
		select {
		case <-interrupt:
		case <-ctx.Done():
		}
		return batch{}, nil
	}
	if f.client == nil {
		if err := f.open(); err != nil {
			return batch{}, err
		}
	}
	if f.leases[0].runTracker != nil { // only a resumed reader confirms topic ids
		f.polled.fill(f.client)
	}
	b := f.handle(buf)
	b.confirmAfter = f.polled.filledAt
	// A suspect whose leader is down must not hold up the other leases. It is checked again when they are all fetched.
	if len(f.suspects) > 0 && (b.lease == f.suspects[0] && f.client != nil || time.Since(f.openedAt) >= callTimeout) {
		f.suspects = f.suspects[1:]
		f.close()
	}
	return b, nil
}

func (f *pollFetcher) handle(buf []Record) batch {
	switch event := f.polled.next(f.client, pollFor).(type) {
	case *rdkafka.Message:
		return f.gather(event, buf)
	case rdkafka.PartitionEOF:
		// A log may end in transaction markers and aborted records. Only this event advances the position past them.
		return f.pauseAtStop(batch{lease: f.assigned[partitionOf(rdkafka.TopicPartition(event))], epoch: noEpoch, next: int64(event.Offset)})
	case *rdkafka.Stats:
		if f.size.observe(event.String()) {
			f.close()
		}
	case rdkafka.Error:
		return f.onError(event)
	}
	return batch{}
}

// pauseAtStop returns b, and pauses its partition if b reaches the lease's stop. That only saves network traffic.
func (f *pollFetcher) pauseAtStop(b batch) batch {
	if b.lease != nil && b.next >= b.lease.progress().stop {
		_ = f.client.Pause([]rdkafka.TopicPartition{b.lease.at(b.next)})
	}
	return b
}

// gather makes a batch of a record and those that are queued behind it.
func (f *pollFetcher) gather(m *rdkafka.Message, buf []Record) batch {
	p := partitionOf(m.TopicPartition)
	b := batch{lease: f.assigned[p], epoch: epochOf(m.TopicPartition), records: buf[:0]}
	if err := m.TopicPartition.Error; err != nil {
		b.fault = &fault{err: fmt.Errorf("cannot fetch %v: %w", p, f.client.monitor.Redact(err))}
		return b
	}
	delete(f.unverifiable, b.lease)
	for bytes := 0; ; {
		b.records, b.next = append(b.records, recordOf(m)), int64(m.TopicPartition.Offset)+1
		bytes += len(m.Key) + len(m.Value)
		if len(b.records) == len(buf) || bytes >= maxBatchBytes {
			return f.pauseAtStop(b)
		}
		event := f.polled.next(f.client, 0)
		m, _ = event.(*rdkafka.Message)
		if m == nil || m.TopicPartition.Error != nil || partitionOf(m.TopicPartition) != p ||
			epochOf(m.TopicPartition) != b.epoch || int64(m.TopicPartition.Offset) < b.next {
			f.polled.returned = event
			return f.pauseAtStop(b)
		}
	}
}

// onError returns a fault for any error but a lost connection. By itself, librdkafka skips a batch that it cannot
// decode, and the gap would look like an ordinary hole in the offsets.
func (f *pollFetcher) onError(err rdkafka.Error) batch {
	switch {
	case err.Code() == rdkafka.ErrAutoOffsetReset:
		if numbers := epochMismatch.FindStringSubmatch(err.Error()); numbers != nil {
			return f.onMismatch(numbers[1:], strings.Contains(err.Error(), "No epoch found"))
		}
		return batch{fault: &fault{outOfRange: true}}
	case err.IsFatal() || !f.client.monitor.Note(err): // the member reports on connections
		return batch{fault: &fault{err: fmt.Errorf("cannot fetch: %w", f.client.monitor.Redact(err))}}
	}
	return batch{}
}

// epochMismatch extracts a position, and the leader's end offset and epoch, from the text of librdkafka's truncation
// error. The API does not expose them.
var epochMismatch = regexp.MustCompile(
	`offset (\d+) \(leader epoch -?\d+\): broker end offset is (-?\d+) \(offset leader epoch (-?\d+)\)`)

func (f *pollFetcher) onMismatch(numbers []string, unknownEpoch bool) batch {
	var n [3]int64
	for i := range n {
		n[i], _ = strconv.ParseInt(numbers[i], 10, 64) // they are digits
	}
	position, end, epoch := n[0], n[1], int32(n[2])
	assigned := slices.DeleteFunc(slices.Clone(f.leases), func(l *lease) bool { return f.assigned[l.partition] != l })
	candidates := slices.DeleteFunc(slices.Clone(assigned), func(l *lease) bool {
		now := l.progress()
		anchor, _ := now.anchor()
		return position != anchor && position != now.offset
	})
	if len(candidates) == 0 { // librdkafka has skipped offsets since the last record
		candidates = assigned
	}
	f.close()
	if len(candidates) != 1 {
		f.suspects = candidates
		return batch{}
	}
	l := candidates[0]
	f.suspects = slices.DeleteFunc(f.suspects, func(s *lease) bool { return s == l })
	now := l.progress()
	if unknownEpoch {
		f.unverifiable[l] = true
	} else if at := now.epochs.divergence(epoch, end); at < now.offset {
		return batch{lease: l, fault: &fault{truncation: &truncation{at: at}}}
	}
	return batch{}
}

func epochOf(tp rdkafka.TopicPartition) int32 {
	if tp.LeaderEpoch == nil {
		return noEpoch
	}
	return max(*tp.LeaderEpoch, noEpoch)
}

func recordOf(record *rdkafka.Message) Record {
	m := Record{
		Topic:     *record.TopicPartition.Topic,
		Partition: record.TopicPartition.Partition,
		Offset:    int64(record.TopicPartition.Offset),
		Time:      record.Timestamp.UTC(),
		Key:       record.Key,
		Value:     record.Value,
	}
	if len(record.Headers) > 0 {
		m.Headers = make([]Header, len(record.Headers))
		for i, h := range record.Headers {
			m.Headers[i] = Header(h)
		}
	}
	return m
}

const (
	// unpackedReplyBytes is what a reply should take once librdkafka has unpacked it.
	unpackedReplyBytes = 8 << 20
	// messageOverhead is about what librdkafka allocates for each record, beside its bytes.
	messageOverhead = 300
	// The size starts at firstReplyBytes, is never below minReplyBytes, and by default is at most maxReplyBytes.
	firstReplyBytes, minReplyBytes, maxReplyBytes = 4 << 10, 1000, 512 << 10
)

// A replySize adapts librdkafka's fetch.max.bytes. librdkafka unpacks a whole reply at once, to thousands of times its
// size if the records compress well. So the size starts small, and follows the compression ratio in librdkafka's
// statistics.
type replySize struct {
	bytes, most        int
	received, unpacked int64 // the current client's totals when last observed
}

func newReplySize(cfg Config) replySize {
	most := max(cmp.Or(cfg.number("fetch.max.bytes"), cfg.number("message.max.bytes"), maxReplyBytes), minReplyBytes)
	return replySize{bytes: min(firstReplyBytes, most), most: most}
}

// properties returns the size as the settings of a new client. A broker exceeds the size if one batch is larger.
func (s *replySize) properties() rdkafka.ConfigMap {
	s.received, s.unpacked = 0, 0
	// librdkafka requires message.max.bytes <= fetch.max.bytes, though it enforces the former only for a producer.
	return rdkafka.ConfigMap{"fetch.max.bytes": s.bytes, "message.max.bytes": s.bytes, "statistics.interval.ms": 1000}
}

// observe adapts the size to the client's statistics, and reports whether it changed. A change requires a new client.
func (s *replySize) observe(statistics string) bool {
	totals := gjson.GetMany(statistics, "rx_bytes", "rxmsg_bytes", "rxmsgs")
	received, unpacked := totals[0].Int(), totals[1].Int()+messageOverhead*totals[2].Int()
	if unpacked-s.unpacked < unpackedReplyBytes/32 || received <= s.received { // too little data for an estimate
		return false
	}
	ratio := float64(unpacked-s.unpacked) / float64(received-s.received)
	s.received, s.unpacked = received, unpacked
	want := max(int(min(unpackedReplyBytes/ratio, float64(s.most))), minReplyBytes)
	if want < 3*s.bytes && 3*want > s.bytes {
		return false
	}
	s.bytes = want
	return true
}
