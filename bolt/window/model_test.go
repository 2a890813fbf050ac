package window_test

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/topo/topo/bolt/window"
)

// model is the definition of a shape. It sees all of a key's events at once, and tries every window against each.
type model struct {
	Kind                        string
	Size, Step, Offset, Timeout int // seconds, or events
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

func (m model) shape() window.Shape {
	switch m.Kind {
	case "tumbling":
		return window.Tumbling(seconds(m.Size)).Offset(seconds(m.Offset))
	case "sliding":
		return window.Sliding(seconds(m.Size), seconds(m.Step)).Offset(seconds(m.Offset))
	case "session":
		return window.Session(seconds(m.Size))
	case "tumbling count":
		return window.TumblingCount(m.Size).Timeout(seconds(m.Timeout))
	default:
		return window.SlidingCount(m.Size, m.Step).Timeout(seconds(m.Timeout))
	}
}

type modelWindow struct {
	key        string
	start, end time.Time
	events     []event
}

// windows takes events in their order of arrival.
func (m model) windows(events []event) (all []modelWindow) {
	byKey := map[string][]event{}
	for _, e := range events {
		byKey[e.Key] = append(byKey[e.Key], e)
	}
	for key, events := range byKey {
		cut := m.counts
		switch m.Kind {
		case "tumbling", "sliding":
			cut = m.periods
		case "session":
			cut = m.sessions
		}
		for _, w := range cut(events) {
			w.key = key
			all = append(all, w)
		}
	}
	return all
}

// starts returns the seconds since 1970 at which the windows that hold a time start, the earliest first.
func (m model) starts(t time.Time) (starts []int64) {
	for start := t.Unix() - int64(m.Size) + 1; start <= t.Unix(); start++ {
		if (start-int64(m.Offset))%int64(m.Step) == 0 {
			starts = append(starts, start)
		}
	}
	return starts
}

func (m model) periods(events []event) (all []modelWindow) {
	// Events that are in just the same windows keep their order of arrival.
	slices.SortStableFunc(events, func(a, b event) int { return slices.Compare(m.starts(a.Time), m.starts(b.Time)) })
	members := map[int64][]event{}
	for _, e := range events {
		for _, start := range m.starts(e.Time) {
			members[start] = append(members[start], e)
		}
	}
	for start, events := range members {
		all = append(all, modelWindow{start: time.Unix(start, 0), end: time.Unix(start+int64(m.Size), 0), events: events})
	}
	return all
}

func (m model) sessions(events []event) (all []modelWindow) {
	gap := seconds(m.Size)
	for _, e := range slices.SortedFunc(slices.Values(events), func(a, b event) int { return a.Time.Compare(b.Time) }) {
		if len(all) == 0 || !e.Time.Before(all[len(all)-1].end) {
			all = append(all, modelWindow{start: e.Time})
		}
		all[len(all)-1].end = e.Time.Add(gap)
	}
	slices.SortStableFunc(events, func(a, b event) int { return cmp.Compare(m.starts(a.Time)[0], m.starts(b.Time)[0]) })
	for i, w := range all {
		for _, e := range events {
			if !e.Time.Before(w.start) && e.Time.Before(w.end) {
				all[i].events = append(all[i].events, e)
			}
		}
	}
	return all
}

func (m model) counts(events []event) (all []modelWindow) {
	var run []event // since the last timeout
	for i, e := range events {
		run = append(run, e)
		timesOut := m.Timeout > 0 && (i == len(events)-1 || events[i+1].Time.Sub(e.Time) >= seconds(m.Timeout))
		if missing := (m.Step - len(run)%m.Step) % m.Step; missing == 0 || timesOut {
			all = append(all, modelWindow{events: run[max(0, len(run)+missing-m.Size):]})
		}
		if timesOut {
			run = nil
		}
	}
	return all
}

// isLate reports whether an event of the given time is late at a watermark.
func (m model) isLate(t, watermark time.Time) bool {
	if m.Kind == "session" {
		return t.Before(watermark)
	}
	return !time.Unix(m.starts(t)[0]+int64(m.Size), 0).After(watermark)
}

func (w modelWindow) line(value any) string { return line(w.key, w.start, w.end, value) }

func (w modelWindow) ids(wanted func(event) bool) (ids []int) {
	for _, e := range w.events {
		if wanted(e) {
			ids = append(ids, e.ID)
		}
	}
	return ids
}

func (w modelWindow) aggregated() []string {
	return []string{w.line(w.ids(func(event) bool { return true }))}
}

func (w modelWindow) joined(isRight func(event) bool) (lines []string) {
	left, right := w.ids(func(e event) bool { return !isRight(e) }), w.ids(isRight)
	if len(left) == 0 {
		left = []int{noID}
	}
	if len(right) == 0 {
		right = []int{noID}
	}
	for _, l := range left {
		for _, r := range right {
			lines = append(lines, w.line(pair(l, r)))
		}
	}
	return lines
}

// noID is the missing side of an outer join.
const noID = -1

func pair(left, right int) string { return fmt.Sprintf("(%d,%d)", left, right) }
