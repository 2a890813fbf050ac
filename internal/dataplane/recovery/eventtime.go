package recovery

import (
	"math"
	"time"

	"github.com/topo/topo/internal/dataplane/checkpoint"
	"github.com/topo/topo/internal/dataplane/engine"
)

// eventTimes returns the event time from which each bolt resumes, which is the latest among its tasks.
//
// The end of the input fires all timers, and leaves event time at the last one, so that a later run emits no window
// twice. But that timer may come from a single record with an implausible timestamp, which would make everything that
// the later run reads late. So if the spouts have seen such a record, the end of the input advances event time only as
// far as the timers of trusted records reach.
func eventTimes(components []*engine.Component, messages []message, sources map[string]map[string]checkpoint.Position) map[string]int64 {
	extents := map[string]timeExtent{}
	for _, c := range components { // components are in topological order
		extent := timeExtent{trusted: math.MinInt64, outlier: math.MinInt64, reach: c.TimerReach}
		for _, p := range sources[c.Name] {
			extent.add(timeExtent{trusted: orNone(p.Latest), outlier: orNone(p.Outlier)})
		}
		for _, in := range c.Inputs {
			if in.From.Owner.Timed() {
				extent.add(extents[in.From.Owner.Name])
			}
		}
		extents[c.Name] = extent
	}

	times := map[string]int64{}
	for _, msg := range messages {
		c := msg.Cut
		if c.Watermark == nil {
			continue
		}
		at := max(min(*c.Watermark, extents[c.Component].limit()), min(*c.Watermark, c.BeforeEnd))
		if latest, known := times[c.Component]; !known || at > latest {
			times[c.Component] = at
		}
	}
	return times
}

// timeExtent has the highest trusted and untrusted times upstream of a component. Each is math.MinInt64 if there is
// none.
type timeExtent struct {
	trusted, outlier int64
	reach            time.Duration // the longest TimerReach of the bolts on the way
}

func orNone(at int64) int64 {
	if at == 0 {
		return math.MinInt64
	}
	return at
}

func (e *timeExtent) add(other timeExtent) {
	*e = timeExtent{max(e.trusted, other.trusted), max(e.outlier, other.outlier), max(e.reach, other.reach)}
}

// limit is how far the end of the input may move event time.
func (e timeExtent) limit() int64 {
	const ordinary = time.Minute // a last record no further ahead than this is probably right
	trusted := time.Unix(0, e.trusted)
	if e.trusted == math.MinInt64 || time.Unix(0, e.outlier).Sub(trusted) <= ordinary {
		return math.MaxInt64
	}
	return engine.Nanos(trusted.Add(e.reach))
}
