package stored

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"
	"unsafe"

	"github.com/topo/topo/internal/encoding/codec"
)

type decoder struct {
	reader
	path []string // after an error, the fields that lead to it, innermost first
}

// read is like value, but its error names the subject, such as "a key", and the path to the part that failed.
func (d *decoder) read(subject string, t *codec.Type, v reflect.Value) error {
	err := d.value(t, v)
	if err != nil {
		slices.Reverse(d.path)
		err = fmt.Errorf("read %s into %s%s: %w", subject, t.Go, strings.Join(d.path, ""), err)
	}
	return err
}

func mismatch(h head, t reflect.Type) error {
	return fmt.Errorf("found %s, which does not fit %s: use the type that was stored", h, t)
}

// value reads the next item into v, which is addressable and zero.
func (d *decoder) value(t *codec.Type, v reflect.Value) error {
	h := d.next()
	for hops := 0; h.first != null && (t.Kind == codec.Pointer || h.isTag(tagIndirect)); hops++ {
		if hops > codec.MaxDepth {
			return codec.ErrTooDeep
		}
		if t.Kind == codec.Pointer {
			v.Set(reflect.New(t.Elem.Go))
			t, v = t.Elem, v.Elem()
		}
		if h.isTag(tagIndirect) {
			h = d.next()
		}
	}
	if h.isTag(tagPairs) {
		h = d.next()
	}

	switch {
	case h.first == null:
	case t.Kind == codec.Bool && (h.first == falseByte || h.first == trueByte):
		v.SetBool(h.first == trueByte)
	case t.Kind == codec.Number:
		return d.number(h, v)
	case t.Kind == codec.String && h.isString():
		v.SetString(string(h.data))
	case t.Kind == codec.Bytes && h.isString():
		v.SetBytes(bytes.Clone(h.data))
	case isByteArray(t) && h.isString() && len(h.data) == v.Len():
		copy(v.Bytes(), h.data)
	case t.Kind == codec.Time:
		return d.time(h, (*time.Time)(address(v)))
	case (t.Kind == codec.Proto || t.Kind == codec.Binary) && h.major() == majorBytes:
		return t.Unmarshal(bytes.Clone(h.data), address(v))
	case t.Kind == codec.Slice && h.major() == majorArray:
		v.Set(reflect.MakeSlice(t.Go, int(h.arg), int(h.arg)))
		return d.elems(t.Elem, v)
	case t.Kind == codec.Array && h.major() == majorArray && h.arg == uint64(v.Len()):
		return d.elems(t.Elem, v)
	case t.Kind == codec.Map && h.major() == majorMap:
		return d.entries(t, v, int(h.arg))
	case t.Kind == codec.Struct && h.major() == majorMap:
		return d.fields(t, v, int(h.arg))
	default:
		return mismatch(h, t.Go)
	}
	return nil
}

func (d *decoder) elems(elem *codec.Type, v reflect.Value) error {
	for i := range v.Len() {
		if err := d.value(elem, v.Index(i)); err != nil {
			d.path = append(d.path, fmt.Sprintf("[%d]", i))
			return err
		}
	}
	return nil
}

func (d *decoder) entries(t *codec.Type, v reflect.Value, n int) error {
	v.Set(reflect.MakeMapWithSize(t.Go, n))
	for range n {
		key, elem := reflect.New(t.Key.Go).Elem(), reflect.New(t.Elem.Go).Elem()
		if err := d.value(t.Key, key); err != nil {
			d.path = append(d.path, "[key]")
			return err
		}
		if err := d.value(t.Elem, elem); err != nil {
			d.path = append(d.path, "[]")
			return err
		}
		v.SetMapIndex(key, elem)
	}
	if v.Len() < n {
		return errors.New("distinct stored keys are equal in this type, so entries would be lost: " +
			"use the key type that was stored")
	}
	return nil
}

func (d *decoder) fields(t *codec.Type, v reflect.Value, n int) error {
	for range n {
		name := d.next()
		if name.major() != majorText {
			return fmt.Errorf("found a map with %s for a key, which does not fit a struct", name)
		}
		i := slices.IndexFunc(t.Fields, func(f codec.Field) bool { return f.Name == string(name.data) })
		if i < 0 {
			d.skip()
			continue
		}
		f := t.Fields[i]
		if err := d.value(f.Type, field(v, f)); err != nil {
			d.path = append(d.path, "."+f.Name)
			return err
		}
	}
	return nil
}

// number accepts any width of integer or float that holds the stored number exactly.
func (d *decoder) number(h head, v reflect.Value) error {
	n, isInt := h.int()
	switch size := v.Type().Size(); {
	case v.CanInt() && isInt && !v.OverflowInt(n):
		v.SetInt(n)
	case v.CanUint() && h.major() == majorUint && !v.OverflowUint(h.arg):
		v.SetUint(h.arg)
	case v.CanFloat() && setFloat(address(v), size, h):
	case v.CanComplex() && h.major() == majorArray && h.arg == 2 &&
		setFloat(address(v), size/2, d.next()) && setFloat(unsafe.Add(address(v), size/2), size/2, d.next()):
	default:
		return mismatch(h, v.Type())
	}
	return nil
}

func setFloat(p unsafe.Pointer, size uintptr, h head) bool {
	f, ok := h.float()
	switch {
	case !ok:
		return false
	case size == 8:
		*(*float64)(p) = f
	case h.first == float32Byte:
		*(*uint32)(p) = uint32(h.arg)
	default:
		*(*float32)(p) = float32(f)
		return float64(float32(f)) == f || math.IsNaN(f)
	}
	return true
}
