package codec_test

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"pgregory.net/rapid"

	"github.com/topo/topo/internal/encoding/codec"
	"github.com/topo/topo/internal/encoding/codec/codectest"
)

// message is a typical tuple of about 100 bytes.
type message struct {
	Topic      string
	Partition  int32
	Offset     int64
	Time       time.Time
	Key, Value []byte
}

func newMessage() *message {
	return &message{"logs", 3, 1 << 33, time.Unix(1.7e9, 5).UTC(), []byte("host-1"), []byte(strings.Repeat("x", 60))}
}

func checkNoAllocation[T any](t *testing.T, v *T) {
	t.Helper()
	const runs = 5000 // many, since under the race detector a sync.Pool drops items at random
	c := mustFor[T](t)
	buf := encode(t, *v)
	if n := testing.AllocsPerRun(runs, func() { buf, _ = c.Append(buf[:0], v) }); n != 0 {
		t.Errorf("Append of a %T allocates %v times", *v, n)
	}
	if n := testing.AllocsPerRun(runs, func() { c.Size(v) }); n != 0 {
		t.Errorf("Size of a %T allocates %v times", *v, n)
	}
}

func TestAppendAndSizeAllocateNothing(t *testing.T) {
	e := rapid.Custom(codectest.Draw).Example(3)
	checkNoAllocation(t, newMessage())
	checkNoAllocation(t, new(time.Now()))
	checkNoAllocation(t, new(codectest.Doubling(3)))
	checkNoAllocation(t, &[][]codectest.Point{{{X: 1}}, nil})
	checkNoAllocation(t, &map[string]string{"a": "b", "c": "d"})
	checkNoAllocation(t, &map[codectest.Point][]byte{{X: 1}: {1}, {X: 2}: nil})
	checkNoAllocation(t, new(codectest.NewBlob(strings.Repeat("x", 300))))
	checkNoAllocation(t, &e.Addr)
	checkNoAllocation(t, new(durationpb.New(time.Hour)))
}

func TestDecodeSharesAllocations(t *testing.T) {
	const tuples = 1000
	c := mustFor[message](t)
	for _, zone := range []*time.Location{time.UTC, time.FixedZone("", 4500)} {
		m := newMessage()
		m.Time = m.Time.In(zone)
		src := encode(t, *m)
		var arena codec.Arena
		n := testing.AllocsPerRun(5, func() {
			for range tuples {
				*m = message{}
				if err := c.Decode(&arena, src, m); err != nil {
					t.Fatal(err)
				}
			}
		})
		if n > tuples/10 {
			t.Errorf("%v allocations for %d tuples in zone %q", n, tuples, zone)
		}
	}
}

func BenchmarkString(b *testing.B)  { benchmark(b, new(strings.Repeat("x", 100))) }
func BenchmarkMessage(b *testing.B) { benchmark(b, newMessage()) }
func BenchmarkMap(b *testing.B)     { benchmark(b, &map[string]int{"one": 1, "two": 2, "three": 3}) }

func benchmark[T any](b *testing.B, v *T) {
	c := mustFor[T](b)
	src := encode(b, *v)
	run := func(name string, op func() error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := op(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	var (
		buf       []byte
		arena     codec.Arena
		got, zero T
	)
	run("Append", func() (err error) { buf, err = c.Append(buf[:0], v); return err })
	run("Decode", func() error { got = zero; return c.Decode(&arena, src, &got) })
	run("Size", func() error { c.Size(v); return nil })
}
