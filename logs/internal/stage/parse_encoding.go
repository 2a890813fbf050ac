package stage

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/topo/topo/logs/internal/record"
)

// whyGarbled returns the sign that an unparsed record was read in the wrong encoding, or "".
func whyGarbled(r *record.Record) string {
	switch text := r.Message; {
	case len(text) > 3 && text[1] == 0 && text[3] == 0 && text[0] != 0 && text[2] != 0:
		return "it looks like UTF-16, which is not the source's encoding"
	case text == record.View(r.Raw): // the usual case; the two share their memory, so the comparison reads nothing
	case strings.Contains(text, "\ufffd") && strings.Count(text, "\ufffd") > strings.Count(record.View(r.Raw), "\ufffd"): // decoding has added some
		return "it has bytes that are not of the source's encoding"
	}
	return ""
}

// invisibleCause names a character that can make a text fail to parse although it looks right, or returns "".
func invisibleCause(text string) string {
	switch {
	case strings.Contains(text, "\u00a0"):
		return "it has a no-break space"
	case strings.Contains(text, "\x1b["):
		return "it has a terminal's colour codes"
	}
	return ""
}

// checkMaskable refuses an unparsed record in which a mask could miss a secret. Garbled is the result of whyGarbled,
// and split reports whether the source's format is still to split the record.
func checkMaskable(r *record.Record, garbled string, split bool) error {
	if _, earlier := r.Field(record.EncodingErrorField); earlier && r.System != "" {
		return errors.New("a mask cannot read the record, since an earlier hop read it in the wrong encoding: " +
			"correct the encoding there")
	}
	if _, earlier := r.Field(record.ParseErrorField); earlier && !split {
		return errors.New("a mask cannot tell the record's fields, since an earlier hop could not parse it: " +
			"correct the format there, or give this source one that reads it")
	}
	if cause := cmp.Or(garbled, whyMisread(r)); cause != "" {
		return fmt.Errorf("a mask cannot read the record, since %s: correct the source's encoding", cause)
	}
	return nil
}

// whyMisread returns the sign that a record is of another encoding although all its bytes are valid in the source's.
func whyMisread(r *record.Record) string {
	if nuls := strings.Count(r.Message, "\x00"); nuls > 2 {
		text := strings.Trim(r.Message, "\x00")
		if len(text) > 4 && text[1] == 0 && text[2] != 0 && text[3] == 0 || nuls*3 > len(r.Message) && nuls*3 < 2*len(r.Message) {
			return "it looks like UTF-16, which is not the source's encoding"
		}
	}
	raw := strings.TrimPrefix(record.View(r.Raw), "\ufeff")
	if raw == r.Message || !utf8.ValidString(raw) || strings.Contains(raw, "\x00") {
		return ""
	}
	// Two bytes of GBK are often valid UTF-8 by chance. Three bytes rarely are, and neither are two letters of a
	// one-byte encoding.
	least := rune(0x800)
	if utf8.RuneCountInString(r.Message) == len(raw) {
		least = utf8.RuneSelf
	}
	for _, c := range raw {
		if c >= least {
			if strings.ContainsRune(r.Message, c) {
				return ""
			}
			return "it is UTF-8, which is not the source's encoding"
		}
	}
	return ""
}
