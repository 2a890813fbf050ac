package codec_test

import (
	"bytes"
	"errors"
	"math/big"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/durationpb"
	"pgregory.net/rapid"

	"github.com/topo/topo/internal/encoding/codec"
	"github.com/topo/topo/internal/encoding/codec/codectest"
)

func mustFor[T any](t rapid.TB) *codec.Codec[T] {
	t.Helper()
	c, err := codec.For[T]()
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func encode[T any](t rapid.TB, v T) []byte {
	t.Helper()
	b, err := mustFor[T](t).Append(nil, &v)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// travel encodes and decodes v, and then wipes the bytes, which shows up a result that aliases them.
func travel[T any](t rapid.TB, v T) (got T) {
	t.Helper()
	b := encode(t, v)
	if err := mustFor[T](t).Decode(new(codec.Arena), b, &got); err != nil {
		t.Fatal(err)
	}
	clear(b)
	return got
}

func checkTravels[T any](t rapid.TB, values ...T) {
	t.Helper()
	for _, v := range values {
		if diff := codectest.Diff(v, travel(t, v)); diff != "" {
			t.Errorf("a %T changed on the way (-sent +received):\n%s", v, diff)
		}
	}
}

func TestEveryKindTravels(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { checkTravels(t, codectest.Draw(t)) })
}

func TestNilIsNotEmpty(t *testing.T) {
	checkTravels(t, nil, []byte{})
	checkTravels(t, nil, []int{})
	checkTravels(t, nil, []struct{}{}, make([]struct{}, 3))
	checkTravels(t, nil, map[string]string{})
	checkTravels(t, nil, map[int]bool{})
	checkTravels(t, nil, new(*int), new(new(0)))
	checkTravels(t, codectest.Everything{})
}

func TestLengthsAroundEachBoundary(t *testing.T) {
	for _, n := range []int{1, 126, 127, 128, 512, 513, 1024, 1025, 16383, 16384, 1 << 21} {
		s := strings.Repeat("x", n)
		checkTravels(t, []string{s, "after"})
		checkTravels(t, []codectest.Blob{codectest.NewBlob(s), codectest.NewBlob("after")})
		if got := travel(t, []byte(s)); string(got) != s {
			t.Errorf("%d bytes changed on the way", n)
		}
	}
}

func TestRecursiveTypes(t *testing.T) {
	type list []list
	type dict map[string]dict
	type outer struct {
		Inner *struct{ Outers [1]outer }
		Name  string
	}
	checkTravels(t, list{nil, {}, {{}, nil}})
	checkTravels(t, dict{"a": {"b": nil, "c": {}}, "d": {"e": {}}})
	checkTravels(t, outer{&struct{ Outers [1]outer }{[1]outer{{Name: "in"}}}, "out"})
}

func TestEmbeddingDropsNoField(t *testing.T) {
	type hidden struct{ Promoted int }
	type wrapper struct {
		hidden
		*url.URL
		*durationpb.Duration
		_     int32
		Extra string
	}
	got := travel(t, wrapper{
		hidden: hidden{7}, URL: &url.URL{Scheme: "s", Host: "h"}, Duration: durationpb.New(time.Hour), Extra: "kept",
	})
	if got.Promoted != 7 || got.URL.String() != "s://h" || got.AsDuration() != time.Hour || got.Extra != "kept" {
		t.Errorf("got %+v", got)
	}
}

func TestLocalTimeStaysLocal(t *testing.T) {
	now := time.Now()
	if got := travel(t, now); !got.Equal(now) || got.Location() != time.Local {
		t.Errorf("got %#v, want %#v", got, now)
	}
}

func refusal[T any]() error {
	_, err := codec.For[T]()
	return err
}

func TestTypesThatCannotTravel(t *testing.T) {
	type item struct{ Done chan int }
	type order struct{ Items []*item }
	type secret struct{ Public, private int }
	type amount big.Int
	type priced struct { // its text methods are those of the number alone
		*big.Int
		currency string
	}
	type stamped struct {
		time.Time
		note string
	}
	for _, tc := range []struct {
		err       error
		path, fix string
	}{
		{refusal[order](), "order.Items[].Done has type chan int", "remove it"},
		{refusal[struct{ F func() }](), ".F has type func()", "remove it"},
		{refusal[struct{ P unsafe.Pointer }](), ".P has type unsafe.Pointer", "remove it"},
		{refusal[map[string]any](), "[] is an interface", "use a concrete type"},
		{refusal[map[error]int](), "[key] is an interface", "use a concrete type"},
		{refusal[struct{ proto.Message }](), ".Message is an interface", "use a concrete type"},
		{refusal[secret](), "secret.private is unexported", "export it"},
		{refusal[stamped](), "stamped.note is unexported", "embedded Time"},
		{refusal[struct{ N *amount }](), ".N.neg is unexported", "your own type, give the type the methods MarshalBinary"},
		{refusal[priced](), "priced.currency is unexported", "export it"},
		{refusal[struct{ Mu sync.Mutex }](), ".Mu.mu is unexported", "If it is not, leave it out"},
		{refusal[*dynamicpb.Message](), "is unexported", "export it"},
	} {
		if tc.err == nil || !strings.Contains(tc.err.Error(), tc.path) || !strings.Contains(tc.err.Error(), tc.fix) {
			t.Errorf("got %v, want an error with %q and %q", tc.err, tc.path, tc.fix)
		}
	}
	_, _, _ = priced{}.currency, secret{}.private, stamped{}.note
}

func TestMarshallerFailures(t *testing.T) {
	c := mustFor[codectest.Blob](t)
	for content, want := range map[string]string{"fail": "the blob refuses", "panic": "panic: the blob panics"} {
		out, err := c.Append([]byte("before"), new(codectest.NewBlob(content)))
		if err == nil || err.Error() != "marshal codectest.Blob: "+want || string(out) != "before" {
			t.Errorf("Append(%s) = %q, %v", content, out, err)
		}
		err = c.Decode(new(codec.Arena), encode(t, content), new(codectest.Blob))
		if err == nil || err.Error() != "unmarshal codectest.Blob: "+want {
			t.Errorf("Decode(%s) = %v", content, err)
		}
	}
}

func TestDecodeWantsExactlyOneValue(t *testing.T) {
	c := mustFor[codectest.Everything](t)
	b := encode(t, rapid.Custom(codectest.Draw).Example(1))
	for n := range b {
		if err := c.Decode(new(codec.Arena), b[:n], new(codectest.Everything)); !errors.Is(err, codec.ErrMalformed) {
			t.Fatalf("%d of %d bytes: got %v", n, len(b), err)
		}
	}
	if err := c.Decode(new(codec.Arena), append(b, 0), new(codectest.Everything)); !errors.Is(err, codec.ErrMalformed) {
		t.Errorf("a byte too many: got %v", err)
	}
}

func TestAppendingToDecodedBytesSparesTheNeighbour(t *testing.T) {
	got := travel(t, [][]byte{[]byte("one"), []byte("two")})
	got[0] = append(got[0], "XXX"...)
	if string(got[1]) != "two" {
		t.Errorf("the neighbour became %q", got[1])
	}
}

func TestOneCodecOnManyGoroutines(t *testing.T) {
	c := mustFor[map[int][]string](t)
	var wg sync.WaitGroup
	for i := range 4 {
		wg.Go(func() {
			var arena codec.Arena
			for j := range 500 {
				want := map[int][]string{i: {strings.Repeat("x", j)}, -j - 1: nil}
				var got map[int][]string
				b, err := c.Append(nil, &want)
				if err := errors.Join(err, c.Decode(&arena, b, &got)); err != nil || codectest.Diff(want, got) != "" {
					t.Errorf("sent %v, got %v, %v", want, got, err)
					return
				}
			}
		})
	}
	wg.Wait()
}

func TestShape(t *testing.T) {
	type level uint8
	type record struct {
		Level level
		At    time.Time
		Body  []byte
		Tags  map[string][2]float32
		Took  *durationpb.Duration
		Blob  codectest.Blob
		Parts []record
	}
	const want = "#1={Level uint8; At time; Body bytes; Tags map[string][2]float32; " +
		"Took *proto(google.protobuf.Duration); Blob binary(codectest.Blob); Parts []#1}"
	if got := mustFor[record](t).Shape(); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func FuzzRoundTrip(f *testing.F) {
	f.Add(bytes.Repeat([]byte{0, 1, 7, 200, 31}, 2000))
	f.Fuzz(rapid.MakeFuzz(func(t *rapid.T) { checkTravels(t, codectest.Draw(t)) }))
}

// FuzzDecode checks that no input makes Decode panic, and that what it accepts is a value that travels.
func FuzzDecode(f *testing.F) {
	for seed := range 8 {
		f.Add(encode(f, rapid.Custom(codectest.Draw).Example(seed)))
	}
	c := mustFor[codectest.Everything](f)
	f.Fuzz(func(t *testing.T, data []byte) {
		var v codectest.Everything
		if c.Decode(new(codec.Arena), data, &v) != nil || c.Size(&v) == codec.Huge {
			return
		}
		v.Complex = 0 // Diff cannot compare a complex NaN
		checkTravels(t, v)
	})
}
