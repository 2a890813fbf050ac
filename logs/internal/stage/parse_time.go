package stage

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/format"
	"github.com/topo/topo/logs/internal/logtime"
	"github.com/topo/topo/logs/internal/record"
)

// timeSettings is a source's `time`, with what its format says of the time.
type timeSettings struct {
	layout   *logtime.Parser
	zone     *time.Location // or nil, if that of each record's host applies
	passedOn string         // the name of `zone`, which later hops use in place of the host's zone; or ""
	zoneless bool           // no record's time can name its zone
	onlyZone bool           // the setting says nothing of a member, so it suits any format
}

// readTimes reads a source's `time`, which is either a layout or a mapping. The format's stamp supplies the defaults.
func readTimes(v conf.Value, stamp format.Stamp) timeSettings {
	s, layout, year := timeSettings{zone: stamp.Zone}, v, 0
	if v.IsMap() {
		m := v.Map()
		layout, year = m.Get("layout"), m.Get("year").Int(0, 1, 9999)
		if zone := conf.Convert(m.Get("zone"), nil, logtime.Zone); zone != nil {
			s.zone, s.passedOn = zone, zone.String()
		} else if m.Get("zone").Present() {
			s.zone = time.UTC // so that the bad zone causes no second error
		}
		s.onlyZone = !layout.Present() && year == 0
		m.Close()
	}
	text := stamp.WithDate(layout.String(stamp.Layout))
	var err error
	s.layout, err = logtime.New(text, nil, year)
	if lower := strings.ToLower(text); err != nil && (strings.HasPrefix(lower, "ep") || strings.HasPrefix(lower, "iso")) {
		err = fmt.Errorf("unknown layout %.80q: %s", text, conf.Suggest(text, logtime.Names))
	}
	layout.Check(err)
	if err != nil {
		return s
	}
	if s.layout.SaysUTC() {
		s.zone = cmp.Or(s.zone, time.UTC)
	}
	s.zoneless = s.layout.Zoneless() || stamp.Zoneless && !layout.Present()
	return s
}

// CheckHostZone returns an error if TZ is mistyped, and the source would read times in the host's zone or pass that
// zone on.
func (p *Parsing) CheckHostZone() error {
	if !p.OwnOrigin || p.times.zone != nil || p.members[timeRole] != "" && p.times.layout.Zoned() {
		return nil
	}
	_, err := logtime.HostZone()
	return err
}

// JoinZone returns a record's Zone for a zone's name and a hint, which may be zero.
func JoinZone(name string, hint time.Time) string {
	if hint.IsZero() {
		return name
	}
	return hint.Format(time.RFC3339) + "[" + name + "]"
}

// splitZone reverses JoinZone.
func splitZone(zone string) (name string, hint time.Time) {
	stamp, name, hinted := strings.Cut(zone, "[")
	if !hinted {
		return zone, time.Time{}
	}
	hint, _ = time.Parse(time.RFC3339, stamp) // another program's header may have none
	return strings.TrimSuffix(name, "]"), hint
}

// A timeReader reads the times of one source's records, on one goroutine.
type timeReader struct {
	logtime.Reader
	*timeSettings
	host *time.Location // nil unless the source reads files

	// in is the context of the current record. received is the record's Zone as it arrived, and sending is the Zone
	// that it leaves with. They are cached, since long runs of records share them.
	in                logtime.Context
	received, sending string
	name              string // sending without the hint
}

func (p *Parsing) newTimeReader() timeReader {
	t := timeReader{timeSettings: &p.times}
	if p.OwnOrigin {
		t.host, _ = logtime.HostZone() // see CheckHostZone
	}
	t.setZone("")
	return t
}

// begin takes the context from a record that is not parsed yet, and gives the record the zone that it is to pass on.
// With dropHint the zone loses its hint, which is no longer needed once the time has been read.
func (t *timeReader) begin(r *record.Record, dropHint bool) {
	if r.Zone != t.received {
		t.setZone(strings.Clone(r.Zone))
	}
	t.in.Reference, r.Zone = r.Time, t.sending
	if dropHint {
		r.Zone = t.name
	}
}

func (t *timeReader) setZone(received string) {
	name, hint := splitZone(received)
	t.received, t.in.Hint = received, hint
	t.name = cmp.Or(t.passedOn, name)
	t.sending = JoinZone(t.name, hint)
	switch {
	case t.zone != nil:
		t.in.Zone = t.zone
	case name == "" || t.host != nil && name == t.host.String():
		t.in.Zone = t.host
	default:
		t.in.Zone = t.Zone(name)
	}
}

// read sets out to the time in the text of one of the members. A time of day may have its date in "date".
func (t *timeReader) read(out *logtime.Reading, text string, members []format.Member) error {
	if strings.HasPrefix(text, "{") {
		text = textOfTimeObject(text)
	}
	err := t.Read(out, t.layout, text, &t.in)
	if err == nil || strings.IndexByte(text, ':') != 1 && strings.IndexByte(text, ':') != 2 {
		return err
	}
	if date, found := lookUp(members, "date"); found {
		return t.Read(out, t.layout, date+" "+text, &t.in)
	}
	return err
}

// textOfTimeObject returns the text of a time that a logger writes as a JSON object, or else the object.
func textOfTimeObject(object string) string {
	parts := gjson.Parse(object).Map()
	for _, names := range [...][2]string{
		{"epochSecond", "nanoOfSecond"}, // Log4j 2, and Java's Instant
		{"seconds", "nanos"},            // protobuf's Timestamp
		{"secs_since_epoch", "nanos_since_epoch"},
	} {
		if seconds := parts[names[0]]; seconds.Exists() && parts[names[1]].Uint() < 1e9 {
			return fmt.Sprintf("%s.%09d", seconds.String(), parts[names[1]].Uint())
		}
	}
	if date := parts["$date"]; date.Exists() { // MongoDB
		return date.String()
	}
	if date, zone := parts["date"], parts["timezone"]; date.Exists() && zone.Exists() { // PHP's DateTime
		return date.String() + " " + zone.String()
	}
	return object
}

// timeRank returns 0 unless JSON loggers write their time under the member's name. A lower rank is chosen first.
func timeRank(m *format.Member, members []format.Member) int {
	beside := func(name string) bool { return findMember(members, name) != nil }
	switch m.Name {
	case "time":
		return 1
	case "@timestamp", "@t":
		return 2
	case "timestamp", "ts", "Timestamp", "instant", "timeMillis", "asctime", "datetime":
		return 3
	case "created": // Python's name for the time; other loggers use it for when something else was created
		if m.JSON && (beside("levelname") || beside("levelno") || beside("asctime")) {
			return 3
		}
	case "T": // zap's development settings
		if beside("M") {
			return 3
		}
	case "t": // MongoDB
		if strings.HasPrefix(m.Value, `{"$date"`) {
			return 3
		}
	}
	return 0
}

// ambiguity is 0 for a reading that is certainly right, and greater the more doubtful the reading is.
func (t *timeReader) ambiguity(reading logtime.Reading, m *format.Member) int {
	switch {
	case reading.Counted && m.Name == "time" && reading.Time.Unix() < t.in.Reference.Unix()-366*24*3600:
		return 2 // probably a duration in nanoseconds, which looks like an epoch of years ago
	case reading.Local:
		return 1
	}
	return 0
}

// find returns the likeliest time of a JSON record, and the index of its member or -1. If some members could hold the
// time and none can be read, the error is that of the likeliest member.
func (t *timeReader) find(members []format.Member) (best logtime.Reading, at int, err error) {
	const ranks, unread = 4, 3
	at = -1
	lowest := (unread + 1) * ranks
	for i := range members {
		m := &members[i]
		rank := timeRank(m, members)
		if rank == 0 || rank >= lowest || m.JSON && m.Value == "null" {
			continue
		}
		var reading logtime.Reading
		readErr := t.read(&reading, m.Value, members)
		score := unread*ranks + rank
		switch {
		case readErr == nil:
			score = t.ambiguity(reading, m)*ranks + rank
		case errors.Is(readErr, logtime.ErrNoZone): // this member is the time, so its error is the one to show
			score = unread * ranks
		}
		if score < lowest {
			best, at, err, lowest = reading, i, readErr, score
		}
		if lowest == 1 {
			break
		}
	}
	return best, at, err
}

// usedMember replaces the name of the member that supplied the time, to tell that member from others of the same name.
// No real name equals it, since names are valid UTF-8.
const usedMember = "\xff"

// readTime sets the record's time and p.reading, if a member supplies it. It returns the name of the member that need
// not stay among the fields, or "". An error says why the time is not the record's own, or is in doubt.
func (p *Parser) readTime(r *record.Record, members []format.Member) (used string, err error) {
	name, at := p.members[timeRole], -1
	if p.searches[timeRole] {
		p.reading, at, err = p.clock.find(members)
		if at < 0 {
			return "", nil
		}
		name = members[at].Name
	} else if text, found := lookUp(members, name); found {
		err = p.clock.read(&p.reading, text, members)
	} else if p.named[timeRole] {
		return "", errors.New(noSuchMember(name, timeRole))
	} else {
		return "", nil
	}
	switch {
	case err != nil && p.hasMask:
		return "", p.redactedTimeError(err)
	case err != nil:
		return "", err
	}
	const leastShift = 25 * time.Minute // some zones are half an hour apart
	if p.reading.Local && p.ahead == 0 && !r.Time.IsZero() && p.reading.Time.Unix()-r.Time.Unix() > int64(leastShift/time.Second) {
		p.ahead = p.reading.Time.Sub(r.Time)
	}
	r.Time = p.reading.Time
	switch {
	case p.reading.Doubt != nil:
		return "", p.reading.Doubt
	case at < 0:
		return name, nil
	case slices.Contains(p.ruleInputs, name):
		return "", nil
	}
	members[at].Name = usedMember
	return usedMember, nil
}

// redactedTimePrefix begins each time_error of a source with a mask.
const redactedTimePrefix = "cannot read the time"

// redactedTimeError returns an error that quotes nothing of a time's text. The text may be a secret, and a mask would
// not recognise a quoted piece of it.
func (p *Parser) redactedTimeError(err error) error {
	if errors.Is(err, logtime.ErrNoZone) {
		return fmt.Errorf("%s: %w", redactedTimePrefix, logtime.ErrNoZone)
	}
	return fmt.Errorf("%s as %v", redactedTimePrefix, p.times.layout)
}

// Zones returns the host's zone, and the zone in which a files source reads its times.
func (p *Parser) Zones() (host, times *time.Location) { return p.clock.host, p.clock.in.Zone }

// TimeOf parses a record, and returns the reading of its own time. The reading is zero if the record does not parse.
func (p *Parser) TimeOf(r *record.Record) logtime.Reading {
	_ = p.Parse(r) // a failure leaves no reading
	return p.reading
}
