package stage

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/format"
	"github.com/topo/topo/logs/internal/logtime"
	"github.com/topo/topo/logs/internal/mask"
	"github.com/topo/topo/logs/internal/record"
)

// ownFields are the names of the fields that the pipeline itself adds.
var ownFields = []string{
	record.TombstoneField, record.TruncatedField, record.PartOfField, record.TimeErrorField, record.FieldsErrorField,
	record.ParseErrorField, record.EncodingErrorField, record.SystemField,
}

// A role is a part of a Record that one of its members can supply.
const (
	systemRole = iota
	keyRole
	timeRole
	messageRole
	roleCount
)

var roleNames = [roleCount]string{"system", "key", "time", "message"}

// Parsing is the part of a source's settings that says how its text becomes records.
type Parsing struct {
	Format          format.Format
	members         [roleCount]string // the member that supplies each role, or ""
	distinctMembers bool              // no two members of a record have one name
	named           [roleCount]bool   // `fields` names the member, so a record that lacks it is flagged
	searches        [roleCount]bool   // the member is looked for under the names that JSON loggers use
	times           timeSettings
	System          conf.Text
	systems         record.Systems
	addFields       record.Added
	omitRaw         bool

	keepUnparsed bool // a record that is not of the format goes on, with record.ParseErrorField
	OwnOrigin    bool // the source reads files; any other source gets a record's host and file from its sender
	Ordered      bool // some sink needs the records of a key in their order, and so passes them to a later hop
	Unframed     bool // headers and comments of its delimited format arrive as records

	// The source's rules set the remaining fields.
	hasMask    bool        // the source has a mask, so the stored error texts must quote nothing of the record
	newMaskers []maskMaker // one for each mask
	openSystem bool        // a record's own text can name its system
	setSystems []string    // the systems that rules set
	ruleFields []string    // the fields that rules set
	ruleInputs []string    // the names that rules use; such a member stays a field even if a search takes it for a role
	Warnings   []string
}

// ReadParsing reads the keys of a source that say how to parse its records.
func ReadParsing(source *conf.Map) Parsing {
	p := Parsing{
		Format:       format.Read(source),
		members:      roleNames,
		System:       source.Get("system").Text(""),
		systems:      record.ReadSystems(source.Get("systems")),
		omitRaw:      !source.Get("keep_raw").Bool(true),
		keepUnparsed: source.Get("on_error").Choice("dead_letter", "dead_letter", "raw") == "raw",
	}
	stamps := format.Stamps(p.Format)
	if len(stamps) > 0 {
		p.members[timeRole] = stamps[0].Member
	}
	if p.System.String() != "" { // the setting overrides a member that merely happens to be called "system"
		p.members[systemRole] = ""
	}
	names, allKnown := p.Format.Names()
	_, isJSON := p.Format.(format.JSON)
	fields := source.Get("fields").Map()
	for role, key := range roleNames {
		v := fields.Get(key)
		p.members[role] = v.String(p.members[role])
		// If the format is known to give the name, it is not misspelt, and a record may rightly lack its value.
		p.named[role] = v.Present() && p.members[role] != "" && (!allKnown || role == timeRole)
		p.searches[role] = isJSON && !v.Present() && (role == timeRole || role == messageRole)
		if name := p.members[role]; v.Present() && name != "" && allKnown && !slices.Contains(names, name) {
			v.Failf("the source's format gives no member %.80q: %s", name, conf.Suggest(name, names))
		} else if allKnown && !slices.Contains(names, name) {
			p.members[role] = "" // so that it is not looked for in every record
		}
	}
	fields.Close()
	p.distinctMembers = allKnown && len(slices.Compact(slices.Sorted(slices.Values(names)))) == len(names)
	p.openSystem = p.members[systemRole] != ""
	var stamp format.Stamp
	if i := slices.IndexFunc(stamps, func(s format.Stamp) bool { return s.Member == p.members[timeRole] }); i >= 0 {
		stamp = stamps[i]
	}
	v := source.Get("time")
	p.times = readTimes(v, stamp)
	_, isText := p.Format.(format.Text) // a text source's zone is only passed on to a later hop
	if v.Present() && (!isText || !p.times.onlyZone) && allKnown && !fields.Has("time") && !slices.Contains(names, p.members[timeRole]) {
		v.Failf(`the source's format gives no member "time" to read: name one in fields, or use a group (?P<time>…)`)
	}
	p.addFields = record.ReadAdded(source)
	return p
}

// A Parser parses the records of one source, on one goroutine.
type Parser struct {
	*Parsing
	fallback string // the source's system, perhaps with placeholders
	added    []record.Field
	scratch  []format.Member
	table    table
	masks    []*mask.Masker // nil until a fragment needs them
	clock    timeReader
	reading  logtime.Reading // of the last record's own time; or zero

	SawBadTime, sawGarbled bool
	ahead                  time.Duration // by how much the first suspect local time was after its reference time

	warnedOfTime, warnedOfZone, warnedOfEncoding bool
}

// NewParser returns the parser of one task. The error names the variables that are not set.
func (p *Parsing) NewParser() (*Parser, error) {
	return conf.Resolve(func(env *conf.Env) (*Parser, error) { return p.newParser(env), nil })
}

func (p *Parsing) newParser(env *conf.Env) *Parser {
	return &Parser{Parsing: p, fallback: env.Expand(p.System), added: p.addFields.Expand(env), clock: p.newTimeReader()}
}

// Parse turns a record as a spout emits it into a parsed record. If the record's own time cannot be read, the record
// keeps the source's time, and a field says why. After an error, r must not be used.
//
// A record from an earlier hop keeps its system, unless it had none there. It keeps its key, unless a member supplies
// one. If the record is wrapped, the format applies to the message within, except that `format: json` applies only to a
// line that no hop has parsed yet.
func (p *Parser) Parse(r *record.Record) (err error) {
	split, garbled := true, ""
	p.reading = logtime.Reading{}
	_, isJSON := p.Format.(format.JSON)
	if n := format.RegistryHeader(r.Raw); n > 0 && isJSON {
		r.Message = record.ValidText(record.View(r.Raw[n:]))
	}
	if r.IsWrapped() {
		if err := r.Unwrap(); err != nil {
			return err
		}
		split = !isJSON
	} else {
		garbled = whyGarbled(r)
	}
	later, err := p.checkPart(r)
	if err != nil {
		return err
	}
	members, hasMembers := p.scratch[:0], false
	if !split && !later {
		members, hasMembers = p.splitCarriedJSON(r)
	}
	if p.hasMask {
		if err := checkMaskable(r, garbled, split || hasMembers); err != nil {
			return err
		}
	}
	if _, tombstone := r.Field(record.TombstoneField); split && !tombstone {
		members, err = p.split(members, r, later)
		_, isText := p.Format.(format.Text)
		hasMembers = err == nil && !isText && (!later || len(members) > 0)
	}
	p.scratch = members
	defer clear(members) // the members would keep the record's text alive
	if errors.Is(err, ErrDropped) {
		return err
	} else if err != nil {
		if _, cut := r.Field(record.TruncatedField); cut {
			err = fmt.Errorf("the record was cut, at max_record or in a half-written line, and then %w", err)
		}
		if cause := cmp.Or(garbled, invisibleCause(r.Message)); cause != "" {
			err = fmt.Errorf("%w (%s)", err, cause)
		}
		if !p.keepUnparsed {
			return err
		}
		members = nil
		r.SetField(record.ParseErrorField, err.Error())
	}

	p.clock.begin(r, p.members[timeRole] != "" && (hasMembers || p.OwnOrigin))
	r.Parsed, r.OmitRaw = r.Parsed || hasMembers, r.OmitRaw || p.omitRaw
	p.assign(r, members, hasMembers)
	if garbled != "" {
		r.SetField(record.EncodingErrorField, garbled)
		p.sawGarbled = true
	}
	p.systems.Apply(r)
	return nil
}

// assign gives the record the parts that its members supply, and the other members as fields.
func (p *Parser) assign(r *record.Record, members []format.Member, hasMembers bool) {
	var (
		values, used [roleCount]string // used names the members that do not become fields
		found        [roleCount]bool
		badTime      error
		missing      string
	)
	if hasMembers {
		for role, name := range &p.members {
			if role == timeRole || name == "" {
				continue
			}
			values[role], found[role] = lookUp(members, name)
			if found[role] {
				used[role] = name
			} else if p.named[role] {
				missing = p.missingMembers(r, members)
			}
		}
		if !found[messageRole] && p.searches[messageRole] {
			var name string
			name, values[messageRole] = findMessage(members)
			found[messageRole] = name != ""
			if !slices.Contains(p.ruleInputs, name) {
				used[messageRole] = name
			}
		}
		used[timeRole], badTime = p.readTime(r, members)
	}
	if found[messageRole] {
		r.Message = values[messageRole]
	}
	r.Key = cmp.Or(values[keyRole], r.Key)
	if r.System == "" || r.System == record.OtherSystem {
		r.System = values[systemRole]
		if strings.TrimSpace(r.System) == "" {
			r.System = cmp.Or(r.Origin.ExpandSystem(p.fallback), record.OtherSystem)
		}
	} else if values[systemRole] != r.System {
		used[systemRole] = ""
	}
	r.Fields = p.fields(members, &used, r.Fields)
	if badTime != nil {
		r.SetField(record.TimeErrorField, badTime.Error())
		p.SawBadTime = true
	}
	if missing != "" {
		r.SetField(record.FieldsErrorField, missing)
	}
}

// fields returns the members that supplied no role, then the fields that the record came with, then the added ones.
func (p *Parser) fields(members []format.Member, used *[roleCount]string, own []record.Field) []record.Field {
	n := 0
	for _, name := range used {
		if name != "" {
			used[n], n = name, n+1
		}
	}
	var fields []record.Field
	for i := range members {
		if m := &members[i]; !slices.Contains(used[:n], m.Name) {
			if fields == nil {
				fields = make([]record.Field, 0, max(1, len(members)-n)+len(own)+len(p.added))
			}
			fields = append(fields, record.Field{})
			f := &fields[len(fields)-1] // filled in place, which is faster than copying a struct into the slice
			f.Name, f.Value, f.JSON = m.Name, m.Value, m.JSON
		}
	}
	if p.distinctMembers && len(own)+len(p.added) == 0 {
		return fields
	}
	return record.Distinct(append(append(fields, own...), p.added...))
}

// WarnOnce logs a warning, once for each kind, if records show that the source's time, zone or encoding is set wrongly.
// Call it after Parse, with the same record.
func (p *Parser) WarnOnce(log *slog.Logger, r *record.Record) {
	if p.SawBadTime && !p.warnedOfTime { // a wrong layout fails on every record, and must not pass unseen
		p.warnedOfTime = true
		log.Warn("a record's time cannot be read, or is in doubt: check the source's time setting. Such records are "+
			"stored with the reason in the field "+record.TimeErrorField, "id", r.ID)
	}
	if p.ahead > 0 && !p.warnedOfZone {
		p.warnedOfZone = true
		log.Warn("a record's time is later than its file's last write, or its arrival: if the application does not "+
			"write its times in this zone, set time.zone", "id", r.ID, "zone", p.clock.in.Zone.String(),
			"ahead", p.ahead.Round(time.Minute))
	}
	if p.sawGarbled && !p.warnedOfEncoding {
		p.warnedOfEncoding = true
		log.Warn("a record is not in the source's encoding: check that setting. Such records are stored with the field "+
			record.EncodingErrorField, "id", r.ID)
	}
}
