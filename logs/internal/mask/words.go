package mask

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	ahocorasick "github.com/petar-dambovaliev/aho-corasick"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A wordList finds any number of words in one pass.
type wordList struct {
	automaton         ahocorasick.AhoCorasick
	forms             []string // sorted
	shortest, longest int
	// starts is a Bloom filter of the words' first bytes. It lets most of a text
	// skip the automaton, which is slow.
	starts [1 << 10]uint64
}

// startBit returns the bit of starts for the first bytes of s, which must be at
// least as long as the shortest word.
func (w *wordList) startBit(s string) (word *uint64, bit uint64) {
	h := uint32(s[0]) | uint32(s[min(w.shortest-1, 1)])<<8 | uint32(s[min(w.shortest-1, 2)])<<16 | uint32(s[min(w.shortest-1, 5)])<<24
	h = h * 0x9e3779b1 >> 16
	return &w.starts[h/64], 1 << (h % 64)
}

// candidates returns the span of a text that contains every possible occurrence
// of a word.
func (w *wordList) candidates(text string) span {
	within := span{len(text), 0}
	for pos := range len(text) - w.shortest + 1 {
		if word, bit := w.startBit(text[pos:]); *word&bit != 0 {
			within = span{min(within.from, pos), min(pos+w.longest, len(text))}
		}
	}
	return within
}

// newWordList returns nil if there are no words.
func newWordList(words []string) *wordList {
	var forms []string
	for _, word := range words {
		if word = lower(word); word != "" {
			forms = append(forms, word, strings.ReplaceAll(word, " ", "+")) // as in a form
		}
	}
	slices.Sort(forms)
	if forms == nil {
		return nil
	}
	builder := ahocorasick.NewAhoCorasickBuilder(ahocorasick.Opts{MatchKind: ahocorasick.StandardMatch})
	w := &wordList{automaton: builder.Build(slices.Compact(slices.Clone(forms))), forms: forms, shortest: len(forms[0])}
	for _, form := range forms {
		w.shortest, w.longest = min(w.shortest, len(form)), max(w.longest, len(form))
	}
	for _, form := range forms {
		word, bit := w.startBit(form)
		*word |= bit
	}
	return w
}

// find appends the spans of the words in a lower-case text. It also finds words
// that overlap.
func (w *wordList) find(spans []span, text string) []span {
	first, within := len(spans), w.candidates(text)
	if within.empty() {
		return spans
	}
	matches := w.automaton.IterOverlapping(text[within.from:within.to])
	for m := matches.Next(); m != nil; m = matches.Next() {
		at := span{within.from + m.Start(), within.from + m.End()}
		if last := len(spans) - 1; last >= first && at.from <= spans[last].to {
			spans[last] = span{min(spans[last].from, at.from), at.to}
		} else {
			spans = append(spans, at)
		}
	}
	return spans
}

const maxWordsBytes = 1 << 20

// ReadWords reads a list with one word or phrase on each line. It is UTF-8, unless a byte-order mark says UTF-16.
func ReadWords(r io.Reader) ([]string, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxWordsBytes+1))
	text := string(data)
	switch {
	case err != nil:
		return nil, err
	case len(text) > maxWordsBytes:
		return nil, errors.New("it is larger than 1 MiB, the limit for a list of words")
	}
	var words []string
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
		if !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			return nil, fmt.Errorf("line %d is not UTF-8, so its word would never be found: save the file as UTF-8", i+1)
		}
		if word := strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")); word != "" {
			words = append(words, word)
		}
	}
	if words == nil {
		return nil, errors.New("it has no words: write one on each line")
	}
	return words, nil
}
