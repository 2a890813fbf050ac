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

	"github.com/topo/topo/topology"
)

// confirmFor is how long a reader trusts that its topics have not been re-created. See [reader.confirmed].
const confirmFor = 250 * time.Millisecond

// A stretch is a run of one partition's offsets that only grows, and so what a checkpoint knows as a partition. A
// re-created topic has another id. A log that has become shorter under one id starts another generation.
type stretch struct {
	partition
	topicID    string
	generation int
}

// stretchFormat is a stored format. Neither a topic's name nor its id holds a space.
const stretchFormat = "%s partition %d id %s generation %d"

func (s stretch) String() string {
	return fmt.Sprintf(stretchFormat, s.topic, s.index, s.topicID, s.generation)
}

// A mark says how far a stretch has been read.
type mark struct {
	stretch
	next int64
}

// marks are what a resumed member knows of the partitions that it has no lease for.
//
// Those of a topic that is gone are kept. It may only seem so, as from a broker that is behind or with the wrong
// brokers configured, and would then be counted a second time.
type marks map[partition][]mark

func parseMarks(saved map[string]int64) (marks, error) {
	all := marks{}
	for name, next := range saved {
		var s stretch
		if _, err := fmt.Sscanf(name, stretchFormat, &s.topic, &s.index, &s.topicID, &s.generation); err != nil {
			return nil, fmt.Errorf("kafka: the checkpoint has the partition %q, which is another kind of spout's: "+
				"give this one another name", name)
		}
		all.put(mark{s, next})
	}
	return all, nil
}

func (all marks) put(m mark) {
	others := slices.DeleteFunc(all[m.partition], func(o mark) bool { return o.stretch == m.stretch })
	all[m.partition] = append(others, m)
}

// latest returns where p is to be read in the topic with this id, and whether it has been read before.
func (all marks) latest(p partition, topicID string) (mark, bool) {
	for _, matches := range []func(a, b string) bool{func(a, b string) bool { return a == b }, sameTopic} {
		found := slices.DeleteFunc(slices.Clone(all[p]), func(m mark) bool { return !matches(m.topicID, topicID) })
		if len(found) > 0 {
			m := slices.MaxFunc(found, func(a, b mark) int { return cmp.Compare(a.generation, b.generation) })
			m.topicID = topicID
			return m, true
		}
	}
	return mark{stretch: stretch{partition: p, topicID: topicID}}, false
}

// resume takes the member out of its group for good, opens its share of the partitions where saved has them, and
// returns their positions. It comes before run.
func (m *member) resume(ctx context.Context, saved map[string]int64) (map[string]int64, error) {
	var err error
	if m.marks, err = parseMarks(saved); err != nil {
		return nil, topology.Permanent(err)
	}
	// With an instance id, a commit would be fenced by a predecessor that has kept its place in the group.
	outsider, err := newClient(m.cfg, "", m.log)
	if err != nil {
		return nil, err
	}
	m.client.close()
	m.client, m.joined = outsider, true

	if err = m.lookAtTopics(ctx); err == nil && saved == nil {
		err = m.seed(ctx)
	} else if err == nil {
		err = m.reopen(ctx, m.openable())
	}
	if m.reportConnection(err); m.failure != nil {
		return nil, m.failure
	}
	if err != nil {
		return nil, topology.Unavailable(fmt.Errorf("kafka: %w", m.client.monitor.Explain(err)))
	}
	m.publish()
	return m.positions(), nil
}

// positions returns the start of each partition in the member's share, and -1 for the stretches that those replace.
func (m *member) positions() map[string]int64 {
	own := map[string]int64{}
	for _, p := range m.wanted() {
		at, _ := m.marks.latest(p, m.survey.topics[p.topic].ID) // even without a leader, it holds event time back
		if l := m.leases[p]; l != nil {
			at = mark{l.cumulative.stretch, l.next()}
		}
		for _, old := range m.marks[p] {
			if sameTopic(old.topicID, at.topicID) {
				own[old.String()] = -1
			}
		}
		own[at.String()] = at.next
	}
	return own
}

// seed opens the partitions of the very first run, at the group's offsets or the configured start. It must see them
// all, since one that the first checkpoint lacks is read from its beginning.
func (m *member) seed(ctx context.Context) error {
	share := m.wanted()
	forbidden := m.cfg.Pattern == "" && len(m.survey.faults) > len(m.survey.missing)
	if forbidden && !m.cfg.StopAtEnd || len(m.openable()) < len(share) {
		return m.survey.problem()
	}
	if forbidden {
		m.fail(topology.Permanent(fmt.Errorf("kafka: %w", errors.Join(m.survey.faults...))))
	}
	if forbidden || len(share) == 0 {
		return nil
	}
	if err := m.open(ctx, share); err != nil {
		return err
	}
	for p, l := range m.leases {
		l.cumulative = newCumulative(mark{stretch{partition: p, topicID: l.topicID}, l.next()})
	}
	return nil
}

// reopen is open for a resumed member: a partition starts at its mark, or else at its beginning.
func (m *member) reopen(ctx context.Context, partitions []partition) error {
	b, err := m.bounds(ctx, partitions)
	if err != nil {
		return err
	}
	ends, err := m.readable(ctx, partitions, rdkafka.LatestOffsetSpec)
	if err != nil {
		return err
	}
	for _, p := range partitions {
		at, known := m.marks.latest(p, m.survey.topics[p.topic].ID)
		if at.next > b.high[p] {
			at.generation++
		}
		switch {
		case !known:
			at.next = b.first[p]
		case at.next > b.high[p] && at.topicID != noTopicID: // so it is the same topic, and all of it has been counted
			m.log.Warn("the position is past the end of the log, which was cut; going on from its end",
				"partition", p.String(), "offset", at.next, "end", b.high[p])
			at.next = b.high[p]
		default:
			at.next = m.withinLog(p, at.next, b)
		}
		l := m.newLease(p, ends[p])
		l.tracker, l.cumulative = newTracker(at.next), newCumulative(at)
		m.leases[p] = l
		m.log.Debug("reading a partition", "partition", p.String(), "offset", at.next)
	}
	return nil
}

// commitForLag makes the last commit of a resumed member. No run will start from it, so a failure is no error.
func (m *member) commitForLag() {
	if err := m.commit(); err != nil {
		m.log.Warn("the group's offsets stay behind the checkpoint", "error", err)
	}
	if len(m.leases) > 0 {
		m.reportLag()
	}
}

// cumulative takes the place of a tracker's list where an ack stands for all the records before it too.
type cumulative struct {
	stretch stretch
	name    string // of the stretch

	delivered, acked int64 // one past the last such record; under the lease's lock
}

func newCumulative(start mark) *cumulative {
	return &cumulative{stretch: start.stretch, name: start.String(), delivered: start.next, acked: start.next}
}

// safe returns the offset to commit, given the next one to read, which may lie behind offsets that hold no record.
func (c *cumulative) safe(next int64) int64 {
	if c.acked == c.delivered {
		return next
	}
	return c.acked
}

// confirmed reports whether the topics of a resumed reader's leases are still the ones that they were made for, and
// halts the reader if not.
//
// librdkafka follows a topic through its re-creation, at the old offsets. The member would notice only seconds later,
// and have the new topic read from its beginning, so what was delivered meanwhile would count twice.
func (r *reader) confirmed(ctx context.Context) bool {
	if time.Since(r.confirmedAt) < confirmFor {
		return true
	}
	ids := map[string]string{}
	for p, l := range r.unread {
		ids[p.topic] = l.cumulative.stretch.topicID
	}
	// The member's client, since on the reader's a question waits behind the fetches.
	now, err := (&surveyor{cfg: r.member.cfg, names: slices.Collect(maps.Keys(ids))}).survey(ctx, r.member.client)
	for topic, id := range ids {
		if t, exists := now.topics[topic]; err != nil || !exists || !sameTopic(t.ID, id) {
			r.halt(errOutOfRange) // the member's own survey reports the cause
			return false
		}
	}
	r.confirmedAt = time.Now()
	return true
}
