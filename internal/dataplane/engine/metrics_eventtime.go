package engine

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/dataplane/keyed"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// readingFor is how long a partition counts as being read after its last value.
const readingFor = 10 * time.Second

// eventTimeLevel is what a task publishes about its event time. Its zero value means that there has been no watermark.
type eventTimeLevel struct {
	at, newest   time.Time
	movedAt      time.Duration
	longestStill time.Duration // the longest time between two moves
	ackedAtMove  uint64

	reason     topov1.HoldReason
	partition  string
	producedAt time.Duration // when the partition last produced a value, or zero
	heldSince  time.Duration // since when the task has been holding event time back
}

// wallTime converts an event time. It returns the zero time for noTime.
func wallTime(at int64) time.Time {
	if at == noTime {
		return time.Time{}
	}
	return time.Unix(0, at).UTC()
}

func optionalTimestamp(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

// moveEventTime records the task's event time, which may be unchanged.
func (c *counters) moveEventTime(at int64, now time.Duration) {
	e := &c.eventTime
	if at == endOfTime || wallTime(at).Equal(e.at) {
		return
	}
	if !e.at.IsZero() {
		e.longestStill = max(e.longestStill, now-e.movedAt)
	}
	e.at, e.movedAt, e.ackedAtMove = wallTime(at), now, c.acked
}

// publishWatermark records, for reports, the watermark that the task has sent and the partition that holds it back.
func (s *spoutTask[T, ID]) publishWatermark(least sourcePartition, newest int64) {
	l, e := s.ledger, &s.count.eventTime
	s.count.moveEventTime(s.sentWatermark.at, s.clock)
	e.newest, e.partition, e.producedAt = wallTime(newest), least.name, 0
	if least.idleState != nil {
		e.producedAt = least.producedAt
	}
	switch {
	case l.ended:
		s.count.moveEventTime(newest, s.clock)
		e.reason, e.partition, e.producedAt = topov1.HoldReason_HOLD_REASON_ENDED, "", 0
	case l.interrupted:
		e.reason = topov1.HoldReason_HOLD_REASON_INTERRUPTED
	case least.idleState == nil:
		e.reason, e.heldSince = topov1.HoldReason_HOLD_REASON_IDLE, s.clock
	case s.instance.CaughtUp == nil:
		e.reason = topov1.HoldReason_HOLD_REASON_SILENT
	case least.caughtUp:
		// Between two back-offs of an outage, a spout can seem caught up for a moment. That does not reset heldSince.
		if since := least.idleAt - l.idleAfter; e.reason != topov1.HoldReason_HOLD_REASON_INTERRUPTED || since < s.clock {
			e.heldSince = max(e.heldSince, since)
		}
		e.reason = topov1.HoldReason_HOLD_REASON_CAUGHT_UP
	default:
		e.reason = topov1.HoldReason_HOLD_REASON_NOT_CAUGHT_UP
	}
	s.publish(s.clock)
}

// publishEventTime records the bolt's event time for reports.
func (b *Bolt) publishEventTime(now time.Duration) {
	e := &b.count.eventTime
	b.count.moveEventTime(b.state.now(nil), now)
	switch {
	case !b.heldBack():
		e.reason = topov1.HoldReason_HOLD_REASON_UNSPECIFIED
	case e.reason == topov1.HoldReason_HOLD_REASON_UNSPECIFIED:
		e.reason, e.heldSince = topov1.HoldReason_HOLD_REASON_PENDING_INPUT, now
	}
}

func (e eventTimeLevel) report(t *Task, now time.Duration) *topov1.EventTime {
	r := &topov1.EventTime{
		Time: optionalTimestamp(e.at), Newest: optionalTimestamp(e.newest), StillSeconds: (now - e.movedAt).Seconds(),
		LongestStillSeconds: e.longestStill.Seconds(),
		HasTimers:           slices.ContainsFunc(t.component.States, func(s *keyed.Spec) bool { return s.Kind == keyed.EventTimers }),
	}
	reason := e.reason
	switch {
	case reason == topov1.HoldReason_HOLD_REASON_UNSPECIFIED && !t.component.IsSpout():
		return r
	case reason == topov1.HoldReason_HOLD_REASON_UNSPECIFIED: // the spout has not been built yet
		reason = topov1.HoldReason_HOLD_REASON_INTERRUPTED
	case reason != topov1.HoldReason_HOLD_REASON_INTERRUPTED && e.producedAt != 0 && now-e.producedAt < readingFor:
		reason = topov1.HoldReason_HOLD_REASON_READING
	}
	r.Holder = &topov1.EventTimeHolder{
		Component: t.component.Name, Task: uint32(t.index), Reason: reason, Partition: e.partition,
		HoldingSeconds: (now - e.heldSince).Seconds(),
	}
	if e.partition != "" {
		r.Holder.SilentSeconds = (now - e.producedAt).Seconds()
	}
	return r
}

// growth records when a counter last grew, to the precision of the interval between reports.
type growth struct {
	count uint64
	at    time.Time
}

// secondsSince takes the counter's present value, and returns the time since it last grew. It returns nil while the
// counter is zero.
func (g *growth) secondsSince(count uint64) *float64 {
	if count == 0 {
		return nil
	}
	if count > g.count {
		g.count, g.at = count, time.Now()
	}
	return new(time.Since(g.at).Seconds())
}
