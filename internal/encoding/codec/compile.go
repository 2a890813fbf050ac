package codec

import (
	"reflect"
	"unsafe"
)

// A coder encodes and decodes the value at p. Both functions pass their buffer along by value, so that it stays in
// registers: encode returns dst extended, and decode returns what is left of src.
type coder struct {
	encode func(dst []byte, p unsafe.Pointer, lim limits) ([]byte, error)
	decode func(a *Arena, src []byte, p unsafe.Pointer, depth int) ([]byte, error)
}

// limits bounds one Append. The depth stops a cycle. The end stops a value that shares its parts so heavily that it
// is small in memory and astronomically large as a tree.
type limits struct {
	depth int
	end   int // the length that dst must not pass
}

// enter returns the limits inside a pointer, slice or map.
func (l limits) enter(dst []byte) (limits, error) {
	switch {
	case l.depth >= MaxDepth:
		return l, ErrTooDeep
	case len(dst) > l.end:
		return l, ErrTooLarge
	}
	l.depth++
	return l, nil
}

// enter is the decoder's check before it allocates n values of at least minWire bytes each for a pointer, slice or map.
// It reserves that many bytes of the input.
func (a *Arena) enter(n, minWire, depth int) error {
	switch {
	case depth >= MaxDepth:
		return ErrTooDeep
	case n > a.unclaimed/minWire:
		return ErrMalformed
	}
	a.unclaimed -= n * minWire
	return nil
}

// A compiler holds the coders made so far. The coder of a recursive type is captured before it is filled in, so
// closures keep a *coder and read it when they run.
type compiler map[*Type]*coder

func (cc compiler) compile(t *Type) *coder {
	if c, ok := cc[t]; ok {
		return c
	}
	c := new(coder)
	cc[t] = c
	switch {
	case t.raw:
		*c = rawCoder(t.size)
	case t.Kind == Bool:
		*c = coder{encodeBool, decodeBool}
	case t.Kind == String:
		*c = coder{encodeString, decodeString}
	case t.Kind == Bytes:
		*c = coder{encodeBytes, decodeBytes}
	case t.Kind == Time:
		*c = coder{encodeTime, decodeTime}
	case t.Kind == Proto:
		*c = coder{t.encodeProto, t.decodeMarshalled}
	case t.Kind == Binary:
		*c = coder{t.encodeBinary, t.decodeMarshalled}
	case t.Kind == Pointer:
		*c = pointerCoder(t, cc.compile(t.Elem))
	case t.Kind == Slice:
		*c = sliceCoder(t, cc.compile(t.Elem))
	case t.Kind == Map:
		*c = mapCoder(t, cc.compile(t.Key), cc.compile(t.Elem))
	case t.Kind == Array && t.Go.Len() > 0:
		*c = arrayCoder(t, cc.compile(t.Elem))
	case t.Kind == Struct && len(t.Fields) > 0:
		*c = structCoder(cc.steps(t.Fields))
	default:
		*c = coder{encodeNothing, decodeNothing}
	}
	return c
}

// A step handles one field of a struct, or several numbers that lie side by side.
type step struct {
	offset uintptr
	*coder
}

func (cc compiler) steps(fields []Field) []step {
	var steps []step
	for i := 0; i < len(fields); i++ {
		f := fields[i]
		if !f.Type.raw {
			steps = append(steps, step{f.Offset, cc.compile(f.Type)})
			continue
		}
		size := f.Type.size
		for i+1 < len(fields) && fields[i+1].Type.raw && fields[i+1].Offset == f.Offset+uintptr(size) {
			i++
			size += fields[i].Type.size
		}
		steps = append(steps, step{f.Offset, new(rawCoder(size))})
	}
	return steps
}

func structCoder(steps []step) coder {
	return coder{
		encode: func(dst []byte, p unsafe.Pointer, lim limits) (_ []byte, err error) {
			for _, s := range steps {
				if dst, err = s.encode(dst, unsafe.Add(p, s.offset), lim); err != nil {
					return nil, err
				}
			}
			return dst, nil
		},
		decode: func(a *Arena, src []byte, p unsafe.Pointer, depth int) (_ []byte, err error) {
			for _, s := range steps {
				if src, err = s.decode(a, src, unsafe.Add(p, s.offset), depth); err != nil {
					return nil, err
				}
			}
			return src, nil
		},
	}
}

func pointerCoder(t *Type, elem *coder) coder {
	return coder{
		encode: func(dst []byte, p unsafe.Pointer, lim limits) ([]byte, error) {
			target := *(*unsafe.Pointer)(p)
			if target == nil {
				return append(dst, 0), nil
			}
			lim, err := lim.enter(dst)
			if err != nil {
				return nil, err
			}
			return elem.encode(append(dst, 1), target, lim)
		},
		decode: func(a *Arena, src []byte, p unsafe.Pointer, depth int) ([]byte, error) {
			if len(src) == 0 || src[0] > 1 {
				return nil, ErrMalformed
			}
			if src[0] == 0 {
				return src[1:], nil
			}
			if err := a.enter(1, t.Elem.minWire, depth); err != nil {
				return nil, err
			}
			target := reflect.New(t.Elem.Go).UnsafePointer()
			*(*unsafe.Pointer)(p) = target
			return elem.decode(a, src[1:], target, depth+1)
		},
	}
}

// sliceHeader is the layout of every slice.
type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

func sliceCoder(t *Type, elem *coder) coder {
	return coder{
		encode: func(dst []byte, p unsafe.Pointer, lim limits) ([]byte, error) {
			s := (*sliceHeader)(p)
			if s.data == nil {
				return append(dst, 0), nil
			}
			lim, err := lim.enter(dst)
			if err != nil {
				return nil, err
			}
			if s.len > MaxBytes {
				return nil, ErrTooLarge
			}
			return encodeElems(appendLength(dst, s.len+1), t.Elem, elem, s.data, s.len, lim)
		},
		decode: func(a *Arena, src []byte, p unsafe.Pointer, depth int) ([]byte, error) {
			n, src, err := readLength(src)
			if err != nil || n == 0 {
				return src, err
			}
			n--
			if err := a.enter(n, t.Elem.minWire, depth); err != nil {
				return nil, err
			}
			s := (*sliceHeader)(p)
			if n == 0 {
				*(*[]struct{})(p) = []struct{}{}
				return src, nil
			}
			t.at(p).Grow(n) // unlike MakeSlice, it allocates no header
			s.len, s.cap = n, n
			return decodeElems(a, src, t.Elem, elem, s.data, n, depth+1)
		},
	}
}

func arrayCoder(t *Type, elem *coder) coder {
	n := t.Go.Len()
	return coder{
		encode: func(dst []byte, p unsafe.Pointer, lim limits) ([]byte, error) {
			return encodeElems(dst, t.Elem, elem, p, n, lim)
		},
		decode: func(a *Arena, src []byte, p unsafe.Pointer, depth int) ([]byte, error) {
			return decodeElems(a, src, t.Elem, elem, p, n, depth)
		},
	}
}

func encodeElems(dst []byte, t *Type, c *coder, p unsafe.Pointer, n int, lim limits) (_ []byte, err error) {
	if t.raw {
		return appendWithin(dst, memory(p, n*t.size), lim)
	}
	for i := range n {
		if dst, err = c.encode(dst, unsafe.Add(p, i*t.size), lim); err != nil {
			return nil, err
		}
		if len(dst) > lim.end {
			return nil, ErrTooLarge
		}
	}
	return dst, nil
}

func decodeElems(a *Arena, src []byte, t *Type, c *coder, p unsafe.Pointer, n, depth int) (_ []byte, err error) {
	if t.raw {
		return readMemory(src, p, n*t.size)
	}
	for i := range n {
		if src, err = c.decode(a, src, unsafe.Add(p, i*t.size), depth); err != nil {
			return nil, err
		}
	}
	return src, nil
}

// at returns the value of type t at p. It is settable, even if it was reached through an unexported embedded struct.
func (t *Type) at(p unsafe.Pointer) reflect.Value {
	return reflect.NewAt(t.Go, p).Elem()
}
