package codec

import (
	"reflect"
	"sync"
	"unsafe"
)

// An entry is scratch space for one key and one value. A map's own entries have no address, so they are copied here.
type entry struct {
	key, elem     reflect.Value
	keyAt, elemAt unsafe.Pointer
}

func entryPool(m reflect.Type) *sync.Pool {
	return &sync.Pool{New: func() any {
		key, elem := reflect.New(m.Key()), reflect.New(m.Elem())
		return &entry{key.Elem(), elem.Elem(), key.UnsafePointer(), elem.UnsafePointer()}
	}}
}

func (e *entry) load(it *reflect.MapIter) {
	e.key.SetIterKey(it)
	e.elem.SetIterValue(it)
}

func (e *entry) clear() {
	e.key.SetZero()
	e.elem.SetZero()
}

func (t *Type) takeEntry() *entry { return t.entries.Get().(*entry) }

func (t *Type) returnEntry(e *entry) {
	e.clear()
	t.entries.Put(e)
}

// isStringMap reports whether t has the layout of map[string]string, which is common enough to skip reflection.
func (t *Type) isStringMap() bool {
	return t.Key.Go == reflect.TypeFor[string]() && t.Elem.Go == t.Key.Go
}

func mapCoder(t *Type, key, elem *coder) coder {
	m := &mapOf{t, key, elem}
	encodeEntries, decodeEntries := m.encodeEntries, m.decodeEntries
	if t.isStringMap() {
		encodeEntries, decodeEntries = encodeStringMap, decodeStringMap
	}
	return coder{
		encode: func(dst []byte, p unsafe.Pointer, lim limits) ([]byte, error) {
			if *(*unsafe.Pointer)(p) == nil {
				return append(dst, 0), nil
			}
			lim, err := lim.enter(dst)
			if err != nil {
				return nil, err
			}
			return encodeEntries(dst, p, lim)
		},
		decode: func(a *Arena, src []byte, p unsafe.Pointer, depth int) ([]byte, error) {
			n, src, err := readLength(src)
			if err != nil || n == 0 {
				return src, err
			}
			if err := a.enter(n-1, t.Key.minWire+t.Elem.minWire, depth); err != nil {
				return nil, err
			}
			return decodeEntries(a, src, p, n-1, depth+1)
		},
	}
}

// mapOf handles the entries of any map, by reflection.
type mapOf struct {
	typ       *Type
	key, elem *coder
}

func (m *mapOf) encodeEntries(dst []byte, p unsafe.Pointer, lim limits) (_ []byte, err error) {
	v, e := m.typ.at(p), m.typ.takeEntry()
	defer m.typ.returnEntry(e)
	dst = appendLength(dst, v.Len()+1)
	for it := v.MapRange(); it.Next(); {
		e.load(it)
		if dst, err = m.key.encode(dst, e.keyAt, lim); err != nil {
			return nil, err
		}
		if dst, err = m.elem.encode(dst, e.elemAt, lim); err != nil {
			return nil, err
		}
	}
	return dst, nil
}

func (m *mapOf) decodeEntries(a *Arena, src []byte, p unsafe.Pointer, n, depth int) (_ []byte, err error) {
	v, e := m.typ.at(p), m.typ.takeEntry()
	defer m.typ.returnEntry(e)
	v.Set(reflect.MakeMapWithSize(m.typ.Go, n))
	for range n {
		if src, err = m.key.decode(a, src, e.keyAt, depth); err != nil {
			return nil, err
		}
		if src, err = m.elem.decode(a, src, e.elemAt, depth); err != nil {
			return nil, err
		}
		v.SetMapIndex(e.key, e.elem)
		e.clear()
	}
	return src, nil
}

func encodeStringMap(dst []byte, p unsafe.Pointer, lim limits) (_ []byte, err error) {
	m := *(*map[string]string)(p)
	dst = appendLength(dst, len(m)+1)
	for k, v := range m {
		if dst, err = appendWithin(appendLength(dst, len(k)), k, lim); err != nil {
			return nil, err
		}
		if dst, err = appendWithin(appendLength(dst, len(v)), v, lim); err != nil {
			return nil, err
		}
	}
	return dst, nil
}

func decodeStringMap(a *Arena, src []byte, p unsafe.Pointer, n, _ int) (_ []byte, err error) {
	m := make(map[string]string, n)
	*(*map[string]string)(p) = m
	for range n {
		var k, v []byte
		if k, src, err = readBlock(src); err != nil {
			return nil, err
		}
		if v, src, err = readBlock(src); err != nil {
			return nil, err
		}
		m[a.string(k)] = a.string(v)
	}
	return src, nil
}
