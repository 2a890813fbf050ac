package tail

import (
	"bytes"
	"cmp"
	"strings"
	"unsafe"

	"github.com/segmentio/asm/utf8"
)

// A record is usually emitted whole, as one part. It has several parts if it is over the limit, or if it continues
// after a flush. Each part is emitted as a Record with its own offset.

// firstLineBytes is how much of a record's first line its later parts carry.
const firstLineBytes = 4 << 10

// A record is the splitter's state for the last record that the framer has started.
type record struct {
	known     bool
	start     int64
	state     FrameState
	header    string
	firstLine string // set when its first part ends, if another can follow
	inLine    bool   // its text so far ends within a line
}

// A part is the lines of the record that have not been emitted.
type part struct {
	held bool
	// Its span runs from the start of its first line to the end of the last one that is not blank.
	span
	first   span // its first line
	whole   bool // the first line is complete
	number  int  // the number of lines before the part
	midLine bool // it does not begin at the start of a line
	cut     bool // it continues a line of the previous part
	// In a part that began before splitter.from, rest is the piece that starts at from.
	rest *part
}

// take applies a frame to a span. It returns false if the record must be abandoned first.
func (s *splitter) take(l span, last bool, f *Frame) bool {
	if f.State == FrameBroken {
		s.record.header = cmp.Or(f.Header, s.record.header)
		return false
	}
	if f.Starts || !s.record.known && f.State != FrameSkipped {
		s.endPart(false)
		s.record = record{known: f.State != FrameSkipped, start: l.start, header: f.Header}
	}
	if f.State == FrameSkipped {
		if s.part.held && l.end-s.part.body > int64(s.limit+slack) { // blank lines must not pile up
			if s.record.state == FrameDoubtful {
				return false
			}
			s.endPart(true)
		}
		return true
	}

	// An earlier run has emitted everything before from, so a part ended there.
	if l.start < s.from && s.from < l.end {
		before := l
		before.end, before.stop = s.from, max(l.body, min(l.stop, s.from))
		s.add(before, last)
		l.start, l.body, l.stop = s.from, s.from, max(l.stop, s.from)
	}
	if p := &s.part; p.held && p.start < s.from && s.from <= l.start {
		if s.record.state != FrameUnfinished && s.record.state != FrameDoubtful {
			s.endPart(true)
		} else if p.rest == nil { // the earlier run may have abandoned the record, so keep the part until that is known
			p.rest = new(part)
			s.beginPart(p.rest, l, last)
		}
	}

	if s.part.held && l.stop-s.part.body > int64(s.limit) {
		if s.record.state == FrameDoubtful {
			return false
		}
		// The part keeps its line end, so that the parts can be joined with nothing between them.
		s.part.stop, s.part.end, s.part.cut = l.start, l.start, true
		s.endPart(true)
	}
	s.record.state = f.State
	if s.part.held || !last || l.start == s.record.start || len(bytes.TrimSpace(s.decode(s.bytes(l.body, l.stop)))) > 0 {
		s.add(l, last)
	}
	s.record.inLine = !l.hasLineEnd()
	if f.State == FrameComplete {
		s.endPart(s.record.inLine)
	}
	return true
}

// beginPart makes p a part that has only l.
func (s *splitter) beginPart(p *part, l span, last bool) {
	p.held, p.span, p.first, p.whole, p.rest = true, l, l, last, nil
	p.number, p.midLine, p.cut = s.number, s.midLine, s.record.inLine
}

// add appends a span to the part.
func (s *splitter) add(l span, last bool) {
	if !s.part.held {
		s.beginPart(&s.part, l, last)
	}
	s.part.stop, s.part.end = l.stop, l.end
	s.record.inLine = !l.hasLineEnd()
}

// abandon ends the record after its first line, and goes back to the line after that.
func (s *splitter) abandon() {
	s.framer.Abandon()
	switch p := &s.part; {
	case !p.held:
	case p.start == s.record.start || p.midLine:
		p.span, p.cut = p.first, p.cut || !p.whole
		s.start, s.number, s.midLine, s.record.inLine = p.end, p.number, !p.hasLineEnd(), !p.hasLineEnd()
		if p.hasLineEnd() {
			s.number++
		}
		s.endPart(s.midLine)
	default: // that line is in an earlier part
		s.start, s.number, s.midLine = p.start, p.number, false
		p.held = false
	}
	s.record.state, s.searched = FrameComplete, 0
}

// endPart emits the part, if there is one. Each record gets its own copy of the bytes, so that a record which stays in
// flight does not keep a whole chunk in memory.
func (s *splitter) endPart(mayGoOn bool) {
	p := &s.part
	if !p.held {
		return
	}
	p.held = false
	later := p.start > s.record.start
	if (mayGoOn || p.rest != nil) && !later {
		s.record.firstLine = s.firstLine()
	}
	if rest := p.rest; rest != nil && rest.start < p.end {
		rest.stop, rest.end, rest.cut = p.stop, p.end, rest.cut || p.cut
		p, later = rest, true
	}
	if p.start < s.from {
		return
	}
	s.out = append(s.out, *s.stampOf(p.first.end))
	r := &s.out[len(s.out)-1]
	r.Offset, r.End, r.Start, r.Header = p.start, p.end, s.record.start, s.record.header
	r.Cut = p.cut
	if later {
		r.Cut = p.cut || p.stop-s.record.start > int64(s.limit)
		r.FirstLine = s.record.firstLine
	}
	if s.numbered {
		r.Number = p.number + 1
	}
	raw := s.bytes(p.body, p.stop)
	own := make([]byte, len(raw))
	copy(own, raw)
	text := validText(s.decodeSpan(p.span, own))
	r.Raw, r.Text = own, unsafe.String(unsafe.SliceData(text), len(text))
	if p.stop > p.first.stop && strings.Contains(r.Text, "\r\n") {
		lines := strings.Split(r.Text, "\n")
		for i := range lines[:len(lines)-1] {
			lines[i] = strings.TrimRight(lines[i], "\r")
		}
		r.Text = strings.Join(lines, "\n")
	}
}

// firstLine returns the part's first line with an LF, or the first firstLineBytes of a longer or unfinished line.
func (s *splitter) firstLine() string {
	l := s.part.first
	if l.hasLineEnd() && l.stop-l.body <= firstLineBytes {
		return string(validText(s.decode(s.bytes(l.body, l.stop)))) + "\n"
	}
	start := s.decode(s.bytes(l.body, min(l.stop, l.body+firstLineBytes)))
	return strings.TrimRight(string(validText(start)), "\ufffd")
}

// validText replaces invalid UTF-8. It returns text itself if there is none.
func validText(text []byte) []byte {
	if !utf8.Valid(text) {
		return bytes.ToValidUTF8(text, []byte("\ufffd"))
	}
	return text
}
