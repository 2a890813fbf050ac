package http

import (
	"bytes"
	"encoding/json"
	"errors"
	"mime"
	"strings"
)

var byteOrderMark = []byte("\ufeff")

// A cutter cuts a body into lines, one at a time.
type cutter struct {
	rest   []byte
	number int
}

func newCutter(body []byte) *cutter { return &cutter{rest: bytes.TrimPrefix(body, byteOrderMark)} }

// next returns the next line that is not blank and its number, or nil at the end.
func (c *cutter) next() (line []byte, number int) {
	for len(c.rest) > 0 {
		line, c.rest, _ = bytes.Cut(c.rest, []byte{'\n'})
		line = bytes.TrimSuffix(line, []byte{'\r'})
		c.number++
		if len(bytes.TrimSpace(line)) > 0 {
			return line[:len(line):len(line)], c.number
		}
	}
	return nil, 0
}

// count returns the number of lines that next has yet to return.
func (c *cutter) count() (n int) {
	for ahead := *c; ; n++ {
		if line, _ := ahead.next(); line == nil {
			return n
		}
	}
}

// checkIsLines rejects the common kinds of body that are not lines. Otherwise such a body would be cut at its newlines,
// stored as fragments, and confirmed to its sender.
func checkIsLines(body []byte, contentType string) error {
	mediaType, _, _ := mime.ParseMediaType(contentType) // any other type, or none, is taken for lines
	switch {
	case bytes.HasPrefix(body, []byte("\x1f\x8b")):
		return errors.New("the body is compressed: send it with Content-Encoding: gzip")
	case bytes.HasPrefix(body, []byte("\xff\xfe")) || bytes.HasPrefix(body, []byte("\xfe\xff")):
		return errors.New("the body is in UTF-16: send it in UTF-8")
	case bytes.IndexByte(body, '\n') < 0 && bytes.Count(bytes.TrimRight(body, "\r"), []byte("\r")) > 1:
		return errors.New("the body's lines end in CR alone: end them in LF or CRLF")
	case strings.HasPrefix(mediaType, "multipart/"):
		return errors.New("the body is a form: send the lines alone, as curl --data-binary @FILE does")
	case mediaType == "application/json":
		text := bytes.TrimSpace(bytes.TrimPrefix(body, byteOrderMark))
		if (bytes.HasPrefix(text, []byte("[")) || bytes.Contains(text, []byte("\n"))) && json.Valid(text) {
			return errors.New("the body is a JSON array, or JSON on several lines: send one object a line (NDJSON)")
		}
	}
	return nil
}
