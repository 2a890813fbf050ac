package recovery

import (
	"math"
	"time"

	"github.com/topo/topo/internal/dataplane/checkpoint"
	"github.com/topo/topo/internal/dataplane/engine"
)

// eventTimes returns the event time that each bolt goes on from, which is the latest of its tasks'.
//
// The end of the input fires all timers, and leaves event time at the last, so that a later run emits no window twice.
// But that timer may be of one record with a wrong time, and all that the later run reads would then be late. So if
// the spouts have seen such a record, the end of the input moves event time only as far as the trusted ones reach.
func eventTimes(components []*engine.Component, notes []note, sources map[string]map[string]checkpoint.Position) map[string]int64 {
	extents := map[string]timeExtent{}
	for _, c := range components { // each follows those that it reads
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
	for _, n := range notes {
		c := n.Cut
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

// timeExtent is how far the times above a component go, or math.MinInt64 where there are none.
type timeExtent struct {
	trusted, outlier int64
	reach            time.Duration // the longest of the bolts on the way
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
	const ordinary = time.Minute // a last record that is only so far ahead is more likely right than wrong
	trusted := time.Unix(0, e.trusted)
	if e.trusted == math.MinInt64 || time.Unix(0, e.outlier).Sub(trusted) <= ordinary {
		return math.MaxInt64
	}
	return engine.Nanos(trusted.Add(e.reach))
}
