package codec

import (
	"fmt"
	"maps"
	"reflect"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// A Kind is the way in which a type is encoded.
type Kind uint8

// The kinds. A named type has the kind of its underlying type unless it marshals itself.
const (
	Bool   Kind = iota
	Number      // any integer, floating-point or complex type
	String
	Bytes // a slice of bytes
	Array
	Slice
	Map
	Pointer
	Struct
	Time   // time.Time
	Proto  // a protobuf message: the struct, not the pointer to it
	Binary // a type that turns itself into bytes, by its binary, gob or text methods
)

// A Type describes a Go type that can be encoded. It is immutable. A recursive Go type gives a cyclic graph of Types.
//
// Package stored works from the same description, so whatever can be sent between workers can also be stored.
type Type struct {
	Go     reflect.Type
	Kind   Kind
	Key    *Type   // of a Map
	Elem   *Type   // of an Array, Slice, Map or Pointer
	Fields []Field // of a Struct, without the blank ones

	size    int        // in memory
	minWire int        // the length of the shortest encoding; never 0
	raw     bool       // the encoding is the memory itself
	refs    []Field    // the parts that may hold more memory, with nested structs flattened
	entries *sync.Pool // of a Map: *entry
	message protoreflect.MessageDescriptor
	methods *methods // of a Binary
	nests   bool     // of a Proto: its messages can nest without bound
}

// A Field is one field of a struct.
type Field struct {
	Name   string
	Offset uintptr
	Type   *Type
}

// Describe returns the description of t, or an error that names the part of t that cannot be encoded.
func Describe(t reflect.Type) (*Type, error) {
	d := describer{}
	root, err := d.describe(t, t.String())
	if err != nil {
		return nil, err
	}
	for _, t := range d {
		t.measure()
	}
	return root, nil
}

// A describer holds the types met so far, some of them still incomplete.
type describer map[reflect.Type]*Type

// describe uses gob or text methods only for a type that cannot be encoded without them. Many types have such methods
// for display or for JSON, and those types are still stored field by field.
func (d describer) describe(rt reflect.Type, path string) (*Type, error) {
	if t, ok := d[rt]; ok {
		return t, nil
	}
	fallback := fallbackMethods(rt)
	if fallback == nil {
		return d.describeNew(rt, path)
	}
	attempt := maps.Clone(d) // a failure leaves incomplete types behind
	if t, err := attempt.describeNew(rt, path); err == nil {
		maps.Copy(d, attempt)
		return t, nil
	}
	d[rt] = &Type{Go: rt, Kind: Binary, size: int(rt.Size()), methods: fallback}
	return d[rt], nil
}

func (d describer) describeNew(rt reflect.Type, path string) (*Type, error) {
	t := &Type{Go: rt, size: int(rt.Size())}
	d[rt] = t

	var err error
	switch kind := rt.Kind(); {
	case isMessage(rt):
		t.Kind = Proto
		t.message = reflect.New(rt).Interface().(proto.Message).ProtoReflect().Descriptor()
		t.nests = nests(t.message, map[protoreflect.FullName]bool{})
	case rt != timeType && binaryMethods.belongTo(rt):
		t.Kind, t.methods = Binary, binaryMethods
	case kind == reflect.Struct && rt.ConvertibleTo(timeType):
		t.Kind = Time
	case kind == reflect.Bool:
		t.Kind = Bool
	case reflect.Int <= kind && kind <= reflect.Complex128:
		t.Kind = Number
	case kind == reflect.String:
		t.Kind = String
	case kind == reflect.Slice && rt.Elem().Kind() == reflect.Uint8 && !binaryMethods.belongTo(rt.Elem()):
		t.Kind = Bytes
	case kind == reflect.Slice:
		t.Kind = Slice
		t.Elem, err = d.describe(rt.Elem(), path+"[]")
	case kind == reflect.Array:
		t.Kind = Array
		t.Elem, err = d.describe(rt.Elem(), path+"[]")
	case kind == reflect.Pointer:
		t.Kind = Pointer
		t.Elem, err = d.describe(rt.Elem(), path)
	case kind == reflect.Map:
		t.Kind = Map
		t.entries = entryPool(rt)
		if t.Key, err = d.describe(rt.Key(), path+"[key]"); err == nil {
			t.Elem, err = d.describe(rt.Elem(), path+"[]")
		}
	case kind == reflect.Struct:
		t.Kind = Struct
		t.Fields, err = d.fields(rt, path)
	case kind == reflect.Interface:
		err = fmt.Errorf("%s is an interface (%s), which cannot be sent or stored: "+
			"use a concrete type, or a struct with a pointer for each alternative", path, rt)
	default:
		err = fmt.Errorf("%s has type %s, which cannot be sent or stored: "+
			"remove it, or send the data that it stands for", path, rt)
	}
	return t, err
}

func (d describer) fields(rt reflect.Type, path string) ([]Field, error) {
	var fields []Field
	for f := range rt.Fields() {
		if f.Name == "_" {
			continue
		}
		// An embedded struct counts by its fields, which are promoted even if its own name is not exported.
		if !f.IsExported() && (!f.Anonymous || pointee(f.Type).Kind() != reflect.Struct) {
			return nil, unexportedError(rt, path, f)
		}
		t, err := d.describe(f.Type, path+"."+f.Name)
		if err != nil {
			return nil, err
		}
		fields = append(fields, Field{Name: f.Name, Offset: f.Offset, Type: t})
	}
	return fields, nil
}

// measure works out the layout of t. It descends only into what t holds by value, so it meets no cycle.
func (t *Type) measure() {
	if t.minWire > 0 {
		return
	}
	switch t.Kind {
	case Bool:
	case Number:
		t.minWire, t.raw = t.size, true
	case Time:
		t.minWire = timeBytes
	case Array:
		t.Elem.measure()
		t.minWire, t.raw = t.Go.Len()*t.Elem.minWire, t.Elem.raw && t.size > 0
		if len(t.Elem.refs) > 0 {
			t.refs = []Field{{Type: t}}
		}
	case Struct:
		t.raw = t.size > 0
		for _, f := range t.Fields {
			f.Type.measure()
			t.minWire += f.Type.minWire
			t.raw = t.raw && f.Type.raw
			for _, ref := range f.Type.refs {
				t.refs = append(t.refs, Field{Offset: f.Offset + ref.Offset, Type: ref.Type})
			}
		}
		t.raw = t.raw && t.minWire == t.size // no padding
	default:
		t.refs = []Field{{Type: t}}
	}
	t.minWire = max(t.minWire, 1)
}

var timeType = reflect.TypeFor[time.Time]()

func pointee(rt reflect.Type) reflect.Type {
	if rt.Kind() == reflect.Pointer {
		return rt.Elem()
	}
	return rt
}
