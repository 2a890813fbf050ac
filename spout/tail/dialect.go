package tail

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
)

// A dialect holds the settings that turn a file's bytes into records.
type dialect struct {
	charset
	limit     int
	newFramer func() Framer // nil if every line is a record
}

// A charset is an encoding, with the bytes that it uses for line ends and for the byte-order mark.
type charset struct {
	encoding    encoding.Encoding // nil for UTF-8
	lf, cr, bom string
}

// unicodeCharsets are keyed by their WHATWG names. In every other encoding, LF and CR are single bytes that are never
// part of another character.
var unicodeCharsets = map[string]charset{
	"utf-8":    {nil, "\n", "\r", "\xef\xbb\xbf"},
	"utf-16le": {unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), "\n\x00", "\r\x00", "\xff\xfe"},
	"utf-16be": {unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), "\x00\n", "\x00\r", "\xfe\xff"},
}

func (c Config) dialect() (dialect, error) {
	if c.MaxRecordBytes < 0 || c.MaxRecordBytes > MaxRecordBytes {
		return dialect{}, fmt.Errorf("the limit on a record must be from 1 to %d bytes, not %d",
			MaxRecordBytes, c.MaxRecordBytes)
	}
	enc, err := htmlindex.Get(cmp.Or(c.Encoding, "utf-8"))
	if err != nil || enc == encoding.Replacement {
		return dialect{}, fmt.Errorf("unknown encoding %.80q: use a name such as utf-8, utf-16le, gbk, gb18030, big5, "+
			"shift_jis, euc-kr or windows-1252", c.Encoding)
	}
	name, _ := htmlindex.Name(enc) // cannot fail, since enc came from the index
	set, ok := unicodeCharsets[name]
	if !ok {
		set = charset{encoding: enc, lf: "\n", cr: "\r"}
	}
	d := dialect{set, cmp.Or(c.MaxRecordBytes, defaultRecordBytes), c.NewFramer}
	if c.NewFramer == nil && c.StartsRecord != nil {
		d.newFramer = func() Framer { return &startFramer{starts: c.StartsRecord} }
	}
	return d, nil
}

// of returns the dialect for a file that starts with head. A byte-order mark overrides the configured encoding.
func (d dialect) of(head []byte) dialect {
	for _, set := range unicodeCharsets {
		if bytes.HasPrefix(head, []byte(set.bom)) {
			d.charset = set
		}
	}
	return d
}

// compressed matches, in hexadecimal, the start of a gzip, zstd, xz, lz4, zip or bzip2 file.
var compressed = regexp.MustCompile(`^(1f8b|28b52ffd|fd377a585a00|04224d18|504b0304|425a683.314159)`)

// crOnly matches a head of several lines that end in CR alone. A progress bar differs: it starts with its CR.
var crOnly = regexp.MustCompile(`^([^\r\n\x00]+\r+){2}[^\n]*$`)

var (
	errCompressed = errors.New("it is compressed: unpack it, or exclude it")
	errCROnly     = errors.New(`its lines end in CR alone, so it would be one line: convert it with tr '\r' '\n'`)
)

// checkHead refuses a file that starts like something other than lines of text.
func checkHead(head []byte) error {
	switch {
	case compressed.MatchString(fmt.Sprintf("%.8x", head)):
		return errCompressed
	case crOnly.Match(head):
		return errCROnly
	}
	return nil
}
