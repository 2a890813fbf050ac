package codec_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"runtime"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/topo/topo/internal/encoding/codec"
	"github.com/topo/topo/internal/encoding/codec/codectest"
)

func checkRefused[T any](t *testing.T, v T, want error) {
	t.Helper()
	if out, err := mustFor[T](t).Append([]byte("before"), &v); !errors.Is(err, want) || string(out) != "before" {
		t.Errorf("%T: got %d bytes and %v, want %v", v, len(out), err, want)
	}
}

func checkEndless[T any](t *testing.T, v T, want error) {
	t.Helper()
	checkRefused(t, v, want)
	if size := mustFor[T](t).Size(&v); size != codec.Huge {
		t.Errorf("%T: got size %d, want Huge", v, size)
	}
}

func TestCycles(t *testing.T) {
	tree := new(codectest.Tree)
	tree.Left, tree.Right = tree, tree
	checkEndless(t, tree, codec.ErrTooDeep)

	type list []list
	l := make(list, 2)
	l[0], l[1] = l, l
	checkEndless(t, l, codec.ErrTooDeep)

	type dict map[int]dict
	d := dict{}
	d[0], d[1] = d, d
	checkEndless(t, d, codec.ErrTooDeep)

	values := new(structpb.ListValue)
	values.Values = []*structpb.Value{structpb.NewListValue(values), structpb.NewListValue(values)}
	checkEndless(t, values, codec.ErrTooDeep)

	fields := new(structpb.Struct)
	fields.Fields = map[string]*structpb.Value{"self": structpb.NewStructValue(fields)}
	checkEndless(t, fields, codec.ErrTooDeep)
}

func TestSharedPartsDoNotTakeExponentialTime(t *testing.T) {
	checkEndless(t, codectest.Doubling(200), codec.ErrTooLarge)
}

func TestDepthLimit(t *testing.T) {
	deepest := encode(t, codectest.Chain(codec.MaxDepth))
	if again := encode(t, travel(t, codectest.Chain(codec.MaxDepth))); !bytes.Equal(again, deepest) {
		t.Error("the deepest value changed on the way")
	}
	checkEndless(t, codectest.Chain(codec.MaxDepth+1), codec.ErrTooDeep)

	err := mustFor[*codectest.Tree](t).Decode(new(codec.Arena), bytes.Repeat([]byte{1}, 1<<20), new(*codectest.Tree))
	if !errors.Is(err, codec.ErrTooDeep) {
		t.Errorf("Decode of endless nesting: got %v", err)
	}
}

func TestSizeLimit(t *testing.T) {
	const lengthBytes = 4
	s := strings.Repeat("x", codec.MaxBytes-lengthBytes+1)
	if got := len(encode(t, s[1:])); got != codec.MaxBytes {
		t.Errorf("the largest string took %d bytes", got)
	}
	checkRefused(t, s, codec.ErrTooLarge)
	checkRefused(t, structpb.NewStringValue(s), codec.ErrTooLarge)
	checkEndless(t, make([]struct{}, 1<<30), codec.ErrTooLarge)
}

func checkFrugal[T any](t *testing.T, input []byte) {
	t.Helper()
	c := mustFor[T](t)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err := c.Decode(new(codec.Arena), input, new(T))
	runtime.ReadMemStats(&after)
	if spent := after.TotalAlloc - before.TotalAlloc; err == nil || spent > uint64(64*len(input)+64<<10) {
		t.Errorf("%s: allocated %d bytes for %d of input, and returned %v", c.Shape(), spent, len(input), err)
	}
}

func TestFalseLengthsAllocateLittle(t *testing.T) {
	huge := binary.AppendUvarint(nil, 1<<30)
	checkFrugal[string](t, huge)
	checkFrugal[[]byte](t, huge)
	checkFrugal[[]int64](t, huge)
	checkFrugal[[]struct{}](t, huge)
	checkFrugal[map[string]string](t, huge)
	checkFrugal[map[int]bool](t, huge)
	checkFrugal[*[1 << 20]byte](t, []byte{1})

	// Each level claims a length that the rest of the input could back, were it not for the levels above.
	type list []list
	checkFrugal[list](t, bytes.Repeat(binary.AppendUvarint(nil, 10_000), 10_000))
}

func checkSize[T any](t *testing.T, v T, payload int) {
	t.Helper()
	if got := mustFor[T](t).Size(&v); got < payload || got > payload+500 {
		t.Errorf("%T: got size %d, want a little over %d", v, got, payload)
	}
}

func TestSizeFollowsThePayload(t *testing.T) {
	const n = 10_000
	s := strings.Repeat("x", n)
	checkSize(t, s, n)
	checkSize(t, make([]int64, n), 8*n)
	checkSize(t, [2][]string{{s}, {s, s}}, 3*n)
	checkSize(t, map[string]string{s: s}, 2*n)
	checkSize(t, map[int][]byte{1: []byte(s)}, n)
	checkSize(t, &codectest.Tree{Right: &codectest.Tree{Label: s}}, n)
	checkSize(t, struct{ Event codectest.Event }{codectest.Event{Name: s}}, n)
	checkSize(t, codectest.NewBlob(s), n)
	checkSize(t, structpb.NewStringValue(s), n)
}
