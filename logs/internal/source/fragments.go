package source

import (
	"strings"
	"unicode/utf16"

	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/stage"
)

// A fragmentMarker marks the records that look whole, but may be fragments, so that the masks of this source or of a
// later hop can refuse them. A nil marker marks nothing.
type fragmentMarker struct{ parser *stage.Parser }

// marksFragments reports whether a mask may see the source's records.
func (s *Source) marksFragments() bool { return s.Masks || s.Ordered }

func (s *Source) newFragmentMarker(parser *stage.Parser) *fragmentMarker {
	if !s.marksFragments() {
		return nil
	}
	return &fragmentMarker{parser}
}

// mark marks r if it may lack its end, or if it follows before, the earlier text of its record. That text is empty if
// it is not known, and nil if there is none. It must stay in the spout, so the source's own masks judge it here.
func (m *fragmentMarker) mark(r *record.Record, unfinished bool, before *string) {
	if m == nil {
		return
	}
	switch {
	case before != nil && !m.isSafe(r, before):
		r.SetField(record.PartOfField, stage.UnknownStart)
	case unfinished:
		r.SetField(record.PartOfField, layout.SplitID(r.ID).Place)
	}
}

// isSafe reports whether the source's masks have seen the earlier text of r, and do not need it. Then r gets no mark,
// even if it is a later part, so that no mask refuses it.
func (m *fragmentMarker) isSafe(r *record.Record, before *string) bool {
	return m != nil && before != nil && m.parser.IsSafeAfter(*before, r)
}

// flumeLineLength is the default of Flume's deserializer.maxLineLength, in UTF-16 units. Its spooling directory source
// sends a longer line as several events, and marks none of them.
const flumeLineLength = 2048

// flumeLines finds the events that may be pieces of one line.
type flumeLines struct {
	marker *fragmentMarker
	cut    map[record.Origin]string // by host and file: the last event, if it had the full length
}

func (l flumeLines) mark(r *record.Record) {
	n := len(r.Message)
	full := flumeLineLength <= n && n <= 3*flumeLineLength && len(utf16.Encode([]rune(r.Message))) == flumeLineLength
	if !full && len(l.cut) == 0 {
		return
	}
	from := record.Origin{Host: r.Origin.Host, File: r.Origin.File}
	var before *string
	if text, ok := l.cut[from]; ok {
		before = new(text)
		delete(l.cut, from)
	}
	if full {
		if len(l.cut) >= 1024 {
			clear(l.cut)
		}
		l.cut[record.Origin{Host: strings.Clone(from.Host), File: strings.Clone(from.File)}] = strings.Clone(r.Message)
	}
	l.marker.mark(r, full, before)
}
