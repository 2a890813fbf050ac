package format

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// A template parses the lines that a logger wrote with a pattern of literal
// text and values, as log4j and nginx do.
//
// Some values are shaped: their form shows where they end, as with a time or a
// number. The others are open: a thread's name can hold anything, even the text
// that follows it in the pattern. So the parts form runs of literals and shaped
// values, with one open value between two runs. An open value ends at the first
// position where the whole next run matches, as the thread does here:
//
//	[%t:%C@%L] %m        [QuorumPeer[myid=1]/0:0:2181:Election@774] Notification
//
// As in a glob, the first position leaves the most room for the rest, so
// matching never backtracks to an earlier value. Only a message that more parts
// follow is matched from the right. The bytes that are read at positions that
// fail are charged to a budget in proportion to the text's length, which makes
// the time linear for any text.
type template struct {
	parts []part // the last is a lineEnd or a remainder
	// escaped says that the logger escapes every " in a value.
	escaped bool
	groups  int // how many padded groups there are
}

// maxGroups limits the padded groups of one pattern.
const maxGroups = 8

// add appends a part. If a value directly follows an open value, nothing shows
// where the first ends, so the two are joined into one.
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
		return fmt.Errorf("nothing shows where %s ends and %s begins: use format: regex", before.text, p.text)
	case last.kind == message || p.kind == message:
		*last = part{kind: message, text: last.text + p.text, name: "message"}
	default:
		*last = part{kind: open, text: last.text + p.text, name: last.name + "_" + p.name, untrusted: last.untrusted || p.untrusted}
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
			names = append(names, p.memberNames...)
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
	// noLists says that the parts' list flags are ignored.
	noLists bool

	// missed is the furthest part that failed to match, and missedAt the position
	// where it failed.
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
		m.members, m.noLists = dst, true // a value may end in a comma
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

// from matches the parts from index i on, starting at pos. It returns the
// position where they end, or -1.
func (m *match) from(i, pos int) int {
	i, pos = m.run(i, pos)
	untrusted, untrustedEnd := -1, 0 // the previous open value and its end, if that value is untrusted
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
		end, i, pos = m.seek(this+1, pos+m.parts[this].minLength(m.text[pos:limit]), limit)
		if pos < 0 {
			break
		}
		m.members[slot].Value = m.parts[this].unpad(m.text[start:end])
		if untrusted >= 0 && m.fitsAgain(untrusted+1, untrustedEnd+1, end) {
			m.ambiguous = &m.parts[untrusted]
			return -1
		}
		untrusted = -1
		if m.parts[this].untrusted {
			untrusted, untrustedEnd = this, end
		}
	}
	return pos
}

// run matches the run of parts that starts at index i against the text at pos.
// It returns the index and the position after the run. The position is -1 if
// the run does not match.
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

// seek finds the first position, from pos to limit, at which the run that
// starts at part i matches. It returns that position, followed by the results
// of run.
func (m *match) seek(i, pos, limit int) (at, next, end int) {
	kept, list := len(m.members), m.parts[i-1].list && !m.noLists
	for at = pos; at <= limit && m.budget >= 0; at++ {
		skip := -1
		if p := &m.parts[i]; p.kind == literal && (!m.escaped || p.text[0] != '"') { // the only unescaped " is at the limit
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

// fitsAgain reports whether the run that starts at part i also matches between
// pos and end. If the text can be split in a second way, this is true for some
// run.
func (m *match) fitsAgain(i, pos, end int) bool {
	kept := len(m.members)
	_, _, again := m.seek(i, pos, min(m.limit(pos-1), end))
	m.members = m.members[:kept]
	return again >= 0 && again <= end || m.budget < 0
}

// fromMessage is like from, for a message that more parts follow. The message
// ends on the first line where the rest matches, and as late in that line as
// possible.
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

// limit returns the furthest position at which an open value that starts at pos
// can end.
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

// bareQuote returns the position of the first " that no backslash escapes, or
// len(s).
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
