package stored

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// JSON renders a stored value as one line of JSON, without knowing its type.
//
// Bytes are text if they are valid UTF-8, and {"$base64":"…"} otherwise; a map key that looks like that marker gains
// one more "$". A map whose keys are not all text is a list of {"key":…,"value":…}. NaN and the infinities are text.
// Characters that do not print are escaped, so the result is safe to show on a terminal.
func JSON(data []byte) ([]byte, error) {
	r, err := newReader(data)
	if err != nil {
		return nil, err
	}
	j := renderer{reader: r, out: make([]byte, 0, len(data))}
	if err := j.item(); err != nil {
		return nil, err
	}
	return j.out, nil
}

var likeMarker = regexp.MustCompile(`^\$+base64$`)

type renderer struct {
	reader
	out []byte
}

func (j *renderer) write(s string) { j.out = append(j.out, s...) }

func (j *renderer) item() error {
	h := j.next()
	for h.isTag(tagIndirect) {
		h = j.next()
	}
	if h.isTag(tagTime) {
		h = j.next()
		h.data = plainTime(h.data)
	}
	n, isInt := h.int()
	f, isFloat := h.float()
	switch {
	case h.first == null:
		j.write("null")
	case h.first == falseByte, h.first == trueByte:
		j.out = strconv.AppendBool(j.out, h.first == trueByte)
	case isInt:
		j.out = strconv.AppendInt(j.out, n, 10)
	case h.major() == majorUint:
		j.out = strconv.AppendUint(j.out, h.arg, 10)
	case isFloat && (math.IsNaN(f) || math.IsInf(f, 0)):
		j.out = fmt.Appendf(j.out, `"%v"`, f)
	case h.first == float32Byte:
		return j.number(float32(f))
	case isFloat:
		return j.number(f)
	case h.isString() && utf8.Valid(h.data):
		j.text(string(h.data))
	case h.isString():
		j.write(`{"$base64":"` + base64.StdEncoding.EncodeToString(h.data) + `"}`)
	case h.major() == majorArray:
		return j.list("[", "]", h.arg, j.item)
	case h.major() == majorMap:
		return j.list("{", "}", h.arg, j.member)
	case h.isTag(tagPairs):
		if h = j.next(); h.major() != majorMap {
			return misplaced(h)
		}
		return j.list("[", "]", h.arg, j.pair)
	default:
		return misplaced(h)
	}
	return nil
}

func misplaced(h head) error {
	return fmt.Errorf("the stored value is damaged: it has %s where none can be", h)
}

func (j *renderer) list(opening, closing string, n uint64, each func() error) error {
	j.write(opening)
	for i := range n {
		if i > 0 {
			j.write(",")
		}
		if err := each(); err != nil {
			return err
		}
	}
	j.write(closing)
	return nil
}

func (j *renderer) member() error {
	key := j.next()
	if key.major() != majorText {
		return misplaced(key)
	}
	name := string(key.data)
	if likeMarker.MatchString(name) {
		name = "$" + name
	}
	j.text(name)
	j.write(":")
	return j.item()
}

func (j *renderer) pair() error {
	j.write(`{"key":`)
	if err := j.item(); err != nil {
		return err
	}
	j.write(`,"value":`)
	err := j.item()
	j.write("}")
	return err
}

func (j *renderer) number(f any) error {
	text, err := json.Marshal(f)
	j.out = append(j.out, text...)
	return err
}

// text quotes s. encoding/json would let DEL, the C1 controls and the bidirectional overrides through.
func (j *renderer) text(s string) {
	j.write(`"`)
	for _, r := range s {
		switch {
		case r == '"', r == '\\':
			j.out = append(j.out, '\\', byte(r))
		case r == '\n':
			j.write(`\n`)
		case r == '\r':
			j.write(`\r`)
		case r == '\t':
			j.write(`\t`)
		case strconv.IsGraphic(r):
			j.out = utf8.AppendRune(j.out, r)
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				j.out = fmt.Appendf(j.out, `\u%04x`, unit)
			}
		}
	}
	j.write(`"`)
}
