package kafka

import (
	"context"
	"math"
	"strings"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// topicIDPrefix begins the metadata of each commit. The topic's id follows, and then a space and the time of the
// commit. This is a stored format.
//
// Kafka keys offsets by the topic's name, and accepts one from a consumer that has not yet noticed that the topic was
// re-created. The id exposes such an offset even when it falls within the new log. A lease takes its id from a survey
// made before its position was chosen, so a race can only make a good offset look stale, and records repeat.
//
// The time makes each commit differ from the last, which tells [SetOffsets] that an idle member lives.
const topicIDPrefix = "topo:topic="

func commitMetadata(topicID string) *string {
	return new(topicIDPrefix + topicID + " " + time.Now().UTC().Format(time.RFC3339))
}

func metadataOf(commit rdkafka.TopicPartition) string {
	if commit.Metadata == nil {
		return ""
	}
	return *commit.Metadata
}

// ofAnotherIncarnation reports whether a commit is known to be of an earlier topic of the same name.
func ofAnotherIncarnation(commit rdkafka.TopicPartition, topicID string) bool {
	rest, ours := strings.CutPrefix(metadataOf(commit), topicIDPrefix)
	id, _, _ := strings.Cut(rest, " ")
	return ours && !sameTopic(id, topicID)
}

// bounds are the ends of some partitions' logs.
type bounds struct {
	first map[partition]int64 // the oldest offset that Kafka still has
	high  map[partition]int64 // one past the newest, whether or not its transaction has ended
}

func (m *member) bounds(ctx context.Context, partitions []partition) (b bounds, err error) {
	const all = rdkafka.IsolationLevelReadUncommitted
	if b.first, err = m.client.offsets(ctx, partitions, rdkafka.EarliestOffsetSpec, all); err != nil {
		return b, err
	}
	b.high, err = m.client.offsets(ctx, partitions, rdkafka.LatestOffsetSpec, all)
	return b, err
}

// readable asks for offsets as the reader sees the log: by default, it ends before the first open transaction.
func (m *member) readable(ctx context.Context, ps []partition, spec rdkafka.OffsetSpec) (map[partition]int64, error) {
	return m.client.offsets(ctx, ps, spec, m.cfg.isolation())
}

// open gives each of the partitions a lease.
func (m *member) open(ctx context.Context, partitions []partition) error {
	commits, err := m.client.groupOffsets(partitions)
	if err != nil {
		return err
	}
	b, err := m.bounds(ctx, partitions)
	if err != nil {
		return err
	}
	ends, err := m.readable(ctx, partitions, rdkafka.LatestOffsetSpec)
	if err != nil {
		return err
	}
	// After the ends: if no record has reached the time, then none before those ends has.
	var atTime map[partition]int64
	if m.cfg.Start.from == fromTime {
		spec := rdkafka.NewOffsetSpecForTimestamp(m.cfg.Start.time.UnixMilli())
		if atTime, err = m.readable(ctx, partitions, spec); err != nil {
			return err
		}
	}

	for _, commit := range commits {
		p := partitionOf(commit)
		l, start := m.newLease(p, ends[p]), b.first[p]
		switch {
		case ofAnotherIncarnation(commit, l.topicID):
			m.log.Warn("the group's offset is of a deleted topic; reading the new one from its beginning",
				"partition", p.String())
		case commit.Offset >= 0:
			l.committed = int64(commit.Offset)
			start = m.withinLog(p, l.committed, b)
		case m.baseline != nil && m.baseline.has(p, l.topicID):
			start, l.provisional = l.end, true
			if offset, ok := atTime[p]; ok && offset >= 0 {
				start = offset
			}
		}
		l.tracker = newTracker(start)
		m.leases[p] = l
		m.log.Debug("reading a partition", "partition", p.String(), "offset", start)
	}
	return nil
}

// newLease returns a lease that lacks only its start.
func (m *member) newLease(p partition, end int64) *lease {
	l := &lease{partition: p, topicID: m.survey.topics[p.topic].ID, stop: math.MaxInt64, committed: noOffset, end: end}
	if m.cfg.StopAtEnd {
		l.stop = end
	}
	return l
}

// withinLog returns offset if the log has it. If not, it says so and returns the log's beginning.
func (m *member) withinLog(p partition, offset int64, b bounds) int64 {
	first := b.first[p]
	switch {
	case offset < first:
		m.lost.Add(uint64(first - offset))
		m.log.Warn("Kafka removed records before they were read; going on from the earliest that it has",
			"partition", p.String(), "lost", first-offset, "from", offset, "to", first)
	case offset > b.high[p]:
		m.log.Warn("the position is past the end of the log, which was cut or re-created; reading from its beginning",
			"partition", p.String(), "offset", offset, "end", b.high[p])
	default:
		return offset
	}
	return first
}

// reposition moves every lease whose position has left the log. librdkafka does not say which one a fetch failed for.
func (m *member) reposition(ctx context.Context) error {
	partitions := m.reachable()
	positions := make(map[partition]int64, len(partitions))
	for _, p := range partitions {
		positions[p] = m.leases[p].next() // before the bounds, which a later position could rightly be past
	}
	b, err := m.bounds(ctx, partitions)
	if err != nil {
		return err
	}
	for p, was := range positions {
		l := m.leases[p]
		if m.resumed() && was > b.high[p] {
			m.drop(l) // for the next step to reopen
			continue
		}
		switch now := m.withinLog(p, was, b); {
		case now > was:
			l.skipTo(now)
		case now < was:
			l.close()
			m.leases[p] = &lease{
				partition: p, topicID: l.topicID, stop: l.stop, committed: l.committed, end: l.end, tracker: newTracker(now),
			}
			if m.cfg.StopAtEnd {
				m.leases[p].stop = b.high[p]
			}
		}
	}
	return nil
}
