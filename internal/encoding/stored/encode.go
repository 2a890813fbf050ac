package stored

import (
	"bytes"
	"encoding/binary"
	"math"
	"reflect"
	"slices"
	"time"
	"unicode/utf8"
	"unsafe"

	"github.com/topo/topo/internal/encoding/codec"
)

// appendValue appends v, which is addressable and known to be of bounded depth and size.
func appendValue(dst []byte, t *codec.Type, v reflect.Value) (_ []byte, err error) {
	if isNil(t, v) {
		return append(dst, null), nil
	}
	switch t.Kind {
	case codec.Bool:
		if v.Bool() {
			return append(dst, trueByte), nil
		}
		return append(dst, falseByte), nil
	case codec.Number:
		return appendNumber(dst, v), nil
	case codec.String:
		return appendString(dst, v.String()), nil
	case codec.Bytes:
		return appendBytes(dst, v.Bytes()), nil
	case codec.Time:
		return appendTime(dst, *(*time.Time)(address(v))), nil
	case codec.Proto, codec.Binary:
		b, err := t.AppendMarshalled(nil, address(v))
		return appendBytes(dst, b), err
	case codec.Pointer:
		return appendPointer(dst, t, v)
	case codec.Map:
		return appendMap(dst, t, v)
	case codec.Struct:
		dst = appendHead(dst, majorMap, uint64(len(t.Fields)))
		for _, f := range t.Fields {
			if dst, err = appendValue(appendString(dst, f.Name), f.Type, field(v, f)); err != nil {
				return nil, err
			}
		}
		return dst, nil
	default:
		if isByteArray(t) {
			return appendBytes(dst, v.Bytes()), nil
		}
		dst = appendHead(dst, majorArray, uint64(v.Len()))
		for i := range v.Len() {
			if dst, err = appendValue(dst, t.Elem, v.Index(i)); err != nil {
				return nil, err
			}
		}
		return dst, nil
	}
}

func isNil(t *codec.Type, v reflect.Value) bool {
	return (t.Kind == codec.Bytes || t.Kind == codec.Slice || t.Kind == codec.Map || t.Kind == codec.Pointer) && v.IsNil()
}

func isByteArray(t *codec.Type) bool {
	return t.Kind == codec.Array && t.Elem.Kind == codec.Number && t.Elem.Go.Kind() == reflect.Uint8
}

func address(v reflect.Value) unsafe.Pointer { return v.Addr().UnsafePointer() }

// field returns a field of the struct v. Unlike v.Field, it gives full access to an unexported embedded struct.
func field(v reflect.Value, f codec.Field) reflect.Value {
	return reflect.NewAt(f.Type.Go, unsafe.Add(address(v), f.Offset)).Elem()
}

// appendPointer writes the value that a pointer leads to. If that value is nil, one tag is written for each pointer on
// the way, so that a pointer to nil differs from a nil pointer.
func appendPointer(dst []byte, t *codec.Type, v reflect.Value) ([]byte, error) {
	hops := 0
	for ; t.Kind == codec.Pointer && !v.IsNil(); hops++ {
		t, v = t.Elem, v.Elem()
	}
	if isNil(t, v) {
		for range hops {
			dst = appendHead(dst, majorTag, tagIndirect)
		}
	}
	return appendValue(dst, t, v)
}

// appendMap writes the entries in the order of their encoded keys, so that equal maps give equal bytes.
func appendMap(dst []byte, t *codec.Type, v reflect.Value) (_ []byte, err error) {
	type entry struct {
		key  []byte
		elem reflect.Value
	}
	entries := make([]entry, 0, v.Len())
	allText := true
	for k, elem := range v.Seq2() {
		key, err := appendValue(nil, t.Key, addressable(k))
		if err != nil {
			return nil, err
		}
		allText = allText && head{first: key[0]}.major() == majorText
		entries = append(entries, entry{key, addressable(elem)})
	}
	slices.SortFunc(entries, func(a, b entry) int { return bytes.Compare(a.key, b.key) })

	if !allText {
		dst = appendHead(dst, majorTag, tagPairs)
	}
	dst = appendHead(dst, majorMap, uint64(len(entries)))
	for _, e := range entries {
		if dst, err = appendValue(append(dst, e.key...), t.Elem, e.elem); err != nil {
			return nil, err
		}
	}
	return dst, nil
}

// appendNumber takes floats from memory, since reflection's conversions would change the bits of some NaNs.
func appendNumber(dst []byte, v reflect.Value) []byte {
	switch {
	case v.CanInt():
		return appendInt(dst, v.Int())
	case v.CanUint():
		return appendHead(dst, majorUint, v.Uint())
	case v.CanFloat():
		return appendFloat(dst, address(v), v.Type().Size())
	default:
		half := v.Type().Size() / 2
		dst = appendFloat(appendHead(dst, majorArray, 2), address(v), half)
		return appendFloat(dst, unsafe.Add(address(v), half), half)
	}
}

func appendInt(dst []byte, n int64) []byte {
	if n < 0 {
		return appendHead(dst, majorNegInt, uint64(^n))
	}
	return appendHead(dst, majorUint, uint64(n))
}

func appendFloat(dst []byte, p unsafe.Pointer, size uintptr) []byte {
	if size == 4 {
		return binary.BigEndian.AppendUint32(append(dst, float32Byte), *(*uint32)(p))
	}
	return binary.BigEndian.AppendUint64(append(dst, float64Byte), math.Float64bits(*(*float64)(p)))
}

// appendString writes text, or bytes if s is not the valid UTF-8 that CBOR demands of text.
func appendString(dst []byte, s string) []byte {
	var major byte = majorText
	if !utf8.ValidString(s) {
		major = majorBytes
	}
	return append(appendHead(dst, major, uint64(len(s))), s...)
}

func appendBytes(dst, b []byte) []byte {
	return append(appendHead(dst, majorBytes, uint64(len(b))), b...)
}
