package engine

import (
	"fmt"
	"math"
	"time"

	"github.com/topo/topo/internal/dataplane/checkpoint"
)

// Event times are nanoseconds since 1970. These two mean that there is no time yet, and that the input has ended.
const (
	noTime    = math.MinInt64
	endOfTime = math.MaxInt64
)

const (
	watermarkEvery   = 100 * time.Millisecond
	defaultIdleAfter = 30 * time.Second
	// maxLead is how far past the clock an event time may be and still move a watermark.
	maxLead = time.Hour
)

// Nanos returns t as an event time. Times outside the years 1678 to 2262 are clamped.
func Nanos(t time.Time) int64 { return min(max(int64(t.Sub(time.Unix(0, 0))), noTime+1), endOfTime-1) }

// spoutTime is the part of a ledger that follows event time.
type spoutTime[T any] struct {
	timeOf func(T) time.Time // nil if the spout has no watermarks
	delay  time.Duration
	// scripted is set for a test's feed. Each timestamp is trusted at once, and a watermark follows each value.
	scripted bool

	horizon    int64         // a later timestamp is implausible
	stale      bool          // a value has come since the watermark was last computed
	computedAt time.Duration // when the watermark was last computed
	ended      bool

	idleness
}

// observe notes the time of the value that has just been admitted.
func (l *ledger[T, ID]) observe(v T) {
	p := l.last
	p.produced, l.stale = true, true
	t := l.timeOf(v)
	switch at := Nanos(t); {
	case t.IsZero():
	case l.scripted:
		p.progress().trust(at)
	case at > l.horizon:
		l.task.noteError(fmt.Errorf("position %d of %s has the time %s, which is over an hour ahead of this host's clock "+
			"and does not move the watermark", p.Next, p.name, t.Format(time.RFC3339)))
	default:
		p.progress().observe(at, l.delay)
	}
}

func (p *partition[ID]) progress() *progress { return (*progress)(&p.Progress) }

// watermarkOf returns the watermark of a partition with the given progress.
func (e *spoutTime[T]) watermarkOf(p checkpoint.Progress) int64 {
	if p.Latest == 0 || p.Latest <= noTime+int64(e.delay) {
		return noTime
	}
	return p.Latest - int64(e.delay)
}

// watchEventTime sends the watermark if it is due, and sets the alarm for the next watermark.
func (s *spoutTask[T, ID]) watchEventTime() {
	l := s.ledger
	if s.clock >= s.nextWatermarkAt() {
		s.updateWatermark()
	}
	if at := s.nextWatermarkAt(); at < never && !s.aligning() { // the end of an alignment wakes the task anyway
		s.setAlarm(at)
	}
	l.wasFull = s.slab.Len() >= s.reader.limit.tuples || s.tookBytes-s.acked.bytes >= s.reader.limit.bytes
}

// nextWatermarkAt returns when the watermark must next be computed, or never.
func (s *spoutTask[T, ID]) nextWatermarkAt() time.Duration {
	l := s.ledger
	switch {
	case l.stale && l.scripted:
		return s.clock
	case l.stale:
		return l.computedAt + watermarkEvery
	}
	return l.reviewAt
}

// updateWatermark merges the watermarks of the task's partitions, and sends the result.
func (s *spoutTask[T, ID]) updateWatermark() {
	l := s.ledger
	if l.timeOf == nil || !l.resumed || s.aligning() {
		return
	}
	s.clock = s.worker.now()
	state := s.reviewIdleness()
	l.computedAt, l.stale = s.clock, false
	l.confirmAcrossPartitions()

	least, newest := l.extremes()
	m := watermark{at: noTime, state: state} // noTime keeps the time of the last watermark
	switch {
	case l.ended:
		m = watermark{at: endOfTime}
	case state == sourceIdle:
		m.at = newest
	case least.idleState != nil:
		m.at = l.watermarkOf(least.Progress)
	}
	s.sendWatermark(m)
	s.publishWatermark(least, newest)
}

// extremes returns the non-idle partition with the lowest watermark, if there is one, and the highest watermark of all
// partitions.
func (l *ledger[T, ID]) extremes() (least sourcePartition, newest int64) {
	lowest, newest := int64(endOfTime), int64(noTime)
	for p := range l.sources() {
		at := l.watermarkOf(p.Progress)
		newest = max(newest, at)
		if !p.idle && (at < lowest || at == lowest && p.name < least.name) {
			least, lowest = p, at
		}
	}
	return least, newest
}

// confirmAcrossPartitions lets partitions confirm each other's last timestamps when they have nothing more to read. A
// sparse stream can be spread over so many partitions, or files, that none has enough values to confirm its own.
//
// A partition that event time has been waiting for must confirm its own timestamps, since it may be far behind the
// others.
func (l *ledger[T, ID]) confirmAcrossPartitions() {
	var unconfirmed, others []*progress
	for _, p := range l.partitions {
		switch {
		case p.Next < 0:
		case len(p.progress().unconfirmed()) > 0 && (l.ended || p.caughtUp && !p.awaited):
			unconfirmed = append(unconfirmed, p.progress())
		default:
			others = append(others, p.progress())
		}
	}
	if len(unconfirmed) > 0 {
		confirmTogether(unconfirmed, others, l.delay)
	}
}
