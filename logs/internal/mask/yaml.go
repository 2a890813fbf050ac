package mask

import "strings"

// This file reads the values that stand on the lines below their name, as in YAML.

// endsLine reports whether s begins with the end of a line. An escaped line end
// counts if an indented line or a list item follows.
func endsLine(s string) bool {
	return endsWord(s, "\r\n") || prefixLength(s, `\n `, `\n- `, `\r\n `, `\r\n- `) > 0
}

// readLinesBelow reads the value of a name whose line ends at pos, just after
// the colon. Below a YAML key, the value is the lines that are indented further
// and the items of a list. Below a sentence, it is only a random-looking word
// on a line of its own.
func (f *finder) readLinesBelow(m mention, pos int) {
	text := f.text
	pos += prefixLength(text[pos:], "\r")
	if byteAt(text, pos) != '\n' || pos < f.linesEnd {
		return
	}
	start := skipBack(text, m.from, func(b byte) bool { return b == ' ' || b == '-' })
	isKey := start == 0 || text[start-1] == '\n' || start == f.quotes.stringStart(start)
	for pos < len(text) {
		from := skip(text, pos+1, func(b byte) bool { return b == ' ' })
		end := from + lengthTo(text[from:], "\n")
		f.linesEnd = end
		line := span{from, from + len(strings.TrimRight(text[from:end], " \t\r"))}
		isItem := strings.HasPrefix(text[from:], "- ")
		if depth := from - (pos + 1); !isItem && !isKey || isKey && (depth < m.from-start || depth == m.from-start && !isItem) {
			if word := strings.TrimSpace(text[from:end]); text[skipBack(text, pos, isSpace)-1] == ':' && looksRandom(word) &&
				!strings.ContainsAny(strings.TrimRight(word, "="), " =") {
				f.hide(span{line.to - len(word), line.to}, ofSentence)
			}
			f.linesEnd = pos
			return
		}
		f.hideLine(line)
		pos = end
	}
}

// hideLine hides the value on one line of YAML, unless the line's own key names
// metadata.
func (f *finder) hideLine(line span) {
	text := f.text[:line.to]
	line.from += prefixLength(text[line.from:], "- ")
	rest := text[line.from:]
	if n := pairLength(rest, true); n > 0 && rest[n-1] == ':' && endsWord(rest[n:], " ") {
		if isMetadata(rest[:n-1]) {
			return
		}
		line.from = skip(text, line.from+n, isBlank)
	}
	if quote := byteAt(text, line.from); isQuote(quote) && line.to > line.from+1 && text[line.to-1] == quote {
		line = span{line.from + 1, line.to - 1}
	}
	if value := text[line.from:line.to]; !isFlag(value) && !strings.HasPrefix(value, "# ") {
		f.hide(line, ofSentence)
	}
}
