package stage

import (
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/topo/topo/logs/internal/format"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/mask"
	"github.com/topo/topo/logs/internal/record"
)

// maxMaskRounds is how often a source's masks are applied to one record before the record becomes a dead letter.
const maxMaskRounds = 8

var errMasksUnsettled = errors.New("the source's masks find more to hide each time they are applied to this record: " +
	"check that no expression in matches fits the text of a mask's with")

// addMask returns the step of the task's next mask.
//
// The step of the last mask applies all masks again, until they change nothing. So masking a record that has been
// masked changes nothing either, which a replay, `remask` and a later hop with the same masks all require. One further
// round usually suffices, and it reads only the texts that have changed.
func (task *cleanTask) addMask(m *mask.Masker, all *masking) step {
	k := newRecordMasker(m, task, all.constants)
	task.maskers = append(task.maskers, k)
	last := len(task.maskers) == len(all.placeholders)
	// An empty `with` leaves no sign that a value was hidden, so a second round would take the next word for the value.
	repeat := last && !slices.Contains(all.placeholders, "")
	return func(r *record.Record) error {
		changed, err := k.apply(r, true)
		changed = changed || len(task.maskers) > 1
		for round := 1; repeat && changed && err == nil; round++ {
			if round == maxMaskRounds {
				return errMasksUnsettled
			}
			changed, err = task.maskAgain(r)
		}
		return err
	}
}

func (task *cleanTask) maskAgain(r *record.Record) (changed bool, _ error) {
	for _, k := range task.maskers {
		more, err := k.apply(r, false)
		if err != nil {
			return false, err
		}
		changed = changed || more
	}
	return changed, nil
}

// The indices of a record's texts among the parts that a mask is given. After fixedParts come the name and the value of
// each field.
const (
	messagePart = iota
	keyPart
	originKeyPart
	hostPart
	filePart
	systemPart
	fixedParts
)

// A recordMasker applies one mask to every part of a record that its sender can choose, on one goroutine.
type recordMasker struct {
	*mask.Masker
	task      *cleanTask
	constants []constant
	secret    [roleCount]bool // the mask names the role, or the member that supplies it
	// ownNames are the field names that come from the configuration. Any other name was chosen by the sender, and is
	// masked too.
	ownNames []string

	parts  []mask.Part
	before []string // the text of each part when the latest round began
	cuts   []mask.Cut
}

func newRecordMasker(m *mask.Masker, task *cleanTask, constants []constant) *recordMasker {
	names, _ := task.Format.Names()
	k := &recordMasker{
		Masker: m, task: task, constants: constants, ownNames: slices.Concat(names, task.addFields.Names, task.ruleFields, ownFields),
	}
	for role, member := range task.members {
		k.secret[role] = m.Covers(member) || m.Covers(roleNames[role])
	}
	if task.searches[messageRole] && slices.ContainsFunc(messageNames, m.Covers) {
		k.secret[messageRole] = true
	}
	return k
}

// apply masks the record once, and reports whether that has changed it. First is true in the first round for a record.
func (k *recordMasker) apply(r *record.Record, first bool) (changed bool, _ error) {
	k.split(r)
	count := len(k.parts)
	k.cuts = k.cuts[:0]
	if first {
		clear(k.before)
		k.before = k.before[:0]
		k.addExtractions(r)
	}
	k.addSyslogTag(r)
	// A text that the previous round left unchanged need not be searched again.
	for i, text := range k.before[:min(count, len(k.before))] {
		renamed := i > fixedParts && (i-fixedParts)%2 == 1 && !k.parts[i-1].Searched
		k.parts[i].Searched = k.parts[i].Text == text && !renamed
	}
	k.before = k.before[:0]
	for i := range count {
		k.before = append(k.before, k.parts[i].Text)
	}
	defer clear(k.parts) // the parts would keep the record's text alive
	if err := k.Apply(k.parts, k.cuts...); err != nil {
		return false, err
	}
	// The original bytes are removed even if nothing was found. They can hold a secret that parsing has left out, or
	// that is in another encoding.
	r.Raw, r.OmitRaw = nil, true
	return k.join(r), nil
}

// split sets k.parts to the record's texts. A part that is not to be masked is empty.
func (k *recordMasker) split(r *record.Record) {
	inPair := k.namesASecret(r)
	parts := append(k.parts[:0], []mask.Part{
		messagePart:   {Text: r.Message, Secret: k.secret[messageRole], Whole: true},
		keyPart:       {Text: r.Key, Secret: k.secret[keyRole], Name: k.task.members[keyRole]},
		originKeyPart: {Text: r.Origin.Key, Secret: k.secret[keyRole] && r.HasKeyOfOrigin(), Name: k.task.members[keyRole]},
		systemPart:    {},
	}...)
	if !k.task.OwnOrigin {
		parts[hostPart].Text, parts[filePart].Text = r.Origin.Host, r.Origin.File
	}
	if !k.task.isOwnSystem(r) {
		parts[systemPart] = mask.Part{Text: r.System, Secret: k.secret[systemRole], Label: true}
	}
	for i, f := range r.Fields {
		name := mask.Part{Label: true}
		if !slices.Contains(k.ownNames, f.Name) {
			name.Text = f.Name
		}
		if strings.Contains(name.Text, "#") {
			name.Text = strings.TrimSuffix(name.Text, nameSuffix(i))
		}
		secret := k.Hides(f.Name, f.Value) || inPair && mask.IsValueMember(f.Name) || f.Name == record.SystemField && k.secret[systemRole]
		parts = append(parts, name, mask.Part{Text: f.Value, Name: f.Name, Secret: secret, Label: isLabel(f.Name)})
	}
	for _, c := range k.constants {
		if i := partOf(r, c.at); i >= 0 && parts[i].Text == c.value {
			parts[i] = mask.Part{}
		}
	}
	k.parts = parts
}

// nameSuffix is appended to the masked name of the field at an index, so that two masked names stay distinct.
func nameSuffix(field int) string { return "#" + strconv.Itoa(field+1) }

// isLabel reports whether a field classifies its record.
func isLabel(field string) bool {
	switch strings.ToLower(field) {
	case record.SystemField, "level", "levelname", "loglevel", "log.level", "lvl", "severity", "facility", "logger", "thread":
		return true
	}
	return false
}

// namesASecret reports whether the record is a pair such as {"name":"password","value":"…"}.
func (k *recordMasker) namesASecret(r *record.Record) bool {
	if !slices.ContainsFunc(r.Fields, func(f record.Field) bool { return mask.IsValueMember(f.Name) }) {
		return false
	}
	return k.Covers(r.Key) || slices.ContainsFunc(r.Fields, func(f record.Field) bool {
		return mask.IsNameMember(f.Name) && k.Covers(f.Value)
	})
}

// partOf returns the index of the part that holds a place's value, or -1.
func partOf(r *record.Record, at place) int {
	switch at.role {
	case messageRole:
		return messagePart
	case keyRole:
		return keyPart
	case systemRole:
		if r.System != record.OtherSystem {
			return systemPart
		}
		at.name = record.SystemField
	}
	if i := slices.IndexFunc(r.Fields, func(f record.Field) bool { return f.Name == at.name }); i >= 0 {
		return fixedParts + 2*i + 1
	}
	return -1
}

// addExtractions ties each extracted value to the text that it was cut from, which may have left the record since.
func (k *recordMasker) addExtractions(r *record.Record) {
	for _, e := range k.task.extractions {
		piece := partOf(r, e.to)
		if piece < 0 || k.parts[piece].Text != strings.TrimSpace(e.value) && k.parts[piece].Text != e.value {
			continue
		}
		// If several parts have that text, a secret part takes precedence.
		source := slices.IndexFunc(k.parts, func(p mask.Part) bool { return p.Secret && p.Text == e.source })
		if source < 0 {
			source = slices.IndexFunc(k.parts, func(p mask.Part) bool { return p.Text == e.source })
		}
		if source < 0 {
			source, k.parts = len(k.parts), append(k.parts, mask.Part{Text: e.source, Whole: true})
		}
		k.cuts = append(k.cuts, mask.Cut{Piece: piece, Source: source, Offset: e.offset + strings.Index(e.value, k.parts[piece].Text)})
	}
}

// addSyslogTag lets the mask see the message together with the words before it, if the syslog format has taken a
// sensitive name for the program's name. That happens in "web1 password: x". A name with a process id, or the name of a
// program that checks passwords, really is a program's.
func (k *recordMasker) addSyslogTag(r *record.Record) {
	if _, isSyslog := k.task.Format.(format.Syslog); !isSyslog {
		return
	}
	app, _ := r.Field("app")
	host, _ := r.Field("host") // of "API key: x", the first word is taken for the host
	if _, hasPID := r.Field("pid"); hasPID || app == "" || app == "passwd" || strings.HasPrefix(app, "gdm-") {
		return
	}
	if tag := host + " " + app; k.Covers(tag) {
		k.cuts = append(k.cuts, mask.Cut{Piece: messagePart, Source: len(k.parts), Offset: len(tag) + len(": ")})
		k.parts = append(k.parts, mask.Part{Text: tag + ": " + k.parts[messagePart].Text})
	}
}

// join writes the parts that masking has changed back to the record, and reports whether there are any.
func (k *recordMasker) join(r *record.Record) (changed bool) {
	texts := [...]*string{
		messagePart: &r.Message, keyPart: &r.Key, originKeyPart: &r.Origin.Key, hostPart: &r.Origin.Host, filePart: &r.Origin.File,
	}
	copied := false
	for i, before := range k.before {
		text := k.parts[i].Text
		if text == before {
			continue
		}
		changed = true
		if i < systemPart {
			*texts[i] = text
		}
		if i < fixedParts {
			continue
		}
		if !copied {
			r.Fields, copied = slices.Clone(r.Fields), true
		}
		if n := (i - fixedParts) / 2; (i-fixedParts)%2 == 0 {
			r.Fields[n].Name = text + nameSuffix(n)
		} else {
			r.Fields[n].Value, r.Fields[n].JSON = text, r.Fields[n].JSON && json.Valid([]byte(text))
		}
	}
	if masked := k.parts[systemPart].Text; masked != k.before[systemPart] { // a masked system must not name a table
		r.SetField(record.SystemField, masked)
		r.System = record.OtherSystem
	}
	return changed
}

// isOwnSystem reports whether the record's system is named by the configuration, and so is no secret. For any source
// except files, a header can supply the system.
func (p *Parser) isOwnSystem(r *record.Record) bool {
	origin := r.Origin
	if !p.OwnOrigin {
		origin.File = "" // the sender chose the file's name
	}
	return p.OwnOrigin && !p.openSystem || r.System == record.OtherSystem || p.systems[r.System] ||
		slices.Contains(p.setSystems, r.System) || r.System == origin.ExpandSystem(p.fallback)
}

// An idMasker is the last step of a source with a mask. A record's id has a hash of the original bytes, against which
// anyone who can read the record could test guesses at a hidden value. The idMasker replaces that hash. It runs on one
// goroutine.
//
// The new hash covers the record as it is stored, so that a stored record can be given the id that it would get if it
// were read again.
type idMasker struct {
	added  []string // the source's add_fields, which may differ from host to host
	fields []record.Field
	text   []byte
}

func (k *idMasker) apply(r *record.Record) error {
	id := layout.SplitID(r.ID)
	if !id.HasHash() {
		return nil
	}
	hashed := record.Record{System: r.System, Key: r.Key, Time: r.Time, Message: r.Message, Fields: k.fields[:0]}
	// An id from an earlier hop must cover everything that a producer can choose. Any other id leaves out what may
	// differ when a sender retries, and the wording of time_error.
	bound := id.Binding != ""
	if bound {
		hashed.Origin = r.Origin
	}
	for _, f := range r.Fields {
		switch {
		case f.Name == record.SystemField && r.System == record.OtherSystem:
			// Undo what a `systems` list does, since a sink's list may do it to the record later.
			hashed.System = f.Value
		case !slices.Contains(k.added, f.Name) && (bound || f.Name != record.FlumeTime && f.Name != record.TimeErrorField):
			hashed.Fields = append(hashed.Fields, f)
		}
	}
	k.text = hashed.AppendJSON(k.text[:0])
	r.ID = id.Mask(k.text)

	clear(hashed.Fields) // the fields would keep the record's text alive
	k.fields = hashed.Fields
	if len(k.text) > record.MaxScratch {
		k.text = nil
	}
	return nil
}
