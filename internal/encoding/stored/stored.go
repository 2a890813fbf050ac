// Package stored is the encoding of values that outlive a process, such as dead letters and state.
//
// A stored value is a version byte and one CBOR item (docs/reference/stored-formats.md). Structs are stored by field name, so a type
// may gain and lose fields between writing and reading. Whatever package codec can carry is stored without loss.
//
// That last promise is why values are not simply handed to the CBOR library: it follows struct tags that drop fields,
// takes promoted marshalling methods for a struct's own, and knows nothing of protobuf. The library checks that input
// is well formed, so the code that reads it needs no bounds checks.
package stored

import (
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/topo/topo/internal/encoding/codec"
)

const version = 1

// ErrNewerVersion reports data in a format that only a later release can read.
var ErrNewerVersion = errors.New("written by a newer release of Topo")

// Newer returns an ErrNewerVersion for data in the format found. Its text is meant to follow "X was ".
func Newer(found, known int) error {
	return fmt.Errorf("%w (format %d; this one reads %d): upgrade to read it", ErrNewerVersion, found, known)
}

// Marshal returns the stored form of v. A pointer is stored as the value that it points to.
func Marshal(v any) ([]byte, error) {
	if v == nil {
		return []byte{version, null}, nil
	}
	t, err := describe(reflect.TypeOf(v))
	if err != nil {
		return nil, err
	}
	root := addressable(reflect.ValueOf(v))
	size := t.Size(root.Addr().UnsafePointer())
	if size >= codec.Huge {
		return nil, errHuge(t)
	}
	return appendValue(append(make([]byte, 0, size+64), version), t, root)
}

func errHuge(t *codec.Type) error {
	return fmt.Errorf("cannot store a %s that is cyclic, nested more than %d levels deep or holds over %d MiB",
		t.Go, codec.MaxDepth, codec.Huge>>20)
}

// Unmarshal replaces what into points to with the value stored in data. A stored field that the type lacks is
// skipped, and a field that was not stored is zero. The result shares no memory with data.
func Unmarshal(data []byte, into any) error {
	p := reflect.ValueOf(into)
	if p.Kind() != reflect.Pointer || p.IsNil() {
		return fmt.Errorf("cannot read a stored value into %T: pass a pointer that is not nil", into)
	}
	t, err := describe(p.Type().Elem())
	if err != nil {
		return err
	}
	r, err := newReader(data)
	if err != nil {
		return err
	}
	p.Elem().SetZero()
	d := decoder{reader: r}
	return d.read("the stored value", t, p.Elem())
}

// descriptions caches the results of codec.Describe, from reflect.Type to *codec.Type.
var descriptions sync.Map

func describe(rt reflect.Type) (*codec.Type, error) {
	if t, ok := descriptions.Load(rt); ok {
		return t.(*codec.Type), nil
	}
	t, err := codec.Describe(rt)
	if err != nil {
		return nil, err
	}
	descriptions.Store(rt, t)
	return t, nil
}

// addressable returns a copy of v that has an address.
func addressable(v reflect.Value) reflect.Value {
	c := reflect.New(v.Type()).Elem()
	c.Set(v)
	return c
}
