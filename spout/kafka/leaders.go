package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// An extent is where a partition's log begins and ends, as its leader gave it after askedAt.
type extent struct {
	end     int64 // as the reader sees the log: by default, before the first open transaction
	high    int64 // one past the newest offset, whether or not its transaction has ended; noOffset if it is not known
	askedAt time.Time
	topicID string // from the survey before

	whole  bool  // it has the rest too
	first  int64 // the oldest offset that Kafka still has
	atTime int64 // of the first record at the configured start time or later; negative if there is none
}

// A leaderError says that a partition's leader gave no offset.
type leaderError struct {
	partition partition
	cause     error
}

func (e leaderError) Error() string {
	return fmt.Sprintf("cannot get the offsets of %v from its leader: %v", e.partition, e.cause)
}

var errNoAnswer = errors.New("it does not answer")

// offsets asks the partitions' leaders for an offset each, and returns those that it gets. The error is of one that it
// does not. For a time that no record has reached, the offset is -1.
func (c *client) offsets(
	ctx context.Context, partitions []partition, spec rdkafka.OffsetSpec, isolation rdkafka.IsolationLevel,
) (map[partition]int64, error) {
	offsets := make(map[partition]int64, len(partitions))
	if len(partitions) == 0 {
		return offsets, nil
	}
	request := make(map[rdkafka.TopicPartition]rdkafka.OffsetSpec, len(partitions))
	for _, p := range partitions {
		request[p.at(0)] = spec
	}
	reply, err := c.admin.ListOffsets(ctx, request,
		rdkafka.SetAdminIsolationLevel(isolation), rdkafka.SetAdminRequestTimeout(callTimeout))
	least := int64(0)
	if spec >= 0 {
		least = -1
	}
	causes := map[partition]error{}
	for tp, info := range reply.ResultInfos {
		// If its leader cannot be reached, librdkafka gives a partition no error, and the offset -1001.
		if info.Error.Code() != rdkafka.ErrNoError {
			causes[partitionOf(tp)] = info.Error
		} else if int64(info.Offset) >= least {
			offsets[partitionOf(tp)] = int64(info.Offset)
		}
	}
	for _, p := range partitions {
		if _, ok := offsets[p]; !ok {
			return offsets, leaderError{p, cmp.Or(err, causes[p], errNoAnswer)}
		}
	}
	return offsets, nil
}

// extents returns the whole extents of some partitions, and just the ends of others, with their high offsets if withHigh
// is set. It leaves out those whose leader fails to answer, and its error is of the first such.
func (c *client) extents(ctx context.Context, cfg Config, whole, ends []partition, withHigh bool) (map[partition]extent, error) {
	askedAt := time.Now()
	var failure error
	ask := func(partitions []partition, spec rdkafka.OffsetSpec, isolation rdkafka.IsolationLevel) map[partition]int64 {
		offsets, err := c.offsets(ctx, partitions, spec, isolation)
		failure = cmp.Or(failure, err)
		whole = slices.DeleteFunc(slices.Clone(whole), func(p partition) bool { _, ok := offsets[p]; return !ok })
		return offsets
	}
	first := ask(whole, rdkafka.EarliestOffsetSpec, rdkafka.IsolationLevelReadUncommitted)
	wantHigh := whole
	if withHigh {
		wantHigh = slices.Concat(whole, ends)
	}
	high := ask(wantHigh, rdkafka.LatestOffsetSpec, rdkafka.IsolationLevelReadUncommitted)
	end := ask(slices.Concat(whole, ends), rdkafka.LatestOffsetSpec, cfg.isolation())
	var atTime map[partition]int64
	if cfg.Start.from == fromTime { // after the ends: if no record has reached the time, then none before those ends has
		atTime = ask(whole, rdkafka.NewOffsetSpecForTimestamp(cfg.Start.time.UnixMilli()), cfg.isolation())
	}

	extents := make(map[partition]extent, len(end))
	for p, offset := range end {
		e := extent{end: offset, high: noOffset, askedAt: askedAt}
		if h, ok := high[p]; ok {
			e.high = h
		}
		extents[p] = e
	}
	for _, p := range whole {
		extents[p] = extent{end: end[p], askedAt: askedAt, whole: true, first: first[p], high: high[p], atTime: atTime[p]}
	}
	return extents, failure
}

// leaders are a member's questions to the leaders of its partitions. Each leader is asked by itself, so that one which
// is away delays no other's partitions.
type leaders struct {
	asked map[int32]*errand[map[partition]extent]
	away  map[int32]error // those whose last answer failed
}

// askLeaders returns the extents that have come within wait: whole ones for the partitions that need a position, and
// the ends of the others. Its error is of some leader that is away.
func (m *member) askLeaders(wait time.Duration) (map[partition]extent, error) {
	type share struct{ whole, ends []partition }
	shares := map[int32]share{}
	for _, p := range m.wanted() {
		id, led := m.survey.leaders[p]
		if !led {
			continue
		}
		s := shares[id]
		if l := m.leases[p]; l == nil || l.fault.Load() != nil {
			s.whole = append(s.whole, p)
		} else {
			s.ends = append(s.ends, p)
		}
		shares[id] = s
	}
	maps.DeleteFunc(m.leaders.away, func(id int32, _ error) bool { _, leads := shares[id]; return !leads })

	extents := map[partition]extent{}
	collect := func(id int32, deadline time.Time) {
		e := m.leaders.asked[id]
		if !e.doneBy(deadline) {
			return
		}
		delete(m.leaders.asked, id)
		delete(m.leaders.away, id)
		maps.Copy(extents, e.result)
		if _, leads := shares[id]; leads && e.err != nil {
			m.leaders.away[id] = e.err
		}
	}
	for id := range m.leaders.asked {
		collect(id, time.Time{})
	}
	c, topics := m.client, m.survey.topics
	maps.DeleteFunc(shares, func(id int32, _ share) bool { return m.leaders.asked[id] != nil })
	for id, s := range shares {
		m.leaders.asked[id] = sendErrand(c, func(ctx context.Context) (map[partition]extent, error) {
			found, err := c.extents(ctx, m.cfg, s.whole, s.ends, m.timed.Load())
			for p, e := range found {
				e.topicID = topics[p.topic].ID
				found[p] = e
			}
			return found, err
		})
	}
	deadline := time.Now().Add(wait)
	for id := range shares {
		collect(id, deadline)
	}
	if len(m.leaders.away) == 0 {
		return extents, nil
	}
	return extents, m.leaders.away[slices.Min(slices.Collect(maps.Keys(m.leaders.away)))]
}
