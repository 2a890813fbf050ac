package logs

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// checkMaskable refuses an unparsed record in which a mask would not find what it is to hide. It is given the sign that
// the record is garbled, if there is one, and whether the source's format is still to split the record.
func checkMaskable(r *Record, garbled string, split bool) error {
	if _, earlier := r.Field(encodingErrorField); earlier && r.System != "" {
		return errors.New("a mask cannot read the record, since an earlier hop read it in the wrong encoding: " +
			"correct the encoding there")
	}
	if _, earlier := r.Field(parseErrorField); earlier && !split {
		return errors.New("a mask cannot tell the record's fields, since an earlier hop could not parse it: " +
			"correct the format there, or give this source one that reads it")
	}
	if cause := cmp.Or(garbled, whyMisread(r)); cause != "" {
		return fmt.Errorf("a mask cannot read the record, since %s: correct the source's encoding", cause)
	}
	return nil
}

// whyMisread returns the sign that a record is of another encoding although all its bytes are valid in the source's.
func whyMisread(r *Record) string {
	if nuls := strings.Count(r.Message, "\x00"); nuls > 2 {
		text := strings.Trim(r.Message, "\x00")
		if len(text) > 4 && text[1] == 0 && text[2] != 0 && text[3] == 0 || nuls*3 > len(r.Message) && nuls*3 < 2*len(r.Message) {
			return "it looks like UTF-16, which is not the source's encoding"
		}
	}
	raw := strings.TrimPrefix(view(r.Raw), "\ufeff")
	if raw == r.Message || !utf8.ValidString(raw) || strings.Contains(raw, "\x00") {
		return ""
	}
	// Two bytes of GBK are often valid UTF-8 by chance. Three are not, and nor are two letters of a one-byte encoding.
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
