package codec

import (
	"cmp"
	"reflect"
	"unsafe"
)

// Huge is the size of a value that is cyclic, is nested beyond MaxDepth, or really holds that much.
const Huge = 1 << 30

const (
	mapOverhead = 48 // a map's header
	opaqueHops  = 2  // how far to look into a Binary
)

// Size estimates the bytes of memory held by the value at p, itself included. It is at most Huge. A part that is
// reached twice counts twice, and a slice counts by its length. It allocates only for a protobuf message that has
// maps or a recursive type.
func (t *Type) Size(p unsafe.Pointer) int {
	return min(t.addHeld(t.size, p, 0), Huge)
}

// A sizer is a fast path of [Type.Size] for what most tuples consist of: strings and byte slices at fixed offsets.
type sizer struct {
	fixed   int
	lengths []uintptr // the offsets of their lengths
	rest    *Type     // has the other refs; nil if there are none
}

func newSizer(t *Type) sizer {
	s := sizer{fixed: t.size}
	for _, ref := range t.refs {
		if kind := ref.Type.Kind; kind == String || kind == Bytes {
			s.lengths = append(s.lengths, ref.Offset+unsafe.Offsetof(sliceHeader{}.len))
			continue
		}
		s.rest = cmp.Or(s.rest, new(Type))
		s.rest.refs = append(s.rest.refs, ref)
	}
	return s
}

func (s *sizer) of(p unsafe.Pointer) int {
	total := s.fixed
	for _, at := range s.lengths {
		total += *(*int)(unsafe.Add(p, at))
	}
	if s.rest != nil {
		total = s.rest.addHeld(total, p, 0)
	}
	return min(total, Huge)
}

// addHeld adds to total the memory that the value at p refers to. It stops as soon as total reaches Huge.
func (t *Type) addHeld(total int, p unsafe.Pointer, depth int) int {
	for i := range t.refs {
		ref := &t.refs[i]
		at := unsafe.Add(p, ref.Offset)
		switch ref.Type.Kind {
		case String:
			total += len(*(*string)(at))
		case Bytes:
			total += len(*(*[]byte)(at))
		default:
			if total = ref.Type.addComposite(total, at, depth); total >= Huge {
				return Huge
			}
		}
	}
	return total
}

func (t *Type) addComposite(total int, p unsafe.Pointer, depth int) int {
	switch t.Kind {
	case Array:
		return t.Elem.addEach(total, p, t.Go.Len(), depth)
	case Binary:
		return total + opaqueSize(t.at(p), opaqueHops)
	case Proto:
		size, err := t.messageSize(p, depth)
		if err != nil {
			return Huge
		}
		return total + size
	}

	target := *(*unsafe.Pointer)(p) // the first word of a pointer, slice or map
	switch {
	case target == nil:
		return total
	case depth >= MaxDepth:
		return Huge
	case t.Kind == Pointer:
		return t.Elem.addHeld(total+t.Elem.size, target, depth+1)
	case t.Kind == Slice:
		n := (*sliceHeader)(p).len
		// An element of size 0 counts as a byte, so that the size also bounds the work of encoding.
		return t.Elem.addEach(total+min(n, Huge)*max(t.Elem.size, 1), target, n, depth+1)
	default:
		return t.addEntries(total+mapOverhead, p, depth+1)
	}
}

func (t *Type) addEach(total int, p unsafe.Pointer, n, depth int) int {
	if len(t.refs) == 0 {
		return total
	}
	for i := 0; i < n && total < Huge; i++ {
		total = t.addHeld(total, unsafe.Add(p, i*t.size), depth)
	}
	return total
}

func (t *Type) addEntries(total int, p unsafe.Pointer, depth int) int {
	slot := t.Key.size + t.Elem.size + 1
	if t.isStringMap() {
		for k, v := range *(*map[string]string)(p) {
			total += slot + len(k) + len(v)
		}
		return total
	}
	m := t.at(p)
	total += m.Len() * slot
	if len(t.Key.refs)+len(t.Elem.refs) == 0 {
		return total
	}
	e := t.takeEntry()
	defer t.returnEntry(e)
	for it := m.MapRange(); total < Huge && it.Next(); {
		e.load(it)
		total = t.Key.addHeld(total, e.keyAt, depth)
		total = t.Elem.addHeld(total, e.elemAt, depth)
	}
	return total
}

// opaqueSize estimates what a value that marshals itself refers to. Its insides may be cyclic or shared by design,
// so the walk follows only a few pointers and slices.
func opaqueSize(v reflect.Value, hops int) int {
	total := 0
	switch v.Kind() {
	case reflect.String:
		total = v.Len()
	case reflect.Map:
		total = v.Len() * int(v.Type().Key().Size()+v.Type().Elem().Size())
	case reflect.Pointer:
		if !v.IsNil() && hops > 0 {
			total = int(v.Type().Elem().Size()) + opaqueSize(v.Elem(), hops-1)
		}
	case reflect.Slice:
		elem := v.Type().Elem()
		total = v.Len() * int(elem.Size())
		for i := 0; hops > 0 && elem.Kind() > reflect.Complex128 && i < v.Len() && total < Huge; i++ {
			total += opaqueSize(v.Index(i), hops-1)
		}
	case reflect.Struct:
		if v.Type() != timeType { // its zone is shared
			for i := range v.NumField() {
				total += opaqueSize(v.Field(i), hops)
			}
		}
	}
	return total
}
