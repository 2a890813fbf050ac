package stored

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/topo/topo/internal/encoding/codec"
)

// Schema describes a Go type as far as its stored form goes, so that stored values can be compared with it. It has a
// JSON form, with which one program can do that for another program's type.
type Schema struct {
	// Nodes has the type first, then the types within it, and from Own on those that only conversions read.
	Nodes []Node `json:"nodes"`
	Own   int    `json:"own"`
}

// Node is one type of a Schema. It refers to others by their indexes.
type Node struct {
	// Kind is one of the constants below, or a key of scalars.
	Kind   string      `json:"kind"`
	Name   string      `json:"name"`
	Len    int         `json:"len,omitempty"`
	Key    int         `json:"key,omitempty"`
	Elem   int         `json:"elem,omitempty"`
	Fields []NodeField `json:"fields,omitempty"`
	// From lists the types that are converted to this one.
	From []int `json:"from,omitempty"`

	// These are nil in a schema that was read from JSON.
	goType   *codec.Type
	converts []reflect.Value // the function for each of From
}

// NodeField is a field of a struct.
type NodeField struct {
	Name string `json:"name"`
	Type int    `json:"type"`
}

const (
	kindStruct     = "struct"
	kindMap        = "map"
	kindSlice      = "slice"
	kindArray      = "array"
	kindPointer    = "pointer"
	kindMarshalled = "marshalled" // by the type's own code
)

// Conversion is a func(Old) New, which makes a value of a program's type from one that was stored as another type.
type Conversion struct {
	from, to *codec.Type
	function reflect.Value
}

// NewConversion checks that both types can be stored, and that their stored values can be told apart.
func NewConversion[Old, New any](convert func(Old) New) (Conversion, error) {
	from, fromErr := describe(reflect.TypeFor[Old]())
	to, toErr := describe(reflect.TypeFor[New]())
	if err := errors.Join(fromErr, toErr); err != nil {
		return Conversion{}, err
	}
	if storedAlike(from, to, map[[2]*codec.Type]bool{}) {
		return Conversion{}, fmt.Errorf("%s and %s are stored alike, so old values cannot be told from converted ones: "+
			"leave the conversion out, or give the field that changes a new name", from.Go, to.Go)
	}
	return Conversion{from, to, reflect.ValueOf(convert)}, nil
}

// Result is the type that the conversion makes.
func (c Conversion) Result() reflect.Type { return c.to.Go }

// storedAlike reports whether two types differ only in ways that the stored form does not show, such as an integer's
// width.
func storedAlike(a, b *codec.Type, compared map[[2]*codec.Type]bool) bool {
	pair := [2]*codec.Type{a, b}
	if compared[pair] {
		return true
	}
	compared[pair] = true
	isBytes := func(t *codec.Type) bool {
		return t.Kind == codec.String || t.Kind == codec.Bytes || kindOf(t) == kindMarshalled
	}
	switch {
	case a.Kind == codec.Pointer:
		return storedAlike(a.Elem, b, compared)
	case b.Kind == codec.Pointer:
		return storedAlike(a, b.Elem, compared)
	case isBytes(a) && isBytes(b):
		return true
	case a.Kind != b.Kind:
		return false
	case a.Kind == codec.Struct:
		return len(a.Fields) == len(b.Fields) && !slices.ContainsFunc(a.Fields, func(f codec.Field) bool {
			i := slices.IndexFunc(b.Fields, func(g codec.Field) bool { return g.Name == f.Name })
			return i < 0 || !storedAlike(f.Type, b.Fields[i].Type, compared)
		})
	case a.Kind == codec.Map:
		return storedAlike(a.Key, b.Key, compared) && storedAlike(a.Elem, b.Elem, compared)
	case a.Kind == codec.Slice:
		return storedAlike(a.Elem, b.Elem, compared)
	case a.Kind == codec.Array:
		return a.Go.Len() == b.Go.Len() && storedAlike(a.Elem, b.Elem, compared)
	}
	x, y := reflect.Zero(a.Go), reflect.Zero(b.Go)
	return x.CanFloat() == y.CanFloat() && x.CanComplex() == y.CanComplex()
}

// SchemaOf describes a type, with those of the conversions that make it or a type within it.
func SchemaOf(rt reflect.Type, conversions []Conversion) (*Schema, error) {
	t, err := describe(rt)
	if err != nil {
		return nil, err
	}
	s, indexes := new(Schema), map[reflect.Type]int{}
	s.add(t, indexes)
	s.Own = len(s.Nodes)
	for _, c := range conversions {
		if to, ok := indexes[c.to.Go]; ok && to < s.Own {
			from := s.add(c.from, indexes)
			n := &s.Nodes[to]
			n.From, n.converts = append(n.From, from), append(n.converts, c.function)
		}
	}
	return s, nil
}

func (s *Schema) add(t *codec.Type, indexes map[reflect.Type]int) int {
	if i, ok := indexes[t.Go]; ok {
		return i
	}
	i := len(s.Nodes)
	indexes[t.Go] = i
	s.Nodes = append(s.Nodes, Node{})
	n := Node{Kind: kindOf(t), Name: t.Go.String(), goType: t}
	if t.Key != nil {
		n.Key = s.add(t.Key, indexes)
	}
	if t.Elem != nil {
		n.Elem = s.add(t.Elem, indexes)
	}
	if n.Kind == kindArray {
		n.Len = t.Go.Len()
	}
	for _, f := range t.Fields {
		n.Fields = append(n.Fields, NodeField{f.Name, s.add(f.Type, indexes)})
	}
	s.Nodes[i] = n
	return i
}

// kindNames has the Node.Kind of each codec.Kind, except those that are named after their Go kind.
var kindNames = [...]string{
	codec.Bytes: "bytes", codec.Time: "time", codec.Struct: kindStruct, codec.Map: kindMap, codec.Slice: kindSlice,
	codec.Array: kindArray, codec.Pointer: kindPointer, codec.Proto: kindMarshalled, codec.Binary: kindMarshalled,
}

func kindOf(t *codec.Type) string { return cmp.Or(kindNames[t.Kind], t.Go.Kind().String()) }

// Fingerprint is equal for two schemas only if each one's values fit the other unchanged. It ignores conversions.
func (s *Schema) Fingerprint() string {
	hash := sha256.New()
	for _, n := range s.Nodes[:s.Own] {
		fmt.Fprintln(hash, n.Kind, n.Name, n.Len, n.Key, n.Elem, n.Fields)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:8])
}

// Has reports whether rt is the schema's type, or a type within it.
func (s *Schema) Has(rt reflect.Type) bool {
	return slices.ContainsFunc(s.Nodes[:s.Own], func(n Node) bool { return n.goType != nil && n.goType.Go == rt })
}

// Converts reports whether the schema has any conversion.
func (s *Schema) Converts() bool {
	return slices.ContainsFunc(s.Nodes, func(n Node) bool { return len(n.From) > 0 })
}

// UnmarshalJSON refuses a schema that is malformed, or that has a kind of type from a later release.
func (s *Schema) UnmarshalJSON(data []byte) error {
	type plain Schema
	if err := json.Unmarshal(data, (*plain)(s)); err != nil {
		return err
	}
	isStray := func(i int) bool { return i < 0 || i >= len(s.Nodes) }
	if isStray(s.Own - 1) {
		return errors.New("the schema has no type")
	}
	for _, n := range s.Nodes {
		if !n.isContainer() && scalars[n.Kind] == nil {
			return fmt.Errorf("this release does not know types of the kind %.40q", n.Kind)
		}
		references := append([]int{n.Key, n.Elem}, n.From...)
		for _, f := range n.Fields {
			references = append(references, f.Type)
		}
		if slices.ContainsFunc(references, isStray) {
			return errors.New("the schema refers to a type that it lacks")
		}
	}
	return nil
}

func (n *Node) isContainer() bool {
	return n.Kind == kindStruct || n.Kind == kindMap || n.Kind == kindSlice || n.Kind == kindArray || n.Kind == kindPointer
}
