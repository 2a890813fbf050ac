package stored_test

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
	"pgregory.net/rapid"

	"github.com/topo/topo/internal/encoding/codec"
	"github.com/topo/topo/internal/encoding/codec/codectest"
	"github.com/topo/topo/internal/encoding/stored"
)

func marshal(t rapid.TB, v any) []byte {
	t.Helper()
	data, err := stored.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// checkReads stores v and expects to read want. It wipes the data first, which shows up a result that aliases it.
func checkReads[T any](t rapid.TB, v any, want T) {
	t.Helper()
	data := marshal(t, v)
	var got T
	if err := stored.Unmarshal(data, &got); err != nil {
		t.Fatal(err)
	}
	clear(data)
	if diff := codectest.Diff(want, got); diff != "" {
		t.Errorf("a %T read as a %T (-want +got):\n%s", v, got, diff)
	}
}

func checkSurvives[T any](t rapid.TB, values ...T) {
	t.Helper()
	for _, v := range values {
		checkReads(t, v, v)
	}
}

func checkError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func TestEveryKindSurvives(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v := codectest.Draw(t)
		checkSurvives(t, v)
		if text, err := stored.JSON(marshal(t, v)); err != nil || !json.Valid(text) {
			t.Errorf("JSON = %s, %v", text, err)
		}
	})
}

func TestEdgesSurvive(t *testing.T) {
	checkSurvives(t, codectest.Everything{})
	checkSurvives(t, nil, []byte{})
	checkSurvives(t, nil, map[string]int{}, map[string]int{"\xff": 1, "ok": 2})
	checkSurvives(t, nil, new(*[]int), new(new([]int)), new(new([]int{})))
	checkSurvives[int64](t, math.MinInt64, math.MaxInt64)
	checkSurvives[uint64](t, math.MaxUint64)
	checkSurvives(t, math.NaN(), math.Inf(-1), math.Copysign(0, -1))
	checkSurvives(t, math.Float32frombits(0x7f800001)) // a signalling NaN
	checkSurvives(t, complex(1, -2))
	checkSurvives(t, time.Date(10000, 1, 1, 0, 0, 0, 1, time.UTC), time.Unix(0, 0).In(time.FixedZone("", 25*3600)))
}

func TestEmbeddedUnexportedStruct(t *testing.T) {
	type hidden struct{ Promoted []int }
	var got struct{ *hidden }
	data := marshal(t, struct{ *hidden }{&hidden{[]int{7}}})
	if err := stored.Unmarshal(data, &got); err != nil || got.Promoted[0] != 7 {
		t.Errorf("got %+v, %v", got.hidden, err)
	}
}

func TestTheDeepestValueThatTravelsSurvives(t *testing.T) {
	data := marshal(t, codectest.Chain(codec.MaxDepth))
	var got *codectest.Tree
	if err := stored.Unmarshal(data, &got); err != nil || !bytes.Equal(marshal(t, got), data) {
		t.Errorf("it changed, or: %v", err)
	}
}

type golden struct {
	ID   int
	Body []byte
	At   time.Time
	Tags map[int]string
}

// TestGolden pins the stored format, and has an independent decoder confirm that it is CBOR.
func TestGolden(t *testing.T) {
	v := golden{-2, []byte("hi"), time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC), map[int]string{2: "b", 1: "a"}}
	want := "01" + "a4" + "624944" + "21" + "64426f6479" + "426869" +
		"624174" + "c0781e" + hex.EncodeToString([]byte("2026-01-02T03:04:05.000000006Z")) +
		"6454616773" + "d90103a2" + "016161" + "026162"
	data := marshal(t, v)
	if got := hex.EncodeToString(data); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	var got golden
	if err := cbor.Unmarshal(data[1:], &got); err != nil || codectest.Diff(v, got) != "" {
		t.Errorf("the CBOR library read %+v, %v", got, err)
	}
}

func TestOriginalBytesAreRecognisable(t *testing.T) {
	const original = "{\"broken\": \xff\x00 json"
	for _, v := range []any{original, []byte(original), codectest.NewBlob(original)} {
		if !bytes.Contains(marshal(t, v), []byte(original)) {
			t.Errorf("a stored %T does not contain its bytes", v)
		}
	}
}

func TestTypesMayChange(t *testing.T) {
	type before struct {
		Removed codectest.Everything
		Count   int8
		Ratio   float32
		Name    string
		Limit   int
	}
	type after struct {
		Limit *int
		Name  []byte
		Ratio float64
		Count int64
		Added []string
	}
	old := before{rapid.Custom(codectest.Draw).Example(1), -3, 0.5, "n", 9}
	checkReads(t, old, after{new(9), []byte("n"), 0.5, -3, nil})
	checkReads(t, &old, struct{ Count int }{-3})
	checkReads(t, new([]byte), []byte(nil))
}

func TestUnmarshalReplacesTheOldValue(t *testing.T) {
	got := codectest.Point{X: 1, Y: 2}
	if err := stored.Unmarshal(marshal(t, struct{ Y int }{5}), &got); err != nil || got != (codectest.Point{Y: 5}) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestChangesThatWouldLoseDataAreRefused(t *testing.T) {
	type rows[T any] struct{ Rows []struct{ N T } }
	read := func(v, into any) error { return stored.Unmarshal(marshal(t, v), into) }
	checkError(t, read(rows[int]{[]struct{ N int }{{1}, {300}}}, new(rows[int8])), ".Rows[1].N: found an integer")
	checkError(t, read(-1, new(uint)), "found a negative integer")
	checkError(t, read(uint64(math.MaxUint64), new(int64)), "does not fit int64")
	checkError(t, read(0.1, new(float32)), "does not fit float32")
	checkError(t, read("text", new(codectest.Point)), "found text")
	checkError(t, read([3]int{}, new([2]int)), "found a list of 3")
	checkError(t, read(map[codectest.Point]int{{X: 1}: 1, {X: 2}: 2}, new(map[struct{ Y int }]int)), "would be lost")
}

func TestBadArguments(t *testing.T) {
	cyclic := new(codectest.Tree)
	cyclic.Left = cyclic
	for want, v := range map[string]any{
		"is cyclic":              cyclic,
		"over 1024 MiB":          codectest.Doubling(200),
		".C has type chan int":   struct{ C chan int }{},
		"the blob refuses":       codectest.NewBlob("fail"),
		"panic: the blob panics": []codectest.Blob{codectest.NewBlob("panic")},
	} {
		_, err := stored.Marshal(v)
		checkError(t, err, want)
	}
	type endless *endless
	one := marshal(t, 1)
	checkError(t, stored.Unmarshal(one, 0), "pass a pointer")
	checkError(t, stored.Unmarshal(one, (*int)(nil)), "pass a pointer")
	checkError(t, stored.Unmarshal(one, new(any)), "use a concrete type")
	checkError(t, stored.Unmarshal(one, new(endless)), "levels deep")
}

func TestBadData(t *testing.T) {
	for data, want := range map[string]string{
		"":                         "no version",
		"\x02anything":             "newer release of Topo (format 2; this one reads 1)",
		"\x01":                     "damaged",
		"\x01\x80\x80":             "damaged",
		"\x01\x9a\x7f\xff\xff\xff": "damaged",
		"\x01" + strings.Repeat("\x81", 1<<17) + "\x80": "damaged",
	} {
		err := stored.Unmarshal([]byte(data), new([]int))
		checkError(t, err, want)
		if errors.Is(err, stored.ErrNewerVersion) != strings.Contains(want, "newer") {
			t.Errorf("ErrNewerVersion does not match %v as it should", err)
		}
		_, err = stored.JSON([]byte(data))
		checkError(t, err, want)
	}
}

func TestJSON(t *testing.T) {
	for want, v := range map[string]any{
		`{"X":-1,"Y":9007199254740993}`:                codectest.Point{X: -1, Y: 9007199254740993},
		`["日志",{"$base64":"/wA="},"",null]`:            [][]byte{[]byte("日志"), {0xff, 0}, {}, nil},
		`{"$ref":true,"$$base64":false}`:               map[string]bool{"$base64": false, "$ref": true},
		`[{"key":{"X":1,"Y":2},"value":null}]`:         map[codectest.Point]*[]int{{X: 1, Y: 2}: new([]int)},
		`[1582768800000,"NaN","+Inf"]`:                 []float64{1582768800000, math.NaN(), math.Inf(1)},
		`0.1`:                                          float32(0.1),
		`18446744073709551615`:                         uint64(math.MaxUint64),
		`"1970-01-01T08:00:00.000000001+08:00"`:        time.Unix(0, 1).In(time.FixedZone("", 8*3600)),
		`"<\"\\\n\u001b[2J\u009b\u202e\udb40\udc01 >"`: "<\"\\\n\x1b[2J\u009b\u202e\U000e0001 >",
		`null`: nil,
	} {
		if got, err := stored.JSON(marshal(t, v)); string(got) != want || err != nil {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
}

// FuzzRead checks that no input makes a reader panic, and that what they accept comes out valid.
func FuzzRead(f *testing.F) {
	for seed := range 8 {
		f.Add(marshal(f, rapid.Custom(codectest.Draw).Example(seed)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if text, err := stored.JSON(data); err == nil && !json.Valid(text) {
			t.Errorf("invalid JSON: %s", text)
		}
		var v codectest.Everything
		if stored.Unmarshal(data, &v) != nil {
			return
		}
		v.Complex = 0 // Diff cannot compare a complex NaN
		if _, err := stored.Marshal(v); err == nil {
			checkSurvives(t, v)
		}
	})
}
