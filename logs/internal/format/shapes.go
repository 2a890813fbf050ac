package format

import (
	"strings"
	"time"
	"unicode/utf8"

	"github.com/topo/topo/logs/internal/logtime"
)

// A class is a set of bytes.
type class [256]bool

const (
	digits    = "0123456789"
	capitals  = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	letters   = capitals + "abcdefghijklmnopqrstuvwxyz"
	wordBytes = letters + digits + "_"
)

var (
	digitClass, capitalClass, wordClass = classOf(digits), classOf(capitals), classOf(wordBytes)

	spaceClass, hexClass = classOf(" "), classOf(digits + "abcdef")

	lineEndClass, trailingSpace = classOf("\r\n"), classOf(" \r\n")
)

func classOf(members string) *class {
	c := new(class)
	for i := range len(members) {
		c[members[i]] = true
	}
	return c
}

// orNonASCII adds every byte outside ASCII to c, and returns c.
func (c *class) orNonASCII() *class {
	for b := 0x80; b < len(c); b++ {
		c[b] = true
	}
	return c
}

// span returns how many bytes at the start of s are of the class.
func (c *class) span(s string) int {
	n := 0
	for n < len(s) && c[s[n]] {
		n++
	}
	return n
}

// trimEnd removes the bytes of the class from the end of s. Unlike strings.TrimRight, it builds no set for each call.
func (c *class) trimEnd(s string) string {
	for s != "" && c[s[len(s)-1]] {
		s = s[:len(s)-1]
	}
	return s
}

// timeShape returns the scan function of a time's layout.
func timeShape(layout string) (func(string) int, error) {
	times, err := logtime.New(layout, time.UTC, 0)
	if err != nil {
		return nil, err
	}
	return times.Extent, nil
}

// mustTimeShape is timeShape for a constant.
func mustTimeShape(layout string) func(string) int {
	scan, err := timeShape(layout)
	if err != nil {
		panic(err)
	}
	return scan
}

// head returns the first 512 bytes of s, which is enough for any name or
// address. It bounds the cost of a search that finds nothing.
func head(s string) string {
	n := min(len(s), 512)
	for n > 0 && n < len(s) && !utf8.RuneStart(s[n]) {
		n--
	}
	return s[:n]
}

// tokenBefore returns the scan function for a run of the class's bytes,
// possibly empty, that the literal next follows. If next begins with a byte of
// the class, as in %C.%M or $remote_addr:$remote_port, the run ends at the last
// occurrence of that byte.
func tokenBefore(c *class, next string) func(string) int {
	return func(s string) int {
		n := c.span(head(s))
		if next != "" && c[next[0]] {
			if last := strings.LastIndexByte(s[:n], next[0]); last >= 0 {
				return last
			}
		}
		return n
	}
}
