package stored

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/topo/topo/internal/encoding/codec"
)

// undefined stands for the value of a key that has been deleted.
const undefined = 0xf7

// Rows encodes runs of keyed state. A run is one stored value: a list that has a key, a value and a stamp for each row.
//
// A checkpoint stops its task while it encodes, so Rows compiles the common types instead of walking them by
// reflection. The bytes are those that Marshal would give.
type Rows[K, V any] struct {
	key, value             *codec.Type
	appendKey, appendValue appender
}

type appender func(dst []byte, p unsafe.Pointer) ([]byte, error)

// RowsOf returns the encoding of rows, or an error that names the part of K or V that cannot be stored.
func RowsOf[K, V any]() (*Rows[K, V], error) {
	key, keyErr := describe(reflect.TypeFor[K]())
	value, valueErr := describe(reflect.TypeFor[V]())
	if err := errors.Join(keyErr, valueErr); err != nil {
		return nil, err
	}
	return &Rows[K, V]{key, value, compile(key), compile(value)}, nil
}

// StartRun starts a run in buf, whose content it overwrites.
func StartRun(buf []byte) []byte { return append(buf[:0], version, majorArray|26, 0, 0, 0, 0) }

// EndRun completes a run, given the number of rows that were appended.
func EndRun(run []byte, rows int) { binary.BigEndian.PutUint32(run[2:], uint32(3*rows)) }

// Append adds a row to a run. A nil value says that the key was deleted.
func (r *Rows[K, V]) Append(run []byte, key *K, value *V, stamp int64) ([]byte, error) {
	run, err := r.appendKey(run, unsafe.Pointer(key))
	if value == nil {
		run = append(run, undefined)
	} else if err == nil {
		run, err = r.appendValue(run, unsafe.Pointer(value))
	}
	return appendInt(run, stamp), err
}

// openRun checks a run. It returns a reader at the first row, and the number of rows.
func openRun(run []byte) (reader, uint64, error) {
	r, err := newReader(run)
	if err != nil {
		return r, 0, err
	}
	list := r.next()
	if list.major() != majorArray || list.arg%3 != 0 {
		return r, 0, fmt.Errorf("found %s, and not rows of state", list)
	}
	return r, list.arg / 3, nil
}

// Read calls row for each row of a run. The pointers are valid only during that call.
func (r *Rows[K, V]) Read(run []byte, row func(key *K, value *V, stamp int64)) error {
	in, rows, err := openRun(run)
	if err != nil {
		return err
	}
	d := decoder{reader: in}
	key, value := new(K), new(V)
	k, v := reflect.ValueOf(key).Elem(), reflect.ValueOf(value).Elem()
	for range rows {
		k.SetZero()
		if err := d.read("a key", r.key, k); err != nil {
			return err
		}
		found := value
		v.SetZero()
		if d.rest[0] == undefined {
			d.skip()
			found = nil
		} else if err := d.read("a value", r.value, v); err != nil {
			return err
		}
		h := d.next()
		stamp, ok := h.int()
		if !ok {
			return fmt.Errorf("found %s for a row's stamp", h)
		}
		row(key, found, stamp)
	}
	return nil
}

func compile(t *codec.Type) appender {
	switch kind := t.Go.Kind(); {
	case t.Kind == codec.String:
		return func(dst []byte, p unsafe.Pointer) ([]byte, error) { return appendString(dst, *(*string)(p)), nil }
	case t.Kind == codec.Number && kind == reflect.Int:
		return func(dst []byte, p unsafe.Pointer) ([]byte, error) { return appendInt(dst, int64(*(*int)(p))), nil }
	case t.Kind == codec.Number && kind == reflect.Int64:
		return func(dst []byte, p unsafe.Pointer) ([]byte, error) { return appendInt(dst, *(*int64)(p)), nil }
	case t.Kind == codec.Struct:
		return compileStruct(t)
	}
	return func(dst []byte, p unsafe.Pointer) ([]byte, error) {
		if t.Size(p) >= codec.Huge {
			return nil, errHuge(t)
		}
		return appendValue(dst, t, reflect.NewAt(t.Go, p).Elem())
	}
}

func compileStruct(t *codec.Type) appender {
	type compiled struct {
		name   []byte
		offset uintptr
		append appender
	}
	var fields []compiled
	for _, f := range t.Fields {
		fields = append(fields, compiled{appendString(nil, f.Name), f.Offset, compile(f.Type)})
	}
	return func(dst []byte, p unsafe.Pointer) (_ []byte, err error) {
		dst = appendHead(dst, majorMap, uint64(len(fields)))
		for _, f := range fields {
			if dst, err = f.append(append(dst, f.name...), unsafe.Add(p, f.offset)); err != nil {
				return nil, err
			}
		}
		return dst, nil
	}
}
