package probe

import (
	"fmt"
	"iter"
	"math/bits"
	"strings"
)

const (
	// Cycle is the least number of values in a source's cycle.
	Cycle = 4096
	// WordsPerLine is the number of words in each of the [Lines].
	WordsPerLine = 10
	// Keys is the usual number of different words.
	Keys = 10_000
	// TupleBytes is the usual size of a tuple.
	TupleBytes = 100
)

// Random is the next of a series of numbers that Java can repeat.
func Random(s *uint64) uint64 {
	*s += 0x9e3779b97f4a7c15
	z := *s
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	return z ^ z>>27
}

// Lines returns one cycle of lines over so many words, with about four uses of each. Their number is a power of two.
func Lines(keys int) []string {
	lines, seed := make([]string, max(Cycle, 1<<bits.Len(uint(4*keys/WordsPerLine)))), uint64(1)
	words := make([]string, WordsPerLine)
	for i := range lines {
		for j := range words {
			words[j] = fmt.Sprintf("word%05d", Random(&seed)%uint64(keys))
		}
		lines[i] = strings.Join(words, " ")
	}
	return lines
}

// CountsDigest is the digest of word counts: the sum of every count that a word has had.
func CountsDigest(counts iter.Seq2[string, int]) (sum int64) {
	for _, n := range counts {
		sum += int64(n) * int64(n+1) / 2
	}
	return sum
}
