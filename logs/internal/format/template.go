package format

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// A template reads back what a logger wrote by a pattern of literal text and values: log4j's, or nginx's.
//
// Some values have a shape that tells where they end, such as a time or a number. The others are open: a thread's name
// can hold anything, the text that follows it included. So the parts fall into runs, of literals and shaped values, with
// one open value between two runs, and an open value ends at the first place where the whole of the next run fits:
//
//	[%t:%C@%L] %m        [QuorumPeer[myid=1]/0:0:2181:Election@774] Notification
//
// As in a glob, the first place leaves the most room for the rest, so a match never goes back to an earlier value.
// Only a message with more behind it is sought from the right. The bytes read at places that do not fit are charged
// to a budget in proportion to the text, which makes the time linear whatever the text is.
type template struct {
	parts []part // the last is a lineEnd or a remainder
	// escaped says that the logger puts no bare " in a value.
	escaped bool
	groups  int // how many padded groups there are
}

// maxGroups limits the padded groups of one pattern.
const maxGroups = 8

// add appends a part. Nothing tells where an open value ends if another value follows at once, so those become one.
func (t *template) add(p part) error {
	if len(t.parts) == 0 {
		t.parts = append(t.parts, p)
		return nil
	}
	switch last, before := &t.parts[len(t.parts)-1], t.neighbour(len(t.parts), -1); {
	case last.kind == literal && p.kind == literal:
		last.text += p.text
	case !before.isOpen() || p.kind == literal || p.kind == lineEnd || p.isGroupEdge():
		t.parts = append(t.parts, p)
	case p.name == "time" || p.name == "level" || last.isGroupEdge():
		return fmt.Errorf("nothing tells where %s ends and %s begins: use format: regex", before.text, p.text)
	case last.kind == message || p.kind == message:
		*last = part{kind: message, text: last.text + p.text, name: "message"}
	default:
		*last = part{kind: open, text: last.text + p.text, name: last.name + "_" + p.name, guarded: last.guarded || p.guarded}
	}
	return nil
}

// neighbour returns the nearest part before or after part i, as step is -1 or 1, that is not the edge of a group.
// If there is none, it returns an empty literal.
func (t *template) neighbour(i, step int) *part {
	for i += step; i >= 0 && i < len(t.parts); i += step {
		if !t.parts[i].isGroupEdge() {
			return &t.parts[i]
		}
	}
	return &noPart
}

var noPart part

// literalBeside returns the text of a part's neighbour if that is a literal.
func (t *template) literalBeside(i, step int) string {
	if p := t.neighbour(i, step); p.kind == literal {
		return p.text
	}
	return ""
}

// Names implements Format.
func (t *template) Names() ([]string, bool) {
	var names []string
	for _, p := range t.parts {
		if p.kind == optional {
			names = append(names, p.gives...)
		} else if p.name != "" {
			names = append(names, p.name)
		}
	}
	return names, true
}

// A match is the state of reading one text.
type match struct {
	*template
	text    string
	members []Member
	budget  int

	groupStarts [maxGroups]int
	multiline   bool // the text has an LF
	// plain says that no value is taken for a list.
	plain bool

	// The furthest part that did not fit, and where.
	missed, missedAt int
	ambiguous        *part
}

// split appends the values of text, and returns the lines that follow the pattern's end.
func (t *template) split(dst []Member, text string) (_ []Member, after string, _ error) {
	var m match
	m.template, m.text, m.members = t, text, dst
	m.budget, m.multiline = 16*len(text)+4096, strings.IndexByte(text, '\n') >= 0
	end := m.from(0, 0)
	if end < 0 && m.ambiguous == nil && slices.ContainsFunc(t.parts, func(p part) bool { return p.list }) {
		m.members, m.plain = dst, true // a value may end in a comma
		end = m.from(0, 0)
	}
	if end < 0 {
		return dst, "", m.explain()
	}
	return m.members, text[end:], nil
}

func (m *match) explain() error {
	switch p := m.parts[m.missed]; {
	case m.ambiguous != nil:
		return fmt.Errorf("%s could end in two places, since a value holds the text that follows it", m.ambiguous.text)
	case m.budget < 0:
		return errors.New("too many places in it look like the end of a value")
	case p.kind == literal:
		return fmt.Errorf("expected %q at byte %d", p.text, m.missedAt+1)
	case p.kind == lineEnd:
		return fmt.Errorf("expected the end of the line at byte %d", m.missedAt+1)
	default:
		return fmt.Errorf("expected %s at byte %d", p.text, m.missedAt+1)
	}
}

// from matches the parts from i on at pos, and returns where they end, or -1.
func (m *match) from(i, pos int) int {
	i, pos = m.run(i, pos)
	guarded, guardedEnd := -1, 0 // the open value before this one, if it is guarded
	for pos >= 0 && i < len(m.parts) {
		if m.parts[i].kind == message {
			return m.fromMessage(i, pos)
		}
		this, slot := i, len(m.members)
		m.members = appendMember(m.members, m.parts[i].name, "", false)
		if m.parts[this].quotesEmpty && strings.HasPrefix(m.text[pos:], `""`) {
			pos += len(`""`)
		}
		var end int
		start, limit := pos, m.limit(pos)
		end, i, pos = m.seek(this+1, pos+m.parts[this].least(m.text[pos:limit]), limit)
		if pos < 0 {
			break
		}
		m.members[slot].Value = m.parts[this].unpad(m.text[start:end])
		if guarded >= 0 && m.fitsAgain(guarded+1, guardedEnd+1, end) {
			m.ambiguous = &m.parts[guarded]
			return -1
		}
		guarded = -1
		if m.parts[this].guarded {
			guarded, guardedEnd = this, end
		}
	}
	return pos
}

// run matches the run of parts that starts at i, at pos. It returns the part and the place after it, or a place of -1.
func (m *match) run(i, pos int) (int, int) {
	start := pos
	for ; i < len(m.parts); i++ {
		p, rest, n := &m.parts[i], m.text[pos:], -1
		switch p.kind {
		case open, message:
			return i, pos
		case literal:
			n = literalLength(rest, p.text)
		case lineEnd:
			n = lineEndLength(rest)
		case remainder:
			n, m.members = len(rest), appendMember(m.members, p.name, rest, false)
		case shaped:
			var value string
			value, n = p.read(rest)
			m.members = appendMember(m.members, p.name, value, false)
		case optional:
			if m.members, n = p.take(m.members, rest); n < 0 {
				m.budget -= len(rest)
			}
		case groupStart:
			m.groupStarts[p.group], n = pos, p.leadingPadding(rest)
		case groupEnd:
			n = p.trailingPadding(m.text[m.groupStarts[p.group]:pos], rest, m.literalBeside(i, 1))
		}
		if n < 0 {
			m.budget -= pos - start + 1
			if i > m.missed || i == 0 || i == m.missed && m.missedAt == 0 {
				m.missed, m.missedAt = i, pos
			}
			return i, -1
		}
		pos += n
	}
	return i, pos
}

// seek finds the first place, from pos to limit, at which the run that starts at part i fits. It returns that place,
// and what run returns.
func (m *match) seek(i, pos, limit int) (at, next, end int) {
	kept, list := len(m.members), m.parts[i-1].list && !m.plain
	for at = pos; at <= limit && m.budget >= 0; at++ {
		skip := -1
		if p := &m.parts[i]; p.kind == literal && (!m.escaped || p.text[0] != '"') { // the only bare " is at the limit
			skip = strings.IndexByte(m.text[at:limit], p.text[0])
		} else if p.isGroupEdge() {
			skip = 0
		}
		at += skip
		if skip < 0 {
			at = limit
		}
		if list && betweenItems(m.text, at) || at < limit && !utf8.RuneStart(m.text[at]) {
			continue
		}
		if next, end = m.run(i, at); end >= 0 {
			return at, next, end
		}
		m.members = m.members[:kept]
	}
	if i > m.missed {
		m.missed, m.missedAt = i, limit
	}
	return 0, i, -1
}

// fitsAgain reports whether the run that starts at part i also fits between pos and end. If any other reading of the
// text exists, then for some run it does.
func (m *match) fitsAgain(i, pos, end int) bool {
	kept := len(m.members)
	_, _, again := m.seek(i, pos, min(m.limit(pos-1), end))
	m.members = m.members[:kept]
	return again >= 0 && again <= end || m.budget < 0
}

// fromMessage is from for a message with more behind it. It ends as late as it can, on the first line where it can.
func (m *match) fromMessage(i, start int) int {
	slot := len(m.members)
	m.members = appendMember(m.members, m.parts[i].name, "", false)
	next := m.literalBeside(i, 1)
	for line := start; line <= len(m.text) && m.budget >= 0; {
		limit := m.limit(line)
		for at := limit; at >= line && m.budget >= 0; {
			if end := m.from(i+1, at); end >= 0 {
				m.members[slot].Value = m.parts[i].unpad(m.text[start:at])
				return end
			}
			m.members, m.budget = m.members[:slot+1], m.budget-(limit-at)
			if next == "" {
				break
			}
			at = line + strings.LastIndexByte(m.text[line:at], next[0])
		}
		line = limit + max(1, lineEndLength(m.text[limit:]))
	}
	return -1
}

// limit returns the furthest place at which an open value that starts at pos can end.
func (m *match) limit(pos int) int {
	rest := m.text[pos:]
	if m.escaped {
		rest = rest[:bareQuote(rest)]
	}
	if !m.multiline {
		return pos + len(rest)
	}
	if n := strings.IndexByte(rest, '\n'); n >= 0 {
		rest = strings.TrimSuffix(rest[:n], "\r")
	}
	return pos + len(rest)
}

// bareQuote returns the place of the first " that no backslash escapes, or len(s).
func bareQuote(s string) int {
	for at := 0; ; at++ {
		n := strings.IndexByte(s[at:], '"')
		if n < 0 {
			return len(s)
		}
		at += n
		if (at-len(strings.TrimRight(s[:at], `\`)))%2 == 0 {
			return at
		}
	}
}
