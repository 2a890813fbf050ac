package logs

import (
	"errors"
	"fmt"
	"strings"

	"github.com/topo/topo/logs/internal/format"
	"github.com/topo/topo/logs/internal/layout"
)

// This file is about the records that cannot be split by their own text alone: rows under a header, and the parts of a
// record that was cut or that went on after a pause.

// partOfField holds, in each such part, the id of the record's first part.
const partOfField = "part_of"

// noRecord is the Header of a line that is a header or a comment itself, or that lies within the record before it.
const noRecord = format.NoRecord

var errCutSecret = errors.New("the record is a part of one that was cut, so a mask could miss a secret that lies " +
	"across the cut: raise max_record in the source's files")

// A table is a delimited format under the header of the last record.
type table struct {
	header string
	rows   *format.Delimited
	utc    bool
}

// checkPart reports whether a record is a later part of another. A source with a mask refuses the parts of a cut one.
func (p *parser) checkPart(r *Record) (later bool, _ error) {
	first, _ := fieldValue(r.Fields, partOfField)
	if first == "" || layout.SplitID(first).Place != first { // a log may have a field of that name too
		return false, nil
	}
	if _, cut := fieldValue(r.Fields, truncatedField); cut && p.discreet {
		return false, errCutSecret
	}
	return !strings.HasPrefix(r.ID, first), nil
}

// split appends the members of a record to dst. It returns errDropped for a header or a comment.
func (p *parser) split(dst []format.Member, r *Record, later bool) ([]format.Member, error) {
	text, firstLine := strings.TrimPrefix(validText(r.Message), "\ufeff"), r.FirstLine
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
	if _, cut := fieldValue(r.Fields, truncatedField); cut && err == nil {
		p.keepEnd(members[len(dst):], text)
	}
	return members, err
}

// formatOf returns the source's format, under the record's header if it has one.
func (p *parser) formatOf(r *Record, text string) (format.Format, error) {
	if _, ok := p.format.(format.Delimited); !ok {
		return p.format, nil
	}
	if r.Header == noRecord {
		return nil, errDropped
	}
	if p.table.rows == nil || p.table.header != r.Header {
		rows := p.format.(format.Delimited).Wanting(p.members[:]...).WithHeader(r.Header)
		p.table = table{r.Header, &rows, rows.InUTC()}
	}
	if p.unframed {
		noRow, err := p.table.rows.IsNoRow(text)
		if noRow {
			err = errDropped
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
func (p *parser) splitFirstLine(dst []format.Member, f format.Format, firstLine string) ([]format.Member, error) {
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

// keepEnd gives the message of a first part the spaces and line ends that its format has trimmed, which lie within the
// whole record.
func (p *parser) keepEnd(members []format.Member, text string) {
	const blank = " \r\n"
	content := strings.TrimRight(text, blank)
	for i := range members {
		m := &members[i]
		if value := strings.TrimRight(m.Value, blank); m.Name == p.members[messageRole] && strings.HasSuffix(content, value) {
			m.Value = value + text[len(content):]
		}
	}
}
