package window

import (
	"errors"
	"fmt"
	"time"

	"github.com/topo/topo/topology"
)

const (
	maxSize = 3660 * 24 * time.Hour
	// maxOverlap is how many windows one value may be in. Each window emits a result, even for a key seen only once.
	maxOverlap = 1_000_000
	maxCount   = 1 << 40
)

type kind int

const (
	byTime kind = iota + 1
	bySession
	byCount
)

// Shape says how a key's values are cut into windows. Its durations are whole milliseconds, up to ten years.
//
// The name of the bolt's state is derived from the shape. A program with a different shape therefore refuses to start
// from the old checkpoint, unless it has [topology.Forget] for the bolt.
type Shape struct {
	kind            kind
	size, step      int64 // nanoseconds or values; a session's gap is both
	offset, timeout time.Duration
}

// Tumbling windows follow each other without overlap. They start at multiples of the size since 1970, in UTC.
func Tumbling(size time.Duration) Shape { return Sliding(size, size) }

// Sliding windows start at each multiple of the step since 1970, which is at most the size and need not divide it.
func Sliding(size, step time.Duration) Shape {
	return Shape{kind: byTime, size: int64(size), step: int64(step)}
}

// Session windows hold values that are less than the gap apart. Each starts at its first value, and ends one gap after
// its last.
func Session(gap time.Duration) Shape {
	return Shape{kind: bySession, size: int64(gap), step: int64(gap)}
}

// TumblingCount windows hold size values each.
func TumblingCount(size int) Shape { return SlidingCount(size, size) }

// SlidingCount emits a key's last size values after every step values. Its first windows are thus shorter.
// Without a [Shape.Timeout], it keeps every key for ever.
func SlidingCount(size, step int) Shape {
	return Shape{kind: byCount, size: int64(size), step: int64(step)}
}

// Offset moves the starts of [Tumbling] or [Sliding] windows. Days in UTC+8 are
//
//	window.Tumbling(24 * time.Hour).Offset(-8 * time.Hour)
func (s Shape) Offset(d time.Duration) Shape {
	s.offset = d
	return s
}

// Timeout is for windows by count. When a key has had no value for d, in processing time, its partial window is
// emitted, and the key starts again from zero.
func (s Shape) Timeout(d time.Duration) Shape {
	s.timeout = d
	return s
}

func (s Shape) check(clock topology.Clock) error {
	switch {
	case s.kind == 0:
		return errors.New("its window.Shape is zero: make one with Tumbling, Sliding, Session or their like")
	case s.offset != 0 && s.kind != byTime:
		return errors.New("Offset is for Tumbling and Sliding windows")
	case s.offset%time.Millisecond != 0:
		return fmt.Errorf("the windows' offset is %s: use whole milliseconds", s.offset)
	case s.timeout != 0 && s.kind != byCount:
		return errors.New("Timeout is for windows by count")
	case s.kind == byCount && clock == topology.EventTime:
		return errors.New("windows by count take values as they arrive: use window.Keyed, not window.Timed")
	case s.kind == byCount && (min(s.size, s.step) < 1 || s.size > maxCount):
		return fmt.Errorf("windows of %d values, every %d, are out of range: use 1 to %d", s.size, s.step, maxCount)
	}
	durations := []time.Duration{time.Duration(s.size), time.Duration(s.step)}
	if s.kind == byCount {
		durations = nil
	}
	if s.timeout != 0 {
		durations = append(durations, s.timeout)
	}
	for _, d := range durations {
		if d <= 0 || d > maxSize || d%time.Millisecond != 0 {
			return fmt.Errorf("%s is no duration for windows: use whole milliseconds up to ten years, such as 5*time.Second", d)
		}
	}
	switch {
	case s.step > s.size:
		return errors.New("the windows' step is longer than their size, so some values would be in none: " +
			"give the size first")
	case s.kind == byTime && s.size/s.step > maxOverlap:
		return fmt.Errorf("each value would be in %d windows, and the limit is %d: use a longer step", s.size/s.step, maxOverlap)
	}
	return nil
}

// name returns the name of the bolt's state, which is a stored format. It includes every parameter that gives the state
// its meaning.
func (s Shape) name() string {
	size, step := time.Duration(s.size), time.Duration(s.step)
	switch s.kind {
	case bySession:
		return "session-" + size.String()
	case byCount:
		return fmt.Sprintf("count-%d-%d", s.size, s.step)
	}
	name := fmt.Sprintf("sliding-%s-%s", size, step)
	if size == step {
		name = "tumbling-" + size.String()
	}
	if step > 0 && s.offset%step != 0 {
		name += "-" + time.Duration(s.grid().offset).String()
	}
	return name
}

// grid is a row of windows along an axis of time or of values. They start at offset, plus any multiple of step.
//
// The starts and the ends of the windows cut the axis into panes, at most two for each step. So a value is in one pane,
// and a window is a run of whole panes.
type grid struct{ size, step, offset int64 }

func (s Shape) grid() grid {
	if s.kind == byCount { // windows by count end at multiples of the step
		return grid{s.size, s.step, -s.size}
	}
	return grid{s.size, s.step, mod(int64(s.offset), max(s.step, 1))}
}

func (g grid) tumbles() bool { return g.size == g.step }

// pane returns the start of the pane that holds a point.
func (g grid) pane(at int64) int64 {
	return at - min(mod(at-g.offset, g.step), mod(at-g.offset-g.size, g.step))
}

// firstEnd returns the end of the first window that holds a point.
func (g grid) firstEnd(at int64) int64 { return at - mod(at-g.offset-g.size, g.step) + g.step }

// nextStart returns the start of the window that follows the one with the given end.
func (g grid) nextStart(end int64) int64 { return end + g.step - g.size }

// mod is the remainder that is never negative.
func mod(a, b int64) int64 {
	a %= b
	if a < 0 {
		return a + b
	}
	return a
}
