package logtime

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// Context is what is known of a time apart from its text.
type Context struct {
	// Reference is a time no earlier than when the record was written, such as its
	// file's modification time. It is zero if none is known.
	Reference time.Time
	// Zone applies to a time that names none. If it is nil, such a time is an error.
	Zone *time.Location
	// Hint comes from the order of the record's file: see [Mark]. It is zero for nearly all records.
	Hint time.Time
}

// Reading is a time that has been read.
type Reading struct {
	Time    time.Time // in UTC, in range and never zero
	Local   bool      // the text names no zone
	Undated bool      // the text has no date
	Counted bool      // the text is an epoch
	// Doubt, if not nil, says why Time is only the most likely reading. It never
	// quotes the text.
	Doubt error
}

// ErrNoZone is the cause of the error for a time that names no zone, in a context that has none either.
var ErrNoZone = errors.New("it names no zone, and the record does not come with its host's: set time.zone")

var (
	errRepeated = errors.New("the time occurs twice on the night that the clocks go back, and nothing says which is " +
		"meant: the first is taken")
	errSkipped = errors.New("the zone skips this time on the night that the clocks go forward: check time.zone")
)

// clockSkew is how far the clock that wrote a time may be ahead of the one that gave the reference.
const clockSkew = time.Minute

// A Reader parses times, and caches zones and recent results. It is not safe
// for concurrent use. Its zero value is ready for use.
type Reader struct {
	clock clock
	zones map[string]*time.Location // nil for a name that is not a zone

	last struct { // the last time that readClock parsed step by step
		layout *javaLayout
		text   []byte
		clock  clock
	}

	date     [3]int // the last one that was read
	midnight int64  // its wall time

	// Between the wall times from and to, the offset of zone does not change.
	zone             *time.Location
	from, to, offset int64
}

// Read parses text in the parser's layout and stores the result in out, which
// is zero after an error. The Reading is not returned, because copying it
// through the calls would take as long as parsing the time.
func (r *Reader) Read(out *Reading, p *Parser, text string, in *Context) error {
	r.clock, *out = clock{}, Reading{}
	err := r.readClock(p.layout, strings.TrimSpace(text), in.Reference)
	if err == nil {
		err = r.resolve(out, p.year, in)
	} else {
		err = withAdvice(err, p.layout, strings.TrimSpace(text))
	}
	r.clock.zoneName = "" // it would keep the record's text alive
	switch {
	case r.clock.isZero(), err == nil && out.Time.IsZero():
		err = errZero
	case err == nil && !InRange(out.Time):
		err = errRange
	}
	if err != nil {
		*out = Reading{}
		return fmt.Errorf("cannot read %.64q as %s: %w", text, p.name, err)
	}
	return nil
}

// readClock parses text into r.clock. It caches the last result of a Java
// layout that has no grid, because the steps are slow and an access log has
// many lines with the same time.
func (r *Reader) readClock(l layout, text string, reference time.Time) error {
	java, isJava := l.(*javaLayout)
	if !isJava || java.grid != nil {
		return l.read(&r.clock, text, reference)
	}
	last := &r.last
	if java == last.layout && text == string(last.text) {
		r.clock = last.clock
		return nil
	}
	err := java.read(&r.clock, text, reference)
	if err == nil && r.clock.zoneName == "" && len(text) <= longestTime {
		last.layout, last.text, last.clock = java, append(last.text[:0], text...), r.clock
	}
	return err
}

// resolve supplies the year, the date and the zone if r.clock lacks them, and
// stores the time in out. year comes from the settings, or is 0.
func (r *Reader) resolve(out *Reading, year int, in *Context) error {
	switch c := &r.clock; {
	case c.counted:
		out.Time, out.Counted = c.instant.UTC(), true
		return nil
	case c.undated:
		out.Undated = true
		return r.onLikelyDay(out, in)
	case c.year == 0 && year == 0:
		return r.inLikelyYear(out, in)
	case c.year == 0:
		c.year = year
	}
	return r.place(out, in)
}

// inLikelyYear places the time in the latest year that has the date and puts it at most a week after the reference.
func (r *Reader) inLikelyYear(out *Reading, in *Context) error {
	if in.Reference.IsZero() {
		return errors.New("it has no year, and the record has no other time to infer one from: " +
			"set time.year if all the records are of one year, or else have the application write it")
	}
	latest := in.Reference.UTC().Add(7 * 24 * time.Hour)
	failure := errRange
	for c, year := &r.clock, latest.Year(); year >= latest.Year()-8; year-- { // leap years are at most eight apart
		c.year = year
		switch err := r.place(out, in); {
		case err == nil && !out.Time.After(latest), errors.Is(err, ErrNoZone):
			return err
		case err != nil:
			failure = err
		}
	}
	return failure
}

// onLikelyDay places the time on the hint's date, or else on the latest day that puts it at most an hour after the
// reference.
func (r *Reader) onLikelyDay(out *Reading, in *Context) error {
	if !in.Hint.IsZero() {
		r.clock.setDate(in.Hint)
		return r.place(out, in)
	}
	if in.Reference.IsZero() {
		return errors.New("it has no date, and the record has no other time to infer one from")
	}
	latest := in.Reference.Add(time.Hour)
	for day := latest.UTC().AddDate(0, 0, 1); ; day = day.AddDate(0, 0, -1) { // no zone is a whole day ahead
		r.clock.setDate(day)
		if err := r.place(out, in); err != nil || !out.Time.After(latest) {
			return err
		}
	}
}

// place converts r.clock, which has a complete date, to an instant and stores
// it in out.
func (r *Reader) place(out *Reading, in *Context) error {
	c := &r.clock
	wall, err := r.wall()
	switch {
	case err != nil:
		return err
	case !c.zoned && in.Zone == nil:
		return ErrNoZone
	case !c.zoned:
		out.Time, out.Doubt = r.inZone(wall, in.Zone, in)
		out.Local = true
	case c.zoneName == "":
		out.Time = r.at(wall - int64(c.offset))
	case strings.Contains(c.zoneName, "/"):
		zone := r.Zone(c.zoneName)
		if zone == nil {
			return fmt.Errorf("there is no zone %.64q", c.zoneName)
		}
		out.Time, out.Doubt = r.inZone(wall, zone, in)
		out.Local = in.Zone != nil && zone.String() == in.Zone.String()
	default:
		offset, err := offsetOfName(c.zoneName, wall, in.Zone)
		out.Time = r.at(wall - offset)
		return err
	}
	return nil
}

// wall is like clock.wall, but caches the last date.
func (r *Reader) wall() (wall int64, err error) {
	c := &r.clock
	date, seconds := [3]int{c.year, c.month, c.day}, int64(c.hour*3600+c.minute*60+c.second)
	if date == r.date && c.year != 0 && c.hour < 24 && c.minute < 60 && c.second < 60 {
		return r.midnight + seconds, nil
	}
	wall, err = c.wall()
	if err == nil {
		r.date, r.midnight = date, wall-seconds
	}
	return wall, err
}

func (r *Reader) at(seconds int64) time.Time { return time.Unix(seconds, int64(r.clock.nanos)).UTC() }

// inZone returns the moment at which a zone's clocks show a wall time. doubt is
// not nil if the zone skips or repeats that time and the context does not
// settle it.
func (r *Reader) inZone(wall int64, zone *time.Location, in *Context) (_ time.Time, doubt error) {
	if zone == r.zone && r.from <= wall && wall <= r.to {
		return r.at(wall - r.offset), nil
	}
	before, after := offsetAt(zone, wall-day), offsetAt(zone, wall+day)
	if before == after {
		r.zone, r.from, r.to, r.offset = zone, wall-day/4, wall+day/4, before // an offset is at most 18 hours
		return r.at(wall - before), nil
	}
	first, second := r.at(wall-before), r.at(wall-after)
	isFirst, isSecond := offsetAt(zone, wall-before) == before, offsetAt(zone, wall-after) == after
	known := !in.Reference.IsZero()
	latest := in.Reference.Add(clockSkew)
	_, hinted := in.Hint.Zone()
	switch {
	case !isFirst && !isSecond && known && first.After(latest):
		return second, errSkipped
	case !isFirst && !isSecond:
		return first, errSkipped
	case !isFirst:
		return second, nil
	case !isSecond, known && second.After(latest):
		return first, nil
	case !in.Hint.IsZero() && in.Hint.Sub(first).Abs() < 24*time.Hour && int64(hinted) == offsetAt(zone, in.Hint.Unix()):
		return r.at(wall - int64(hinted)), nil
	case known && in.Reference.Sub(second) < second.Sub(first)/2:
		return second, nil
	}
	return first, errRepeated
}

const day = 24 * 60 * 60 // seconds

func offsetAt(zone *time.Location, seconds int64) int64 {
	_, offset := time.Unix(seconds, 0).In(zone).Zone()
	return int64(offset)
}

// Zone returns the zone for a name that a record carries, or nil if the name is
// not a zone. See [HostZone].
func (r *Reader) Zone(name string) *time.Location {
	const maxZones = 1024 // since the names come from the input
	zone, known := r.zones[name]
	if known || len(name) > maxZoneName {
		return zone
	}
	if r.zones == nil || len(r.zones) == maxZones {
		r.zones = map[string]*time.Location{}
	}
	name = strings.Clone(name)
	r.zones[name] = carriedZone(name)
	return r.zones[name]
}
