package source

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"iter"
	"log/slog"
	"os"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/topo/topo/logs/internal/logtime"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/stage"
	"github.com/topo/topo/spout/tail"
)

// lookBack is the number of bytes by which a fileClock steps back in a file.
const lookBack = 1 << 16

// A rereader yields the records of a line's file from an offset up to the line's Size.
type rereader func(line tail.Record, from int64) iter.Seq2[tail.Record, error]

// A fileClock gives each record of a file the host's zone. It adds a hint if the record's time depends on its place in
// the file: in the hour that repeats when daylight saving time ends, or if the time has no date.
//
// The clock works in the spout, so that dead letters and later hops get the hint too. A hint depends only on the file's
// content up to the line's Size and on the line's Time, which are the same on every replay.
//
// A span is the lines that one poll of a file has found, which all have the same Size. The clock parses one line of
// each span, and reads the file a second time only where a time is ambiguous.
type fileClock struct {
	host   string
	zone   *time.Location // in which the times are read
	timeOf func(tail.Record) logtime.Reading
	// forwards reports that the source parses no time, so the hints go to a later hop, where they become part of the
	// records' ids.
	forwards bool
	reread   rereader
	log      *slog.Logger // for the warning of checkLastLine; nil once that has been logged

	files   map[uint64]*fileOrder
	current *fileOrder
}

// A fileOrder holds what is known about the times in the span of one file that is being read.
type fileOrder struct {
	origin     uint64
	size       int64
	marksKnown bool // marks is complete
	undated    bool // the marks give dates
	untimed    int  // counts the lines with no time, until a line has one; then -1
	marks      []logtime.Mark
	zones      []string // for each mark

	// hours has the file's times from the offset start up to next, so that a growing file is not read over and over.
	hours       *logtime.RepeatedHours
	start, next int64
}

// TimedRecorder returns the function that makes the record of a line, with its zone. The logger may be nil.
func (s *Source) TimedRecorder(settings FilesSettings, reread rereader, log *slog.Logger,
) (func(tail.Record) record.Record, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	records := &recorder{host: host, groups: settings.labels}
	if !s.OwnOrigin { // a sample of another kind of source
		return func(line tail.Record) (r record.Record) {
			records.fill(&r, &line)
			return r
		}, nil
	}
	p, err := s.NewParser()
	if err := errors.Join(err, s.CheckHostZone()); err != nil {
		return nil, err
	}
	records.marker = s.newFragmentMarker(p)
	hostZone, zone := p.Zones()
	c := &fileClock{host: hostZone.String(), zone: zone, reread: reread, files: map[uint64]*fileOrder{}}
	switch {
	case s.HasTime():
		c.log, c.timeOf = log, func(line tail.Record) logtime.Reading {
			var r record.Record
			records.fill(&r, &line)
			return p.TimeOf(&r)
		}
	case s.Ordered: // a later hop may parse these records, and cannot see the file
		var times logtime.Reader
		c.forwards, c.timeOf = true, func(line tail.Record) (reading logtime.Reading) {
			const searched = 1024
			if text, layout := logtime.Find(line.Text[:min(len(line.Text), searched)]); layout != nil {
				_ = times.Read(&reading, layout, text, &logtime.Context{Reference: line.Time, Zone: c.zone}) // after an error the reading stays zero
			}
			return reading
		}
	}
	return func(line tail.Record) (r record.Record) {
		records.fill(&r, &line)
		r.Zone = c.zoneOf(&line)
		return r
	}, nil
}

// zoneOf returns the Zone of a line's record.
func (c *fileClock) zoneOf(line *tail.Record) string {
	if c.timeOf == nil {
		return c.host
	}
	f := c.current
	if f == nil || f.origin != line.Origin {
		f = c.orderOf(line.Origin)
	}
	if f.size != line.Size {
		f.size, f.marksKnown, f.undated, f.marks = line.Size, false, false, nil
	}
	// A file of unknown format can mix times with and without a date. Only a line that begins with a time of day counts
	// as having no date.
	if !f.marksKnown || c.forwards && !f.undated && strings.Contains(line.Text[:min(len(line.Text), 4)], ":") && c.timeOf(*line).Undated {
		c.findMarks(f, *line)
	}
	if line.End >= line.Size && c.log != nil {
		c.checkLastLine(*line)
	}
	if len(f.marks) == 0 || line.Offset < f.marks[0].Offset {
		return c.host
	}
	if c.forwards { // a line without such a time gets no hint, since it would get none if a replay began with it
		if own := c.timeOf(*line); !own.Local || own.Undated != f.undated {
			return c.host
		}
	}
	return f.zones[sort.Search(len(f.marks), func(i int) bool { return f.marks[i].Offset > line.Offset })-1]
}

func (c *fileClock) orderOf(origin uint64) *fileOrder {
	const maxFiles = 4096 // a forgotten file's order can be worked out again
	if c.files[origin] == nil {
		if len(c.files) == maxFiles {
			clear(c.files)
		}
		c.files[origin] = &fileOrder{origin: origin}
	}
	c.current = c.files[origin]
	return c.current
}

// findMarks finds the marks of a span, once one of its lines has a time.
func (c *fileClock) findMarks(f *fileOrder, line tail.Record) {
	const maxUntimed, sampled = 1000, 64 // after 1000 lines with no time, only every 64th line is parsed
	if !c.forwards && f.untimed > maxUntimed && f.untimed%sampled != 0 {
		f.untimed++
		return
	}
	first := c.timeOf(line)
	if first.Time.IsZero() {
		if f.untimed >= 0 {
			f.untimed++
		}
		return
	}
	f.marksKnown, f.undated, f.untimed = true, first.Undated, -1
	var err error
	switch {
	case !first.Local:
	case first.Undated:
		days, from := logtime.Days{Zone: c.zone}, line.Offset
		if hour, minute, _ := first.Time.In(c.zone).Clock(); hour == 0 && minute == 0 {
			from = max(0, from-lookBack) / lookBack * lookBack // to find lines of the day before that were written late
		}
		_, err = c.eachTime(line, from, true, days.Add)
		f.marks = days.Marks(line.Time)
	default:
		f.marks, err = c.repeatedHours(f, line, first.Time)
	}
	if err != nil { // the file is gone, so its last write is all there is to go by
		f.marks, f.hours = nil, nil
	}
	f.zones = f.zones[:0]
	for _, mark := range f.marks {
		f.zones = append(f.zones, stage.JoinZone(c.host, mark.Hint))
	}
}

// repeatedHours returns the marks of the span that starts with line, whose time is first.
func (c *fileClock) repeatedHours(f *fileOrder, line tail.Record, first time.Time) ([]logtime.Mark, error) {
	const longestShift = 2 * time.Hour
	at, by := logtime.ClockGoesBack(c.zone, first.Add(-longestShift), line.Time.Add(time.Minute))
	if by == 0 || first.Before(at.Add(-by)) && c.endsBefore(line, at.Add(-longestShift-by)) {
		f.hours = nil
		return nil, nil
	}
	var err error
	if f.hours == nil || line.Offset < f.start || line.Size < f.next {
		f.hours, f.start = &logtime.RepeatedHours{Zone: c.zone}, line.Offset
		if !first.Before(at.Add(-by)) {
			f.start, err = c.offsetBefore(line, at.Add(-by))
		}
		f.next = f.start
	}
	if err == nil {
		f.next, err = c.eachTime(line, f.next, false, f.hours.Add)
	}
	return f.hours.Marks(line.Time), err
}

// endsBefore reports whether the line's span is long, and its last times are before t. That test spares most old files
// a second reading.
func (c *fileClock) endsBefore(line tail.Record, t time.Time) bool {
	from := (line.Size - lookBack) / lookBack * lookBack
	if from <= line.Offset {
		return false
	}
	var latest time.Time
	_, err := c.eachTime(line, from, false, func(_ int64, written time.Time) {
		if written.After(latest) {
			latest = written
		}
	})
	return err == nil && !latest.IsZero() && latest.Before(t)
}

// offsetBefore returns the offset of some record before the line whose time is well before t, or else 0.
func (c *fileClock) offsetBefore(line tail.Record, t time.Time) (int64, error) {
	for back := int64(lookBack); back < line.Offset; back *= 4 {
		from := (line.Offset - back) / lookBack * lookBack
		whole := false // the first record read may be only the end of a record
		for earlier, err := range c.reread(line, from) {
			if err != nil {
				return 0, err
			}
			if reading := c.timeOf(earlier); whole && reading.Local && !reading.Undated {
				if reading.Time.Before(t.Add(-10 * time.Minute)) {
					return earlier.Offset, nil
				}
				break
			}
			whole = true
		}
	}
	return 0, nil
}

// eachTime calls add with each local time from an offset to the end of the line's span. It takes either the times with
// no date or those with one. It returns the end of the last record that had such a time.
func (c *fileClock) eachTime(line tail.Record, from int64, undated bool, add func(int64, time.Time),
) (next int64, _ error) {
	next = from
	for other, err := range c.reread(line, from) {
		if err != nil {
			return 0, err
		}
		other.Origin, other.Pattern, other.Path, other.Time = line.Origin, line.Pattern, line.Path, line.Time
		if reading := c.timeOf(other); reading.Local && reading.Undated == undated {
			add(other.Offset, reading.Time)
			next = other.End
		}
	}
	return next, nil
}

// checkLastLine warns if the last line of a file is whole hours older than the file's last write. Times that are ahead
// can show in any line, so the parse stage warns about those.
func (c *fileClock) checkLastLine(line tail.Record) {
	const unit, within = 30 * time.Minute, 10 * time.Second
	last := c.timeOf(line)
	behind := line.Time.Sub(last.Time)
	if whole := behind.Round(unit); last.Local && whole > unit && whole < 24*time.Hour && (behind-whole).Abs() < within {
		c.log.Warn("a file's last record is whole hours earlier than its last write: if the application does not "+
			"write its times in this zone, set time.zone", "file", line.Path, "zone", c.zone.String(), "behind", whole)
		c.log = nil
	}
}

// inventoryRereader is the rereader of a spout with its positions in dir. It finds a file wherever rotation has taken it.
func inventoryRereader(cfg tail.Config, dir string) rereader {
	ctx := context.Background()
	var files []tail.File
	find := func(line tail.Record) (tail.File, bool) {
		i := slices.IndexFunc(files, func(f tail.File) bool { return f.Origin == line.Origin && f.Path != "" })
		if i < 0 {
			return tail.File{}, false
		}
		for same, err := range files[i].RecordsIn(ctx, tail.Range{From: line.Offset, To: line.End}) {
			return files[i], err == nil && same.Offset == line.Offset && strings.HasPrefix(line.Text, same.Text)
		}
		return tail.File{}, false
	}
	return func(line tail.Record, from int64) iter.Seq2[tail.Record, error] {
		f, found := find(line)
		var err error
		if !found {
			files, _, err = tail.Inventory(ctx, cfg, dir)
			f, found = find(line)
		}
		if !found {
			return func(yield func(tail.Record, error) bool) {
				yield(tail.Record{}, cmp.Or(err, errors.New("the file is gone")))
			}
		}
		return f.RecordsIn(ctx, tail.Range{From: from, To: line.Size})
	}
}

// sampleRereader is the rereader of a file that ParseFile reads. It yields nothing for a pipe, which cannot be read
// twice.
func sampleRereader(cfg tail.Config, path string, info fs.FileInfo) rereader {
	return func(_ tail.Record, from int64) iter.Seq2[tail.Record, error] {
		return func(yield func(tail.Record, error) bool) {
			if !info.Mode().IsRegular() {
				return
			}
			for line, err := range tail.FileRecords(path, cfg) {
				if (err != nil || line.Offset >= from) && !yield(line, err) {
					return
				}
			}
		}
	}
}
