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
type wordList struct{ automaton ahocorasick.AhoCorasick }

// newWordList returns nil if there are no words.
func newWordList(words []string) *wordList {
	var forms []string
	for _, word := range words {
		if word = lower(word); word != "" {
			forms = append(forms, word, strings.ReplaceAll(word, " ", "+")) // as in a form
		}
	}
	if slices.Sort(forms); forms == nil {
		return nil
	}
	builder := ahocorasick.NewAhoCorasickBuilder(ahocorasick.Opts{MatchKind: ahocorasick.StandardMatch})
	return &wordList{builder.Build(slices.Compact(forms))}
}

// find appends the places of the words in a text that is in lower case. Words that overlap are all found.
func (w *wordList) find(spans []span, text string) []span {
	first := len(spans)
	matches := w.automaton.IterOverlapping(text)
	for m := matches.Next(); m != nil; m = matches.Next() {
		if last := len(spans) - 1; last >= first && m.Start() <= spans[last].to {
			spans[last] = span{min(spans[last].from, m.Start()), m.End()}
		} else {
			spans = append(spans, span{m.Start(), m.End()})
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
