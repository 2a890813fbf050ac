package engine

import (
	"cmp"
	"fmt"
	"math"
	"time"
)

// Event times are nanoseconds since 1970. These two stand for none yet, and for the end of the input.
const (
	noTime    = math.MinInt64
	endOfTime = math.MaxInt64
)

const (
	watermarkEvery   = 100 * time.Millisecond
	defaultIdleAfter = 30 * time.Second
	// maxLead is how far past the clock an event time may be and still move a watermark. One wild time would otherwise
	// make all later records late, for good.
	maxLead = time.Hour
)

// Nanos returns t as an event time. Times beyond the years 1678 to 2262 become the first or the last that there is.
func Nanos(t time.Time) int64 { return min(max(int64(t.Sub(time.Unix(0, 0))), noTime+1), endOfTime-1) }

// events is the part of a ledger that follows event time.
type events[T any] struct {
	timeOf           func(T) time.Time // nil if the spout has no watermarks
	delay, idleAfter time.Duration

	// listened is how long the task has been ready for values. Back-pressure makes no partition idle.
	listened  time.Duration
	listening bool
	lastRound time.Duration
	horizon   int64
	tellAt    time.Duration
	allIdle   bool
	ended     bool
}

func newEvents[T any](c *Component) events[T] {
	timeOf, _ := c.TimeOf.(func(T) time.Time)
	return events[T]{timeOf: timeOf, delay: c.Delay, idleAfter: cmp.Or(c.IdleAfter, defaultIdleAfter)}
}

// startRound reads the clocks, once for many values.
func (e *events[T]) startRound(now time.Duration) {
	if e.listening {
		e.listened += now - e.lastRound
	}
	e.lastRound, e.horizon = now, time.Now().Add(maxLead).UnixNano()
}

// observe notes the time of the value that has just been admitted.
func (l *ledger[T, ID]) observe(v T) {
	if l.allIdle { // as after an outage, from which the first partition to return must not run away with the time
		l.allIdle = false
		for _, p := range l.partitions {
			p.heardAt = l.listened
		}
	}
	p, t := l.last, l.timeOf(v)
	p.heardAt = l.listened
	switch at := Nanos(t); {
	case t.IsZero():
	case at > l.horizon:
		l.task.noteError(fmt.Errorf("position %d of %s has the time %s, which is over an hour ahead of this host's clock "+
			"and does not move the watermark", p.Next, p.name, t.Format(time.RFC3339)))
	case at > p.Latest || p.Latest == 0:
		p.Latest = at
	}
}

func (s *spoutTask[T, ID]) tellWatermark() {
	l := s.ledger
	if l.timeOf == nil || !l.resumed || s.aligning() {
		return
	}
	l.tellAt = s.clock + watermarkEvery
	all := newConfluence()
	all.add(watermark{at: noTime, state: sourceIdle}) // for a task with no partition
	for _, p := range l.partitions {
		m := watermark{at: noTime}
		if l.allIdle || p.Next < 0 || l.listened-p.heardAt >= l.idleAfter {
			m.state = sourceIdle
		}
		if p.Latest != 0 && p.Latest > noTime+int64(l.delay) {
			m.at = p.Latest - int64(l.delay)
		}
		all.add(m)
	}
	m := all.result()
	if l.allIdle = m.state == sourceIdle; l.ended {
		m = watermark{at: endOfTime}
	}
	s.sendWatermark(m)
}
