package stage

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/format"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/mask"
	"github.com/topo/topo/logs/internal/record"
)

// This file is about the records that cannot be split by their own text alone: rows under a header, and the parts of a
// record that was cut or that went on after a pause.

// A source with a mask returns these errors for the parts of a split record. A mask reads one part at a time, so it
// would miss a secret whose name, or whose start, is in another part.
var (
	ErrCutSecret = errors.New("the record is a part of one that was cut, so a mask could miss a secret that lies " +
		"across the cut: either a line was read before its writer had finished it, or the record is longer than the " +
		"max_record of its files")
	errOpenEnd = errors.New("the line may be incomplete, and ends in what could be the start of a secret, which a mask " +
		"would miss: make its writer end each line, and not split it")
	errOpenStart = errors.New("the text may continue a record that a pause, a rotation or its sender has split, so a mask " +
		"could miss a secret that starts, or is named, in the earlier part: if the writer pauses within a record, raise " +
		"wait in the source's files")
)

// A table caches a delimited format, as configured by the header of the last record.
type table struct {
	header string
	rows   *format.Delimited
	utc    bool
}

// UnknownStart is the part_of of a record that may continue one whose id is not known, as after a rotation.
var UnknownStart = layout.FileID(0, 0)

// A partKind says how a record relates to the whole that its writer meant.
type partKind int

const (
	wholeRecord partKind = iota
	// The next two look whole, and may be. They are marked only for the sake of a mask.
	openEnd   // its last line has no line end
	openStart // it is the first of its file, and may continue the last of the previous file
	latePart
	firstCutPart
	laterCutPart
)

func kindOf(r *record.Record) partKind {
	first, _ := r.Field(record.PartOfField)
	if first == "" || layout.SplitID(first).Place != first { // a log may have a field of that name too
		return wholeRecord
	}
	_, cut := r.Field(record.TruncatedField)
	switch isFirst := strings.HasPrefix(r.ID, first); {
	case cut && isFirst:
		return firstCutPart
	case cut:
		return laterCutPart
	case isFirst:
		return openEnd
	case first == UnknownStart:
		return openStart
	}
	return latePart
}

// checkPart reports whether a record is a later part of a split record. A source with a mask refuses every part in
// which it could miss a secret.
func (p *Parser) checkPart(r *record.Record) (later bool, _ error) {
	kind := kindOf(r)
	switch {
	case kind == wholeRecord: // a later part has no mark if IsSafeAfter has passed it
		return r.FirstLine != "", nil
	case !p.hasMask:
	case kind == openStart || kind == latePart:
		return false, errOpenStart
	case kind != openEnd:
		return false, ErrCutSecret
	case p.anyMask(func(m *mask.Masker) bool {
		return m.MayEndInSecret(r.Message) || r.Parsed && m.MayEndInSecret(record.ValidText(record.View(r.Raw)))
	}):
		return false, errOpenEnd
	}
	if kind <= openStart && !p.Ordered { // no later hop needs the mark
		r.Fields = slices.DeleteFunc(slices.Clone(r.Fields), func(f record.Field) bool { return f.Name == record.PartOfField })
	}
	return kind == latePart || kind == laterCutPart || r.FirstLine != "", nil
}

// IsSafeAfter reports whether the source has masks, and they need not see the earlier text of r's record to mask r.
func (p *Parser) IsSafeAfter(before string, r *record.Record) bool {
	if !p.hasMask || before == "" {
		return false
	}
	// A later part takes the fields of the first line. A field can name a secret of the text, or repeat one.
	var fields string
	if r.FirstLine != "" {
		members, err := p.split(nil, new(*r), true)
		if err != nil {
			return false
		}
		for _, m := range members {
			fields += fmt.Sprintf("%s=%q\n", m.Name, m.Value)
		}
	}
	return !p.anyMask(func(m *mask.Masker) bool {
		return m.HidesMore(fields+before, r.Message, "") || m.HidesMore("", fields, before+r.Message)
	})
}

// anyMask reports whether doubts is true for one of the source's masks, or whether they cannot be made.
func (p *Parser) anyMask(doubts func(*mask.Masker) bool) bool {
	for _, newMasker := range p.newMaskers[len(p.masks):] {
		m, err := conf.Resolve(func(env *conf.Env) (*mask.Masker, error) { return newMasker(env, p.Format) })
		if err != nil { // the clean stage reports this error
			return true
		}
		p.masks = append(p.masks, m)
	}
	return slices.ContainsFunc(p.masks, doubts)
}

// split appends the members of a record to dst. It returns ErrDropped for a header or a comment.
func (p *Parser) split(dst []format.Member, r *record.Record, later bool) ([]format.Member, error) {
	text, firstLine := strings.TrimPrefix(record.ValidText(r.Message), "\ufeff"), r.FirstLine
	f, err := p.formatOf(r, text)
	r.Header, r.FirstLine = "", ""
	switch {
	case err != nil:
		return dst, err
	case later && firstLine == "": // an earlier hop has read the file
		return dst, nil
	case later:
		return p.splitFirstLine(dst, f, firstLine)
	}
	members, err := f.Split(dst, text)
	if _, cut := r.Field(record.TruncatedField); cut && err == nil {
		p.keepEnd(members[len(dst):], text)
	}
	return members, err
}

// formatOf returns the source's format, under the record's header if it has one.
func (p *Parser) formatOf(r *record.Record, text string) (format.Format, error) {
	if _, ok := p.Format.(format.Delimited); !ok {
		return p.Format, nil
	}
	if r.Header == format.NoRecord {
		return nil, ErrDropped
	}
	if p.table.rows == nil || p.table.header != r.Header {
		rows := p.Format.(format.Delimited).Wanting(p.members[:]...).WithHeader(r.Header)
		p.table = table{r.Header, &rows, rows.InUTC()}
	}
	if p.Unframed {
		noRow, err := p.table.rows.IsNoRow(text)
		if noRow {
			err = ErrDropped
		}
		if err != nil {
			return nil, err
		}
	}
	if p.table.utc {
		r.Zone = "UTC"
	}
	return p.table.rows, nil
}

// splitFirstLine gives a later part the members of its record's first line, so that it has the same system, key and
// time. Its own text stays its message, and is never read by the format.
func (p *Parser) splitFirstLine(dst []format.Member, f format.Format, firstLine string) ([]format.Member, error) {
	line, whole := strings.CutSuffix(firstLine, "\n")
	members, err := f.Split(dst, line)
	if err != nil {
		return dst, fmt.Errorf("this is a later part of a record, and by its first line %w", err)
	}
	kept := members[:len(dst)]
	for i, m := range members[len(dst):] {
		cutShort := !whole && len(dst)+i == len(members)-1
		if m.Name != p.members[messageRole] && !cutShort {
			kept = append(kept, m)
		}
	}
	return kept, nil
}

// keepEnd restores the spaces and line ends that the format has trimmed from the message of a first part. They lie in
// the middle of the whole record.
func (p *Parser) keepEnd(members []format.Member, text string) {
	const blank = " \r\n"
	content := strings.TrimRight(text, blank)
	for i := range members {
		m := &members[i]
		if value := strings.TrimRight(m.Value, blank); m.Name == p.members[messageRole] && strings.HasSuffix(content, value) {
			m.Value = value + text[len(content):]
		}
	}
}
