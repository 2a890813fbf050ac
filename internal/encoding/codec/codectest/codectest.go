// Package codectest supplies values of every kind that can travel, so that the wire codec and the stored encoding are
// tested against the same ones.
package codectest

import (
	"bytes"
	"errors"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"time"
	_ "time/tzdata" // the tests need the same zones on every host

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"pgregory.net/rapid"
)

// Everything has a field of each kind.
type Everything struct {
	Plain
	Float32  float32
	Float64  float64
	Complex  complex64
	Text     string
	Time     time.Time
	Stamp    Stamp
	Event    Event
	Blob     Blob
	Blobs    map[string]Blob
	Addr     netip.Addr
	BigInt   *big.Int
	BigRat   big.Rat
	BigFloat *big.Float
	Message  *structpb.Value
	Tree     *Tree
	Ignored  string `json:"-" cbor:"-"`
}

// Plain holds what a generator can fill by reflection alone.
type Plain struct {
	Bool     bool
	Int8     int8
	Int16    int16
	Int32    int32
	Int      int
	Uint8    uint8
	Uint64   uint64
	Duration time.Duration
	Bytes    []byte
	Digest   [4]byte
	None     [0]string
	Pair     [2]string
	Points   []Point
	Lists    [][]string
	Labels   map[string]string
	ByPoint  map[Point][]byte
	Set      map[int16]struct{}
	Twice    **int
	ToSlice  *[]bool
}

// Point has padding between its fields.
type Point struct {
	X int8
	Y int64
}

// Stamp has the insides of a time.Time and none of its methods.
type Stamp time.Time

// Event inherits marshalling methods that know nothing of its Name.
type Event struct {
	time.Time
	Name string
}

// Tree is a recursive type.
type Tree struct {
	Left, Right *Tree
	Label       string
}

// Blob marshals itself. It fails if it holds "fail", and panics if it holds "panic".
type Blob struct{ data []byte }

// NewBlob returns a Blob that holds s.
func NewBlob(s string) Blob { return Blob{[]byte(s)} }

// ErrBlob is how a Blob fails.
var ErrBlob = errors.New("the blob refuses")

// MarshalBinary returns what b holds.
func (b Blob) MarshalBinary() ([]byte, error) {
	switch string(b.data) {
	case "fail":
		return nil, ErrBlob
	case "panic":
		panic("the blob panics")
	}
	return b.data, nil
}

// UnmarshalBinary keeps data without copying it, as a careless marshaller would.
func (b *Blob) UnmarshalBinary(data []byte) error {
	b.data = data
	_, err := b.MarshalBinary()
	return err
}

// Draw returns a random Everything.
func Draw(t *rapid.T) Everything {
	text := rapid.OneOf(rapid.String(), rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) }))
	blob := rapid.Map(text, func(s string) Blob { return NewBlob("blob " + s) })
	float32s := rapid.Map(rapid.Uint32(), math.Float32frombits)
	e := Everything{
		Plain:    rapid.Make[Plain]().Draw(t, "plain"),
		Float32:  float32s.Draw(t, "float32"),
		Float64:  math.Float64frombits(rapid.Uint64().Draw(t, "float64")),
		Complex:  complex(rapid.Float32().Draw(t, "real"), rapid.Float32().Draw(t, "imaginary")),
		Text:     text.Draw(t, "text"),
		Time:     drawTime(t),
		Stamp:    Stamp(drawTime(t)),
		Event:    Event{drawTime(t), text.Draw(t, "name")},
		Blob:     blob.Draw(t, "blob"),
		Blobs:    rapid.MapOfN(text, blob, 0, 3).Draw(t, "blobs"),
		Addr:     netip.AddrFrom16(rapid.Make[[16]byte]().Draw(t, "addr")),
		BigInt:   new(big.Int).Lsh(big.NewInt(rapid.Int64().Draw(t, "int")), 100),
		BigRat:   *big.NewRat(rapid.Int64().Draw(t, "numerator"), 21),
		BigFloat: new(big.Float).SetPrec(200).Quo(big.NewFloat(rapid.Float64Range(-1e9, 1e9).Draw(t, "float")), big.NewFloat(3)),
		Tree:     drawTree(t, 4),
		Ignored:  text.Draw(t, "ignored"),
	}
	if rapid.Bool().Draw(t, "nils") {
		e.Bytes, e.Points, e.Labels, e.ByPoint = nil, nil, nil, nil
		e.Lists = append(e.Lists, nil, []string{})
		e.Twice, e.ToSlice = new(*int), new([]bool)
	} else {
		e.Message = structpb.NewListValue(&structpb.ListValue{Values: []*structpb.Value{
			structpb.NewStringValue(rapid.String().Draw(t, "oneof")),
			structpb.NewStructValue(&structpb.Struct{Fields: map[string]*structpb.Value{"k": structpb.NewNullValue()}}),
		}})
	}
	return e
}

func drawTime(t *rapid.T) time.Time {
	if rapid.IntRange(0, 5).Draw(t, "zero") == 0 {
		return time.Time{}
	}
	seconds := rapid.OneOf(rapid.Int64Range(0, 1<<32), rapid.Int64Range(-1<<50, 1<<50)).Draw(t, "seconds")
	zone := rapid.SampledFrom([]*time.Location{
		time.UTC, time.Local, time.FixedZone("CST", 8*3600), time.FixedZone("", -9000), time.FixedZone("LMT", 29143),
		Zone("America/New_York"), Zone("Europe/London"),
	}).Draw(t, "zone")
	return time.Unix(seconds, rapid.Int64Range(0, 1e9-1).Draw(t, "nanos")).In(zone)
}

// Zone returns a location of the IANA database.
func Zone(name string) *time.Location {
	location, err := time.LoadLocation(name)
	if err != nil {
		panic(err)
	}
	return location
}

func drawTree(t *rapid.T, depth int) *Tree {
	if depth == 0 || rapid.Bool().Draw(t, "leaf") {
		return nil
	}
	return &Tree{drawTree(t, depth-1), drawTree(t, depth-1), rapid.String().Draw(t, "label")}
}

// Chain returns a tree that has n pointers on its one path.
func Chain(n int) *Tree {
	var t *Tree
	for range n {
		t = &Tree{Left: t}
	}
	return t
}

// Doubling returns a tree of n nodes in memory, and of 2^n when every path is followed.
func Doubling(n int) *Tree {
	var t *Tree
	for range n {
		t = &Tree{Left: t, Right: t, Label: strings.Repeat("x", 1000)}
	}
	return t
}

// Diff describes how got differs from want, or is empty. Floats must match bit for bit, times in instant and offset,
// and nil differs from empty.
func Diff(want, got any) string {
	return cmp.Diff(want, got,
		cmp.Comparer(func(a, b float32) bool { return math.Float32bits(a) == math.Float32bits(b) }),
		cmp.Comparer(func(a, b float64) bool { return math.Float64bits(a) == math.Float64bits(b) }),
		cmp.Comparer(sameTime),
		cmp.Comparer(func(a, b Stamp) bool { return sameTime(time.Time(a), time.Time(b)) }),
		cmp.Comparer(func(a, b Blob) bool { return bytes.Equal(a.data, b.data) }),
		cmp.Comparer(func(a, b big.Int) bool { return a.Cmp(&b) == 0 }),
		cmp.Comparer(func(a, b big.Rat) bool { return a.Cmp(&b) == 0 }),
		cmp.Comparer(func(a, b big.Float) bool { return a.Cmp(&b) == 0 && a.Prec() == b.Prec() }),
		cmp.Comparer(func(a, b netip.Addr) bool { return a == b }),
		cmp.Comparer(func(a, b *structpb.Value) bool { return proto.Equal(a, b) }),
	)
}

func sameTime(a, b time.Time) bool {
	_, offsetA := a.Zone()
	_, offsetB := b.Zone()
	return a.Equal(b) && offsetA == offsetB && reflect.ValueOf(a).IsZero() == reflect.ValueOf(b).IsZero()
}
