package stored

import (
	"bytes"
	"errors"
	"reflect"
	"strconv"
	"time"

	"github.com/topo/topo/internal/encoding/codec"
)

// A time is stored as RFC 3339 text. Its location follows the nanoseconds, as further digits of the fraction:
//
//	2026-03-07T12:00:00.000000000 1 00 065109101… -05:00    (without the spaces)
//
// They are the codec.ZoneKind, the seconds of the offset, and three digits for each byte of the name. That is the one
// place in a stored time which every reader of format 1 skips, so a rollback to a release that knows no locations still
// reads the instant and the offset.
const (
	upToNanos   = "2006-01-02T15:04:05.000000000"
	zoneHeadLen = 3 // the digits before the name
)

var errZone = errors.New("the stored value is damaged: a time has a location that cannot be read")

// appendTime writes text if it can. A year outside 0 to 9999, or an offset of a day or more, takes a list of numbers.
func appendTime(dst []byte, t time.Time) []byte {
	var buf [128]byte
	if text, ok := appendTimeText(buf[:0], t); ok {
		return append(appendHead(appendHead(dst, majorTag, tagTime), majorText, uint64(len(text))), text...)
	}
	_, offset := t.Zone()
	dst = appendHead(dst, majorArray, 3)
	return appendInt(appendInt(appendInt(dst, t.Unix()), int64(t.Nanosecond())), int64(offset))
}

func appendTimeText(dst []byte, t time.Time) (_ []byte, ok bool) {
	if isUTC(t) {
		text, err := t.AppendText(dst)
		return text, err == nil
	}
	zone := codec.ZoneOf(t)
	seconds := (zone.Offset%60 + 60) % 60 // old local times have some, and RFC 3339 has no place for them
	if seconds != 0 {
		t = t.In(time.FixedZone("", zone.Offset-seconds))
	}
	if _, err := t.AppendText(dst); err != nil {
		return nil, false
	}
	dst = t.AppendFormat(dst, upToNanos)
	dst = appendThreeDigits(dst, 100*int(zone.Kind)+seconds)
	for _, b := range []byte(zone.Name) {
		dst = appendThreeDigits(dst, int(b))
	}
	return t.AppendFormat(dst, "Z07:00"), true
}

// isUTC is also true of local times on a host that keeps UTC, as most servers do.
func isUTC(t time.Time) bool {
	if t.Location() != time.Local {
		return t.Location() == time.UTC
	}
	_, offset := t.Zone()
	return offset == 0 && codec.HasConstantOffset(t)
}

func appendThreeDigits(dst []byte, n int) []byte {
	return append(dst, byte('0'+n/100), byte('0'+n/10%10), byte('0'+n%10))
}

// zoneDigits returns the digits of a time's text that hold its location, if it has any.
func zoneDigits(text []byte) []byte {
	end := bytes.LastIndexAny(text, "Z+-")
	if end <= len(upToNanos) {
		return nil
	}
	return text[len(upToNanos):end]
}

func parseTime(text []byte) (t time.Time, err error) {
	digits := zoneDigits(text)
	if err := t.UnmarshalText(text); err != nil || digits == nil {
		return t, err
	}
	if len(digits)%3 != 0 {
		return t, errZone
	}
	head, _ := strconv.Atoi(string(digits[:zoneHeadLen])) // UnmarshalText has seen that they are digits
	kind, seconds := codec.ZoneKind(head/100), head%100
	if kind > codec.LocalZone || seconds >= 60 {
		return t, errZone
	}
	name := make([]byte, 0, len(digits)/3)
	for i := zoneHeadLen; i < len(digits); i += 3 {
		b, err := strconv.ParseUint(string(digits[i:i+3]), 10, 8)
		if err != nil {
			return t, errZone
		}
		name = append(name, byte(b))
	}
	_, offset := t.Zone()
	return codec.Zone{Kind: kind, Name: string(name), Offset: offset + seconds}.Apply(t), nil
}

// plainTime returns a time's text without the digits of its location.
func plainTime(text []byte) []byte {
	var t time.Time
	if zoneDigits(text) == nil || t.UnmarshalText(text) != nil {
		return text
	}
	return t.AppendFormat(nil, time.RFC3339Nano)
}

func (d *decoder) time(h head, t *time.Time) (err error) {
	switch {
	case h.isTag(tagTime):
		*t, err = parseTime(d.next().data)
		return err
	case h.major() == majorArray && h.arg == 3:
		var parts [3]int64 // seconds, nanoseconds, offset
		for i := range parts {
			var ok bool
			if parts[i], ok = d.next().int(); !ok {
				return mismatch(h, reflect.TypeOf(*t))
			}
		}
		*t = time.Unix(parts[0], parts[1]).UTC()
		if parts[2] != 0 {
			*t = t.In(time.FixedZone("", int(parts[2])))
		}
		return nil
	default:
		return mismatch(h, reflect.TypeOf(*t))
	}
}
