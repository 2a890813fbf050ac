package elastic

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

const (
	maxID    = 512 // bytes, the server's limit
	maxIndex = 255 // likewise
	// maxDepth is far above the 20 levels that a mapping allows. Some thousands overflow the stack of an old server,
	// which then exits.
	maxDepth = 500

	actionStart, actionMiddle, actionEnd = `{"index":{"_index":"`, `","_id":"`, `","version_type":"external_gte","version":`
)

var byteOrderMark = []byte("\uFEFF")

// A Document is what is stored for one tuple. It replaces any that has the same index and id.
type Document struct {
	// Index is an index, or an alias with a write index. It cannot be a data stream, where nothing can be replaced.
	Index string
	// ID has 1 to 512 bytes of UTF-8.
	ID string
	// Source is one JSON object, on any number of lines.
	Source []byte
}

// size returns about how many bytes d adds to a request.
func (d Document) size() int {
	return len(actionStart+actionMiddle+actionEnd) + 20 + len(d.Index) + len(d.ID) + len(d.Source) + 1
}

// object returns the source without a byte order mark or surrounding white space.
func (d Document) object() []byte {
	return bytes.TrimSpace(bytes.TrimPrefix(d.Source, byteOrderMark))
}

// check finds the faults for which a server would refuse the whole request, or misread it. Other faults in the source
// are left to the server, which must parse it anyway.
func (d Document) check() error {
	object := d.object()
	switch {
	case d.ID == "":
		return errors.New("the document has no id, so a replay would double it: derive one from the tuple")
	case len(d.ID) > maxID:
		return fmt.Errorf("the document's id has %d bytes, and the limit is %d: use a hash of it", len(d.ID), maxID)
	case !utf8.ValidString(d.ID):
		return fmt.Errorf("the document's id %q is not UTF-8: encode it, as hex for one", d.ID)
	case len(object) == 0 || object[0] != '{':
		return errors.New("the document's source is not a JSON object")
	case tooDeep(object):
		return fmt.Errorf("the document's source is nested more than %d deep", maxDepth)
	case bytes.IndexByte(object, '\n') >= 0 && !json.Valid(object): // in valid JSON, a line break is only white space
		return fmt.Errorf("the document's source is not valid JSON: %w", json.Unmarshal(object, new(struct{})))
	}
	return nil
}

func tooDeep(object []byte) bool {
	if bytes.Count(object, []byte("{"))+bytes.Count(object, []byte("[")) <= maxDepth {
		return false
	}
	depth, quoted := 0, false
	for i := 0; i < len(object) && depth <= maxDepth; i++ {
		switch c := object[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\':
			i++
		case !quoted && (c == '{' || c == '['):
			depth++
		case !quoted && (c == '}' || c == ']'):
			depth--
		}
	}
	return depth > maxDepth
}

// checkIndex applies the server's rules for index names. It also rejects date math, a name in <…>, because that depends
// on the clock and a mistake in it fails the whole request.
func checkIndex(name string) error {
	const illegal = `\/*?"<>|,#: `
	var fault string
	switch {
	case name == "" || len(name) > maxIndex:
		fault = fmt.Sprintf("have 1 to %d bytes", maxIndex)
	case !utf8.ValidString(name):
		fault = "be UTF-8"
	case strings.ContainsAny(name, illegal) || strings.ContainsFunc(name, func(r rune) bool { return r < ' ' }):
		fault = "have no space, control character or any of " + strings.TrimSpace(illegal)
	case strings.ContainsAny(name[:1], "_-+") || name == "." || name == "..":
		fault = "not begin with _, - or +, or be . or .."
	default:
		return nil
	}
	return fmt.Errorf("the index name %.300q is illegal: it must %s", name, fault)
}

// appendTo appends the two lines of a bulk request that store d, which has passed both checks.
func (d Document) appendTo(b, version []byte) []byte {
	const hex = "0123456789abcdef"
	b = append(append(append(b, actionStart...), d.Index...), actionMiddle...)
	for i := range len(d.ID) {
		if c := d.ID[i]; c < ' ' || c == '"' || c == '\\' {
			b = append(b, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		} else {
			b = append(b, c)
		}
	}
	b = append(append(append(b, actionEnd...), version...), "}}\n"...)
	for line := range bytes.Lines(d.object()) {
		b = append(b, bytes.TrimRight(line, "\r\n")...)
	}
	return append(b, '\n')
}
