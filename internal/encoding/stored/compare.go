package stored

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/topo/topo/internal/encoding/codec"
)

// maxListed bounds each list of Differences. A map that is read as a struct has a "field" for each of its keys.
const maxListed = 100

// scalars has, for each kind of node that holds no others, a type that the decoder reads in the same way. It stands in
// for the real type in a schema from another program.
var scalars = map[string]any{
	"bool": false, "string": "", "bytes": []byte{}, "time": time.Time{}, kindMarshalled: anyBytes{},
	"int": 0, "int8": int8(0), "int16": int16(0), "int32": int32(0), "int64": int64(0),
	"uint": uint(0), "uint8": uint8(0), "uint16": uint16(0), "uint32": uint32(0), "uint64": uint64(0), "uintptr": uintptr(0),
	"float32": float32(0), "float64": float64(0), "complex64": complex64(0), "complex128": complex128(0),
}

// anyBytes stands in for a type that marshals itself.
type anyBytes struct{}

func (anyBytes) MarshalBinary() ([]byte, error) { return nil, nil }
func (*anyBytes) UnmarshalBinary([]byte) error  { return nil }

// Differences describes how stored values differ from the type that is to read them. It is computed from the values
// themselves, which name their fields.
type Differences struct {
	// Removed has the stored fields that the type lacks, and Added the type's fields that were not stored. Each maps a
	// field's name to a path at which it was met, such as "Open.Acc.Total".
	Removed, Added map[string]string
	// Misfits say where a stored value cannot be read as the type that is now in its place.
	Misfits []string
}

// A Comparison reads runs of stored rows beside a schema. It walks the containers itself, and leaves each scalar to the
// decoder, so a value fits here exactly if it can be read.
type Comparison struct {
	reader
	schema  *Schema
	scratch []scalar // by node
	visited []bool   // by node: some stored struct was compared with it

	found   Differences
	misfits map[int]string // by node
	path    []string
	inKey   int // how many map keys enclose the present item

	// While probing is set, a difference only sets differs, and no conversion applies.
	probing, differs bool

	// run is the run being read. converted holds run[:copied] with the conversions applied.
	run, converted []byte
	copied         int
	err            error
}

type scalar struct {
	t *codec.Type
	v reflect.Value
}

// Compare starts a comparison with the schema.
func (s *Schema) Compare() *Comparison {
	return &Comparison{
		schema: s, scratch: make([]scalar, len(s.Nodes)), visited: make([]bool, len(s.Nodes)), misfits: map[int]string{},
		found: Differences{Removed: map[string]string{}, Added: map[string]string{}},
	}
}

// Keys compares the keys of a run.
func (c *Comparison) Keys(run []byte) error {
	return eachRow(run, func(key, _ []byte) { c.compare(key) })
}

// Values compares the values of a run. If the schema has its conversion functions, the returned run is converted.
func (c *Comparison) Values(run []byte) ([]byte, error) {
	c.run, c.converted, c.copied = run, nil, 0
	err := eachRow(run, func(_, value []byte) {
		if value[0] != undefined {
			c.compare(value)
		}
	})
	switch {
	case err != nil:
		return nil, err
	case c.converted == nil:
		return run, c.err
	}
	return append(c.converted, run[c.copied:]...), c.err
}

// Differences returns what has been found in all the runs so far.
func (c *Comparison) Differences() Differences {
	found := Differences{maps.Clone(c.found.Removed), maps.Clone(c.found.Added), slices.Sorted(maps.Values(c.misfits))}
	// If a struct was nil in every value, its stored fields are unknown, so a removed field may have moved into it.
	for i, n := range c.schema.Nodes[:c.schema.Own] {
		for _, f := range n.Fields {
			if !c.visited[i] && found.Removed[f.Name] != "" && found.Added[f.Name] == "" {
				found.Added[f.Name] = f.Name + " of " + n.Name
			}
		}
	}
	return found
}

// EachKey calls f with the encoded key of each row of a run, and with whether the row deletes that key.
func EachKey(run []byte, f func(key []byte, deleted bool)) error {
	return eachRow(run, func(key, value []byte) { f(key, value[0] == undefined) })
}

// eachRow calls f with each row's key, and with the rest of the run from that row's value on.
func eachRow(run []byte, f func(key, fromValue []byte)) error {
	r, rows, err := openRun(run)
	if err != nil {
		return err
	}
	for range rows {
		row := r.rest
		r.skip()
		f(row[:len(row)-len(r.rest)], r.rest)
		r.skip()
		r.skip()
	}
	return nil
}

func (c *Comparison) compare(item []byte) {
	c.rest = item
	c.item(0)
}

// item compares the next item with a node, and consumes it.
func (c *Comparison) item(node int) {
	for range codec.MaxDepth {
		if c.convert(node) {
			return
		}
		if c.schema.Nodes[node].Kind != kindPointer {
			break
		}
		node = c.schema.Nodes[node].Elem
	}
	n, start := &c.schema.Nodes[node], c.reader
	h := c.next()
	if h.isTag(tagPairs) {
		h = c.next()
	}
	switch {
	case h.first == null:
	case h.isTag(tagIndirect): // a chain of these tags always ends in a null
		c.skip()
	case n.Kind == kindStruct && h.major() == majorMap:
		c.fields(node, int(h.arg))
	case n.Kind == kindMap && h.major() == majorMap:
		for range h.arg {
			c.inKey++
			c.item(n.Key)
			c.inKey--
			c.item(n.Elem)
		}
	case h.major() == majorArray && (n.Kind == kindSlice || n.Kind == kindArray && h.arg == uint64(n.Len)):
		for range h.arg {
			c.item(n.Elem)
		}
	case n.Kind == kindArray && c.schema.Nodes[n.Elem].Kind == "uint8" && h.isString() && len(h.data) == n.Len:
	default:
		if n.isContainer() || !c.decodes(node, start) {
			c.misfit(node, h.String())
		}
		c.reader = start
		c.skip()
	}
}

// decodes reports whether the item at r can be read as a scalar node.
func (c *Comparison) decodes(node int, r reader) bool {
	n, s := &c.schema.Nodes[node], &c.scratch[node]
	if s.t == nil {
		if s.t = n.goType; s.t == nil {
			s.t, _ = describe(reflect.TypeOf(scalars[n.Kind])) // every type in scalars can be stored
		}
		s.v = reflect.New(s.t.Go).Elem()
	}
	s.v.SetZero()
	d := decoder{reader: r}
	return d.value(s.t, s.v) == nil
}

func (c *Comparison) fields(node, count int) {
	fields, start, matched := c.schema.Nodes[node].Fields, c.reader, 0
	c.visited[node] = c.visited[node] || !c.probing
	for range count {
		key := c.reader
		name := key.next()
		c.skip()
		i := slices.IndexFunc(fields, func(f NodeField) bool { return f.Name == string(name.data) })
		switch {
		case name.major() != majorText:
			c.misfit(node, "a map with "+name.String()+" for a key")
		case i >= 0:
			matched++
			c.path = append(c.path, fields[i].Name)
			c.item(fields[i].Type)
			c.path = c.path[:len(c.path)-1]
			continue
		case c.inKey > 0: // without the field, distinct keys could become equal
			c.misfit(node, fmt.Sprintf("a map's key with the field %.80q", name.data))
		default:
			c.note(c.found.Removed, node, name.data)
		}
		c.skip()
	}
	if matched == len(fields) {
		return
	}
	for _, f := range fields {
		if !hasField(start, count, f.Name) {
			c.note(c.found.Added, node, []byte(f.Name))
		}
	}
}

// hasField reports whether a name is among the count fields that start at r.
func hasField(r reader, count int, name string) bool {
	for range count {
		if key := r; string(key.next().data) == name {
			return true
		}
		r.skip()
		r.skip()
	}
	return false
}

func (c *Comparison) note(list map[string]string, node int, field []byte) {
	c.differs = true
	if _, known := list[string(field)]; known || c.probing {
		return
	}
	if len(list) >= maxListed {
		c.misfit(node, "a map, or a struct with other fields")
		return
	}
	list[string(field)] = strings.Join(append(slices.Clip(c.path), string(field)), ".")
}

func (c *Comparison) misfit(node int, found string) {
	c.differs = true
	if c.probing || c.misfits[node] != "" {
		return
	}
	if len(c.path) > 0 {
		found += " in " + strings.Join(c.path, ".")
	}
	c.misfits[node] = fmt.Sprintf("found %s, which does not fit %s", found, c.schema.Nodes[node].Name)
}

// matches reports whether the next item has exactly a node's fields, and fits it. It consumes nothing.
func (c *Comparison) matches(node int) bool {
	start := c.reader
	c.probing, c.differs = true, false
	c.item(node)
	c.probing, c.reader = false, start
	return !c.differs
}

// convert consumes the next item if it matches a type that is converted to the node, but does not match the node
// itself. A value that is already converted, or that the new program wrote, is therefore left unchanged.
func (c *Comparison) convert(node int) bool {
	n := &c.schema.Nodes[node]
	if len(n.From) == 0 || c.probing || c.matches(node) {
		return false
	}
	i := slices.IndexFunc(n.From, c.matches)
	if i < 0 {
		return false
	}
	start := c.reader
	c.skip()
	if n.converts != nil && c.err == nil {
		c.err = c.replace(start, c.schema.Nodes[n.From[i]].goType, n.converts[i], n.goType)
	}
	return true
}

// replace puts the result of a conversion in the place of the item that has just been consumed, which began at start.
func (c *Comparison) replace(start reader, from *codec.Type, convert reflect.Value, to *codec.Type) (err error) {
	old, d := reflect.New(from.Go).Elem(), decoder{reader: start}
	if err := d.read("a value", from, old); err != nil {
		return err
	}
	result := addressable(convert.Call([]reflect.Value{old})[0])
	if to.Size(address(result)) >= codec.Huge {
		return errHuge(to)
	}
	c.converted = append(c.converted, c.run[c.copied:len(c.run)-len(start.rest)]...)
	c.copied = len(c.run) - len(c.rest)
	c.converted, err = appendValue(c.converted, to, result)
	return err
}
