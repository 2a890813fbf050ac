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

// A logRange is where a partition's log begins and ends, as its leader reported after askedAt.
type logRange struct {
	end     int64 // as the reader sees the log: by default, before the first open transaction
	high    int64 // one past the newest offset, whether or not its transaction has ended; noOffset if it is not known
	askedAt time.Time
	topicID string // from the snapshot that preceded the request

	whole  bool  // the fields below are set too
	first  int64 // the oldest offset that Kafka still has
	atTime int64 // of the first record at the configured start time or later; negative if there is none
}

// A leaderError says that a partition's leader returned no offset.
type leaderError struct {
	partition partition
	cause     error
}

func (e leaderError) Error() string {
	return fmt.Sprintf("cannot get the offsets of %v from its leader: %v", e.partition, e.cause)
}

var errNoAnswer = errors.New("it does not answer")

// offsets asks the partitions' leaders for one offset each, and returns the offsets that it receives. The error names
// one partition that has none. For a time that no record has reached, the offset is -1.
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

// logRanges returns the whole range for the partitions in whole, and only the end for those in ends. With withHigh, the
// latter also get their high watermark. Partitions whose leader does not answer are left out, and the error names the
// first.
func (c *client) logRanges(ctx context.Context, cfg Config, whole, ends []partition, withHigh bool) (map[partition]logRange, error) {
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
	// This request comes last, so that if no record has reached the time, none before the ends has either.
	if cfg.Start.from == fromTime {
		atTime = ask(whole, rdkafka.NewOffsetSpecForTimestamp(cfg.Start.time.UnixMilli()), cfg.isolation())
	}

	logRanges := make(map[partition]logRange, len(end))
	for p, offset := range end {
		e := logRange{end: offset, high: noOffset, askedAt: askedAt}
		if h, ok := high[p]; ok {
			e.high = h
		}
		logRanges[p] = e
	}
	for _, p := range whole {
		logRanges[p] = logRange{end: end[p], askedAt: askedAt, whole: true, first: first[p], high: high[p], atTime: atTime[p]}
	}
	return logRanges, failure
}

// leaders tracks a member's offset requests, by broker id. Each leader has its own request, so that an unreachable
// leader does not delay the partitions of the others.
type leaders struct {
	asked       map[int32]*asyncCall[map[partition]logRange]
	unreachable map[int32]error // the leaders whose last request failed
}

// askLeaders returns the log ranges that arrive within wait: whole ranges for the partitions that need a position, and
// only the ends for the others. The error is that of one unreachable leader.
func (m *member) askLeaders(wait time.Duration) (map[partition]logRange, error) {
	type share struct{ whole, ends []partition }
	shares := map[int32]share{}
	for _, p := range m.wanted() {
		id, led := m.snapshot.leaders[p]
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
	maps.DeleteFunc(m.leaders.unreachable, func(id int32, _ error) bool { _, leads := shares[id]; return !leads })

	logRanges := map[partition]logRange{}
	collect := func(id int32, deadline time.Time) {
		e := m.leaders.asked[id]
		if !e.doneBy(deadline) {
			return
		}
		delete(m.leaders.asked, id)
		delete(m.leaders.unreachable, id)
		maps.Copy(logRanges, e.result)
		if _, leads := shares[id]; leads && e.err != nil {
			m.leaders.unreachable[id] = e.err
		}
	}
	for id := range m.leaders.asked {
		collect(id, time.Time{})
	}
	c, topics := m.client, m.snapshot.topics
	maps.DeleteFunc(shares, func(id int32, _ share) bool { return m.leaders.asked[id] != nil })
	for id, s := range shares {
		m.leaders.asked[id] = startCall(c, func(ctx context.Context) (map[partition]logRange, error) {
			found, err := c.logRanges(ctx, m.cfg, s.whole, s.ends, m.usesEventTime.Load())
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
	if len(m.leaders.unreachable) == 0 {
		return logRanges, nil
	}
	return logRanges, m.leaders.unreachable[slices.Min(slices.Collect(maps.Keys(m.leaders.unreachable)))]
}
