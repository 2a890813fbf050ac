package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"
)

// A Log describes one partition, as returned by [Logs].
type Log struct {
	GroupOffset
	// First is the offset at which the group began, or -1 if its commits do not say.
	First int64
	// Since is when the group began, or zero if its commits do not say.
	Since time.Time
	// Removed holds the offsets that Kafka removed before the group read them, as far as its commits say.
	Removed []Range

	topicID string
}

// Logs is like [Offsets], and also returns the offsets that the group has never read.
func Logs(ctx context.Context, cfg Config) (logs []Log, err error) {
	err = inspect(ctx, cfg, func(g *groupView) error {
		positions, _, err := g.positions(ctx, Earliest)
		for _, p := range positions {
			c := g.coverages[partition{p.Topic, p.Partition}]
			log := Log{GroupOffset: p, First: noOffset, topicID: g.snapshot.topics[p.Topic].ID}
			if c.begun {
				log.First = c.first
			}
			if c.since > 0 {
				log.Since = time.Unix(c.since, 0).UTC()
			}
			if p.Committed != noOffset {
				log.Removed = c.with(Range{p.Committed, p.Earliest}).removed
			}
			logs = append(logs, log)
		}
		return err
	})
	return logs, err
}

// scanTimeout is how long Scan waits without progress in any partition.
const scanTimeout = time.Minute

// Scan reads the records of each log from Earliest up to Latest, as a spout would receive them. It joins no group and
// commits nothing. It calls take with the index of a log and some of its records, in order. The slice is reused.
//
// If Kafka removes a log's oldest records before Scan has read any, Scan raises that log's Earliest. Scan fails if
// Kafka removes unread records later than that, or if the brokers return nothing for a minute.
func Scan(ctx context.Context, cfg Config, logs []Log, take func(log int, records []Record) error) error {
	s := &scanner{cfg: cfg, logs: logs, unread: map[*lease]int{}}
	for i, log := range logs {
		if log.Earliest < log.Latest {
			l := &lease{partition: partition{log.Topic, log.Partition}, topicID: log.topicID, stop: log.Latest}
			l.next.offset, s.unread[l] = log.Earliest, i
		}
	}
	if franz, err := newFranzFetcher(cfg, 1); err == nil {
		if err = s.scan(ctx, franz, take); !errors.Is(err, errOnlyLibrdkafka) {
			return err
		}
	}
	return s.scan(ctx, newPollFetcher(cfg, slog.New(slog.DiscardHandler)), take)
}

type scanner struct {
	cfg    Config
	logs   []Log
	unread map[*lease]int // the index of each lease's log
}

func (s *scanner) leases() []*lease {
	return slices.SortedFunc(maps.Keys(s.unread), func(a, b *lease) int { return cmp.Compare(s.unread[a], s.unread[b]) })
}

// scan closes the fetcher when it returns.
func (s *scanner) scan(ctx context.Context, f fetcher, take func(int, []Record) error) error {
	defer f.close()
	stalled := make(chan struct{})
	watchdog := time.AfterFunc(scanTimeout, func() { close(stalled) })
	defer watchdog.Stop()

	buf := make([]Record, 1024)
	f.follow(s.leases())
	for len(s.unread) > 0 {
		b, err := f.fetch(ctx, stalled, buf)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		log, wanted := s.unread[b.lease]
		moved := wanted && b.next > b.lease.progress().offset
		select {
		case <-stalled:
			return fmt.Errorf("kafka: %v has returned no record for %v: its leader may be down", s.leases()[0], scanTimeout)
		default:
		}
		switch {
		case b.fault != nil && (wanted || b.lease == nil):
			f.follow(nil)
			err = s.clearFault(ctx, *b.fault)
			f.follow(s.leases())
		case moved && watchdog.Stop():
			err = take(log, s.advance(b))
			watchdog.Reset(scanTimeout)
		case moved: // the time has just run out
			<-stalled
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// advance moves a batch's lease past it, and returns those of its records that lie before the log's Latest.
func (s *scanner) advance(b batch) []Record {
	b.lease.move(position{offset: b.next})
	now := b.lease.progress()
	if now.finished {
		delete(s.unread, b.lease)
	}
	return slices.DeleteFunc(b.records, func(r Record) bool { return r.Offset >= now.stop })
}

// clearFault moves each lease that has read nothing to the oldest record that Kafka now has. It fails for any other
// fault.
func (s *scanner) clearFault(ctx context.Context, f fault) error {
	if f.err != nil {
		return fmt.Errorf("kafka: %w", f.err)
	}
	now, err := Offsets(ctx, s.cfg)
	if err != nil {
		return err
	}
	earliest, moved := map[partition]int64{}, false
	for _, p := range now {
		earliest[partition{p.Topic, p.Partition}] = p.Earliest
	}
	for l, i := range s.unread {
		switch log, at := &s.logs[i], l.progress().offset; {
		case earliest[l.partition] <= at:
		case at > log.Earliest:
			return fmt.Errorf("kafka: records of %v were removed while it was being read: try again", l)
		default:
			log.Earliest, moved = min(earliest[l.partition], log.Latest), true
			s.advance(batch{lease: l, next: log.Earliest})
		}
	}
	if !moved {
		return errors.New("kafka: a topic was truncated or re-created while it was being read: try again")
	}
	return nil
}
