package window

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/topo/topo/internal/base/opaque"
	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/topology"
)

// maxLead is how far ahead of the clock a value's time may be. It equals the limit for times that move watermarks. A
// window further ahead would hold its memory until then or, at the end of the input, push event time there permanently.
const maxLead = time.Hour

// firstTime is the earliest time of a value. With maxSize, it keeps the bounds of all windows within int64 nanoseconds.
var firstTime = time.Date(1700, time.January, 1, 0, 0, 0, 0, time.UTC)

// lastTestTime replaces the limit of maxLead under topotest, whose clock in the year 2000 says nothing about the values.
var lastTestTime = time.Date(2200, time.January, 1, 0, 0, 0, 0, time.UTC)

// Source is a [topology.Stream], or a [topology.Merge] of several. Windows group their input by key, so the groupings
// in a Merge have no effect.
type Source[T any] interface{ Streams() []topology.Stream[T] }

// Input is a source, with the key and the clock by which it is windowed.
type Input[T any, K comparable] struct {
	streams []topology.Stream[T]
	key     func(T) K
	timeOf  func(T) time.Time // nil for processing time
	// results is set if the values are the results of other windows. Their times can be ahead of the clock, because the
	// end of the input closes all windows.
	results  bool
	dropLate bool
	err      error
}

// Keyed windows each key's values as they arrive: by processing time, or by count. Keys are as in [topology.Fields].
// For one window over all values, give them all one key.
func Keyed[T any, K comparable](s Source[T], key func(T) K) Input[T, K] {
	return Input[T, K]{streams: s.Streams(), key: key}
}

// Timed is like [Keyed], for event-time windows, which use the values' own times whatever their order of arrival. Each
// stream needs an upstream spout with [topology.Watermarks], which decide when a window is complete.
//
// A value becomes a dead letter if its time is zero, before the year 1700, or over an hour ahead of the clock. So does
// one that comes after its window has closed, unless a bolt reads [Output.Late] or the input has [Input.DropLate].
func Timed[T any, K comparable](s Source[T], key func(T) K, timeOf func(T) time.Time) Input[T, K] {
	in := Input[T, K]{streams: s.Streams(), key: key, timeOf: timeOf}
	_, in.results = any(new(T)).(interface{ isResult() })
	switch {
	case timeOf == nil:
		in.err = errors.New("window.Timed has no function for the time: give one, or use window.Keyed")
	case slices.ContainsFunc(in.streams, lacksWatermarks[T]):
		in.err = fmt.Errorf("its input of %s goes by event time, which needs topology.Watermarks on a spout above each stream",
			reflect.TypeFor[T]())
	}
	return in
}

// lacksWatermarks reports whether no spout with watermarks feeds s. Event time does not wait for such a stream.
func lacksWatermarks[T any](s topology.Stream[T]) bool {
	stream := *opaque.In(&s)
	return stream == nil || stream.Owner == nil || !stream.Owner.Timed()
}

// isRead reports whether a bolt subscribes to s. The answer is final once the topology runs.
func isRead[T any](s topology.Stream[T]) bool {
	stream := *opaque.In(&s)
	return stream != nil && stream.Read
}

// DropLate returns an input whose late values are discarded if nothing reads their stream, instead of becoming dead
// letters. The counter late_values still counts them.
func (in Input[T, K]) DropLate() Input[T, K] {
	in.dropLate = true
	return in
}

// byKey returns the input of the windowed bolt.
func (in *Input[T, K]) byKey() topology.Input[T] {
	inputs := make([]topology.Input[T], len(in.streams))
	for i, s := range in.streams {
		inputs[i] = topology.Fields(s, in.key)
	}
	return topology.Merge(inputs...)
}

func (in *Input[T, K]) clock() topology.Clock {
	if in.timeOf != nil {
		return topology.EventTime
	}
	return topology.ProcessingTime
}

// eventTime returns a value's time, or an error if the time is implausible. horizon caches the latest plausible time,
// so that the clock is read only for a value beyond it.
func (in *Input[T, K]) eventTime(c *topology.Context, v T, horizon *time.Time) (int64, error) {
	at := in.timeOf(v)
	if at.After(*horizon) {
		*horizon = time.Now().Add(maxLead).Round(0)
		if engine.Rehearsed(c.Context()) {
			*horizon = lastTestTime
		}
	}
	switch {
	case at.IsZero():
		return 0, errors.New("the value has no time, and so belongs in no window")
	case at.Before(firstTime):
		return 0, fmt.Errorf("the value's time, %s, is before the year 1700", at.Format(time.RFC3339))
	case at.After(*horizon) && !in.results:
		return 0, fmt.Errorf("the value's time, %s, is over an hour ahead of this host's clock: check its unit and zone",
			at.Format(time.RFC3339))
	}
	return at.UnixNano(), nil
}
