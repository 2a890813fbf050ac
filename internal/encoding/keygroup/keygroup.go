// Package keygroup maps keys to key groups, and key groups to tasks.
//
// A key's hash decides which task sees the key and where its state is kept, so it is a stored format: it must be the
// same in every process, on every platform and in every release. docs/reference/stored-formats.md defines it.
package keygroup

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"strings"
	"unsafe"

	"github.com/cespare/xxhash/v2"
)

// Count is the number of key groups.
const Count = 32768

// Of returns the key group of a hash. It uses the low bits, and leaves the high 32 for an independent second choice.
func Of(hash uint64) int {
	return int(hash % Count)
}

// Owner returns which of tasks tasks owns group. Each owns one contiguous range, and their sizes differ by at most 1.
func Owner(group, tasks int) int {
	return int(int64(group) * int64(tasks) / Count)
}

// Range returns the groups that a task owns: from `from` up to, and without, `to`.
func Range(task, tasks int) (from, to int) {
	return (task*Count + tasks - 1) / tasks, ((task+1)*Count + tasks - 1) / tasks
}

// Detacher returns a function that gives a key its own copies of its strings, so that a retained key does not keep
// alive the larger text that they were sliced from.
func Detacher[K comparable]() func(k *K) {
	parts, _ := flatten(nil, reflect.TypeFor[K](), 0, "") // Hasher reports the error
	return func(k *K) {
		for _, p := range parts {
			if p.kind == reflect.String {
				s := (*string)(unsafe.Add(unsafe.Pointer(k), p.offset))
				*s = strings.Clone(*s)
			}
		}
	}
}

// Hasher returns the hash function for keys of type K, or an error that names the part of K that cannot be in a key.
// The function is safe for concurrent use and allocates nothing, though the compiler assumes that k escapes.
func Hasher[K comparable]() (func(k *K) uint64, error) {
	t := reflect.TypeFor[K]()
	if t.Kind() == reflect.String {
		return func(k *K) uint64 { return xxhash.Sum64String(*(*string)(unsafe.Pointer(k))) }, nil
	}
	parts, err := flatten(nil, t, 0, t.String())
	if err != nil {
		return nil, err
	}
	if len(parts) == 1 && parts[0].kind != reflect.String && parts[0].address == noAddress {
		only := parts[0]
		return func(k *K) uint64 {
			var buf [8]byte
			binary.LittleEndian.PutUint64(buf[:], only.word(unsafe.Pointer(k)))
			return xxhash.Sum64(buf[:])
		}, nil
	}
	return func(k *K) uint64 { return hash(parts, unsafe.Pointer(k)) }, nil
}

// A part is one string, integer, boolean or address within a key.
type part struct {
	offset  uintptr
	kind    reflect.Kind
	address addressType
}

// flatten appends the parts of a t that lies at offset.
func flatten(parts []part, t reflect.Type, offset uintptr, path string) (_ []part, err error) {
	switch kind := t.Kind(); {
	case kind == reflect.String, kind == reflect.Bool, reflect.Int <= kind && kind <= reflect.Uintptr:
		return append(parts, part{offset: offset, kind: kind}), nil
	case kind == reflect.Array:
		elem, err := flatten(nil, t.Elem(), 0, path+"[]")
		for i := range uintptr(t.Len()) {
			for _, p := range elem {
				parts = append(parts, part{offset + i*t.Elem().Size() + p.offset, p.kind, p.address})
			}
		}
		return parts, err
	case t.PkgPath() == "time" && t.Name() == "Time":
		return nil, fmt.Errorf("%s is a time.Time, which cannot be in a key: use its Unix or UnixNano", path)
	case addressTypeOf(t) != noAddress:
		return append(parts, part{offset, kind, addressTypeOf(t)}), nil
	case kind == reflect.Struct:
		for f := range t.Fields() {
			if f.Name == "_" {
				continue // == ignores it too
			}
			if parts, err = flatten(parts, f.Type, offset+f.Offset, path+"."+f.Name); err != nil {
				return nil, err
			}
		}
		return parts, nil
	default:
		return nil, fmt.Errorf("%s has type %s, which cannot be in a key: "+
			"make the key of strings, integers, booleans and netip addresses, such as the value's text", path, t)
	}
}

// word returns an integer or boolean widened to 64 bits, or the length of a string.
func (p part) word(key unsafe.Pointer) uint64 {
	at := unsafe.Add(key, p.offset)
	switch p.kind {
	case reflect.String:
		return uint64(len(*(*string)(at)))
	case reflect.Int:
		return uint64(*(*int)(at))
	case reflect.Int8:
		return uint64(*(*int8)(at))
	case reflect.Int16:
		return uint64(*(*int16)(at))
	case reflect.Int32:
		return uint64(*(*int32)(at))
	case reflect.Uint, reflect.Uintptr:
		return uint64(*(*uint)(at))
	case reflect.Uint8, reflect.Bool:
		return uint64(*(*uint8)(at))
	case reflect.Uint16:
		return uint64(*(*uint16)(at))
	case reflect.Uint32:
		return uint64(*(*uint32)(at))
	default:
		return *(*uint64)(at)
	}
}

// hash hashes the canonical encoding of a key. A final string needs no length to delimit it, which is why a key that is
// only a string can be hashed in place.
func hash(parts []part, key unsafe.Pointer) uint64 {
	var d xxhash.Digest
	d.Reset()
	for i, p := range parts {
		if p.address != noAddress {
			p.address.write(&d, unsafe.Add(key, p.offset))
			continue
		}
		if p.kind != reflect.String || i < len(parts)-1 {
			var buf [8]byte
			binary.LittleEndian.PutUint64(buf[:], p.word(key))
			_, _ = d.Write(buf[:]) // a Digest never fails
		}
		if p.kind == reflect.String {
			_, _ = d.WriteString(*(*string)(unsafe.Add(key, p.offset)))
		}
	}
	return d.Sum64()
}
