package logtime

import (
	"slices"
	"time"
)

// A Mark gives the hint for a file's records from an offset up to the next
// mark. A time with no date takes the hint's date, and a time that occurs twice
// takes the hint's offset from UTC. A zero Hint means that there is no hint.
type Mark struct {
	Offset int64
	Hint   time.Time
}

// maxDisorder is how much earlier a record's time may be than the previous
// record's, before the clock is assumed to have gone back.
const maxDisorder = 10 * time.Minute

// ClockGoesBack returns the first moment between from and to at which the
// zone's clocks go back, and by how much. by is 0 if they do not.
func ClockGoesBack(zone *time.Location, from, to time.Time) (at time.Time, by time.Duration) {
	for from.Before(to) {
		_, end := from.In(zone).ZoneBounds()
		if end.IsZero() || end.After(to) {
			break
		}
		if shift := offsetAt(zone, end.Unix()-1) - offsetAt(zone, end.Unix()); shift > 0 && end.After(from) {
			return end, time.Duration(shift) * time.Second
		}
		if !end.After(from) { // as on the last day of a leap year, in a zone that is given by a rule
			end = from.Add(time.Hour)
		}
		from = end
	}
	return time.Time{}, 0
}

// RepeatedHours uses the order of a file's records to decide which times in a
// repeated hour were written after the clocks went back.
type RepeatedHours struct {
	Zone *time.Location

	previous time.Time // the last time outside a repeated hour
	hours    []*repeatedHour
}

// A repeatedHour summarises the records whose local times occur twice on one
// night. Each time is held as its first occurrence.
type repeatedHour struct {
	at          time.Time // when the clocks go back
	by          time.Duration
	from, to    int64 // the offsets of the first record and the last
	count       int
	first, last time.Time
	// before and after are the times of the records around these, or zero.
	before, after time.Time

	// drop is the longest step back between two records, and dropAt the offset of the second.
	drop   time.Duration
	dropAt int64
	// flips are the offsets at which the time jumps alternately from the hour's
	// end to its start and back. There are several if threads write out of order
	// just as the clocks go back.
	flips []int64

	// These fields detect a file that has its newest record first.
	stepsBack, stepsForward int
	laterAbove              bool // the record before the hour's records has a later time
	earlierBelow            bool // the record after the hour's records has an earlier time
}

// backwards reports whether the records run from the newest to the oldest.
func (h *repeatedHour) backwards() bool {
	if !h.before.IsZero() || !h.after.IsZero() {
		return false
	}
	return h.laterAbove || h.earlierBelow || h.stepsBack > max(1, h.stepsForward)
}

// Add takes the next record's offset and its time. For a time that occurs
// twice, either occurrence will do.
func (r *RepeatedHours) Add(offset int64, t time.Time) {
	const longestShift, maxHours, maxFlips = 2 * time.Hour, 100, 1000
	at, by := ClockGoesBack(r.Zone, t.Add(-longestShift), t.Add(longestShift))
	if by == 0 || t.Before(at.Add(-by)) || !t.Before(at.Add(by)) {
		if n := len(r.hours); n > 0 && r.hours[n-1].after.IsZero() && t.After(r.hours[n-1].at) {
			r.hours[n-1].after = t
		}
		if n := len(r.hours); n > 0 && t.Before(r.hours[n-1].at) {
			r.hours[n-1].earlierBelow = true
		}
		r.previous = t
		return
	}
	if !t.Before(at) {
		t = t.Add(-by)
	}
	if n := len(r.hours); n == 0 || !r.hours[n-1].at.Equal(at) {
		if n == maxHours { // the file is in no order
			return
		}
		h := &repeatedHour{at: at, by: by, from: offset, first: t, last: t}
		if r.previous.Before(at) {
			h.before = r.previous
		} else {
			h.laterAbove = true
		}
		r.hours = append(r.hours, h)
	}
	h := r.hours[len(r.hours)-1]
	drop := h.last.Sub(t)
	if drop > 0 {
		h.stepsBack++
	} else if drop < 0 {
		h.stepsForward++
	}
	if h.count > 0 && (drop > h.drop || drop == 0 && h.dropAt == 0) {
		h.drop, h.dropAt = drop, offset
	}
	if inSecond := len(h.flips)%2 == 1; len(h.flips) < maxFlips &&
		(!inSecond && drop > by-maxDisorder || inSecond && -drop > by-maxDisorder) {
		h.flips = append(h.flips, offset)
	}
	h.last, h.to = t, offset
	h.count++
}

// Marks returns the hints for the records so far, given the file's last write.
func (r *RepeatedHours) Marks(lastWrite time.Time) (marks []Mark) {
	for _, h := range r.hours {
		flips, known := h.transitions(lastWrite)
		if !known {
			continue
		}
		hints := [2]time.Time{h.at.Add(-time.Second).In(r.Zone), h.at.In(r.Zone)}
		for i, offset := range slices.Concat([]int64{h.from}, flips) {
			marks = append(marks, Mark{offset, hints[i%2]})
		}
		marks = append(marks, Mark{Offset: h.to + 1})
	}
	return marks
}

// transitions returns the offsets at which the records change from the hour's
// first occurrence to its second, and back. known is false if the file does not
// show that.
func (h *repeatedHour) transitions(lastWrite time.Time) (_ []int64, known bool) {
	const sparse, never = 60, time.Duration(1 << 60) // in so few records, none is a minute out of order
	gapBefore, gapAfter := never, lastWrite.Sub(h.last.Add(h.by))
	if !h.before.IsZero() {
		gapBefore = h.first.Sub(h.before)
	}
	if !h.after.IsZero() {
		gapAfter = h.after.Sub(h.last.Add(h.by))
	}
	hourly := h.count == 2 && h.dropAt > 0 && (gapBefore-h.by).Abs() < clockSkew
	switch {
	case h.backwards(): // whether the hour is noticed would depend on where reading starts, so a hint would not be repeatable
		return nil, false
	case len(h.flips) > 0: // a final jump to the hour's end is only time passing in the second hour
		return h.flips[:(len(h.flips)-1)|1], true
	case h.drop > maxDisorder, h.drop > clockSkew && h.count < sparse, hourly:
		return []int64{h.dropAt}, true
	// The times never go back, so the file was silent for one of the hour's two
	// occurrences: the one on the side with the longer gap.
	case gapAfter < -clockSkew:
		return nil, true
	case h.after.IsZero() && gapAfter < clockSkew, gapAfter <= h.by/2 && gapAfter < gapBefore/2:
		return []int64{h.from}, true
	}
	return nil, gapBefore <= h.by/2 && gapBefore < gapAfter/2
}

// Days finds the dates of a file's records that have only a time of day, by counting midnights back from its last write.
type Days struct {
	Zone *time.Location

	runs []run
}

// A run is a sequence of consecutive records whose times of day rise, or fall
// by at most maxDisorder.
type run struct {
	offset      int64
	first, last time.Duration // since midnight
}

// maxRuns is about 270 years of days. A file with more runs is not in time
// order.
const maxRuns = 100_000

// Add takes the next record's offset, and its time on any day.
func (d *Days) Add(offset int64, t time.Time) {
	hour, minute, second := t.In(d.Zone).Clock()
	now := time.Duration(hour*3600+minute*60+second) * time.Second
	n := len(d.runs)
	if n > 0 {
		step := now - d.runs[n-1].last
		// A record from just before midnight can follow the first ones from after it.
		straggler := step > 24*time.Hour-clockSkew && n > 1 && d.runs[n-2].last > 24*time.Hour-clockSkew
		if step >= -maxDisorder && !straggler {
			d.runs[n-1].last = now
			return
		}
	}
	if n <= maxRuns {
		d.runs = append(d.runs, run{offset, now, now})
	}
}

// Marks returns the hints for the records so far, given the file's last write.
func (d *Days) Marks(lastWrite time.Time) []Mark {
	if len(d.runs) > maxRuns {
		return nil
	}
	var reader Reader
	marks := make([]Mark, len(d.runs))
	next, slack := lastWrite, time.Hour
	for i, run := range slices.Backward(d.runs) {
		// The run ends at the latest moment that is not after the start of the next.
		var last time.Time
		for date := next.Add(slack).In(d.Zone); last.IsZero() || last.After(next.Add(slack)); date = date.AddDate(0, 0, -1) {
			wall := midnight(date) + int64(run.last/time.Second)
			hoursLater := time.Unix(wall-offsetAt(d.Zone, wall)+day/4, 0).In(d.Zone) // to prefer the second of two readings
			in := Context{Reference: next, Hint: hoursLater}
			last, _ = reader.inZone(wall, d.Zone, &in)
		}
		marks[i] = Mark{run.offset, last.In(d.Zone)}
		in := Context{Hint: marks[i].Hint}
		next, _ = reader.inZone(midnight(in.Hint)+int64(run.first/time.Second), d.Zone, &in)
		slack = maxDisorder
	}
	return marks
}

// midnight returns the wall time at which t's date begins.
func midnight(t time.Time) int64 {
	year, month, date := t.Date()
	return time.Date(year, month, date, 0, 0, 0, 0, time.UTC).Unix()
}
