package codec

import (
	"encoding/binary"
	"math"
	"time"
	"unsafe"
)

const (
	timeBytes = 16
	utcOffset = math.MinInt32 // stands for time.UTC itself, as opposed to another zone at offset 0
)

// encodeTime keeps the instant and the location, and drops the monotonic clock reading.
func encodeTime(dst []byte, p unsafe.Pointer, lim limits) ([]byte, error) {
	t := (*time.Time)(p)
	dst = binary.NativeEndian.AppendUint64(dst, uint64(t.Unix()))
	dst = binary.NativeEndian.AppendUint32(dst, uint32(t.Nanosecond()))
	if t.Location() == time.UTC {
		return binary.NativeEndian.AppendUint32(dst, utcOffset&math.MaxUint32), nil
	}
	zone := ZoneOf(*t)
	dst = binary.NativeEndian.AppendUint32(dst, uint32(zone.Offset))
	dst = append(dst, byte(zone.Kind))
	return appendWithin(appendLength(dst, len(zone.Name)), zone.Name, lim)
}

func decodeTime(a *Arena, src []byte, p unsafe.Pointer, _ int) ([]byte, error) {
	if len(src) < timeBytes {
		return nil, ErrMalformed
	}
	seconds := int64(binary.NativeEndian.Uint64(src))
	nanos := int64(binary.NativeEndian.Uint32(src[8:]))
	offset := int(int32(binary.NativeEndian.Uint32(src[12:])))
	if nanos >= int64(time.Second) {
		return nil, ErrMalformed
	}
	t, src := time.Unix(seconds, nanos), src[timeBytes:]
	if offset == utcOffset {
		*(*time.Time)(p) = t.UTC()
		return src, nil
	}
	if len(src) == 0 || ZoneKind(src[0]) > LocalZone {
		return nil, ErrMalformed
	}
	name, rest, err := readBlock(src[1:])
	if err != nil {
		return nil, err
	}
	*(*time.Time)(p) = a.inZone(t, ZoneKind(src[0]), name, offset)
	return rest, nil
}

// inZone is Zone.Apply, but skips the look-up if the time has the same zone as the previous one.
func (a *Arena) inZone(t time.Time, kind ZoneKind, name []byte, offset int) time.Time {
	if a.location == nil || a.zone.Kind != kind || a.zone.Offset != offset || a.zone.Name != string(name) {
		a.zone = Zone{kind, a.string(name), offset}
		a.location = a.zone.location()
	}
	return a.zone.applyAt(t, a.location)
}
