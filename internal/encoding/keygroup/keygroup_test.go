package keygroup_test

import (
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"
	"pgregory.net/rapid"

	"github.com/topo/topo/internal/encoding/keygroup"
)

func hasher[K comparable](t rapid.TB) func(*K) uint64 {
	t.Helper()
	h, err := keygroup.Hasher[K]()
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func hash[K comparable](t rapid.TB, k K) uint64 { return hasher[K](t)(&k) }

type visit struct {
	Host string
	Port uint16
	TLS  bool
	Path string
}

// TestGolden pins the stored format. If it fails, state written by an earlier release would go to the wrong tasks.
func TestGolden(t *testing.T) {
	for i, tc := range []struct {
		got, want uint64
		group     int
	}{
		{hash(t, ""), 0xef46db3751d8e999, 27033},
		{hash(t, "abc"), 0x44bc2cf5ad770999, 2457},
		{hash(t, 1), 0x9f29cb17a2a49995, 6549},
		{hash(t, int8(-2)), 0xbab3b83cf164d97f, 22911},
		{hash(t, false), 0x34c96acdcadb1bbb, 7099},
		{hash(t, [2]string{"ab", "c"}), 0x4b60798139549d1d, 7453},
		{hash(t, visit{"h", 443, true, "/"}), 0x806761a60e0bd6a0, 22176},
	} {
		if tc.got != tc.want || keygroup.Of(tc.got) != tc.group {
			t.Errorf("key %d: got %#x in group %d, want %#x in %d", i, tc.got, keygroup.Of(tc.got), tc.want, tc.group)
		}
	}
}

func TestHashIsOfTheDocumentedEncoding(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		type key struct {
			A [2]struct {
				N int16
				S string
			}
			Last string
		}
		k := rapid.Make[key]().Draw(t, "key")
		var b []byte
		for _, a := range k.A {
			b = binary.LittleEndian.AppendUint64(b, uint64(a.N))
			b = append(binary.LittleEndian.AppendUint64(b, uint64(len(a.S))), a.S...)
		}
		if got, want := hash(t, k), xxhash.Sum64(append(b, k.Last...)); got != want {
			t.Errorf("got %#x, want %#x", got, want)
		}
	})
}

func TestChangesOfTypeThatKeepTheHash(t *testing.T) {
	type name string
	type padded struct {
		_ int32
		n int8
	}
	for _, same := range [][]uint64{
		{hash(t, int8(-5)), hash(t, int16(-5)), hash(t, int32(-5)), hash(t, int64(-5)), hash(t, -5)},
		{hash(t, 3), hash(t, padded{n: 3})},
		{hash(t, uint8(200)), hash(t, uint16(200)), hash(t, uint32(200)), hash(t, uint(200)), hash(t, int64(200))},
		{hash(t, [2]int8{-1, 2}), hash(t, struct{ A, B int64 }{-1, 2})},
		{hash(t, "x"), hash(t, name("x")), hash(t, struct{ S string }{"x"})},
	} {
		if len(slices.Compact(slices.Clone(same))) != 1 {
			t.Errorf("the hashes differ: %#x", same)
		}
	}
}

func TestStringsDoNotRunTogether(t *testing.T) {
	if hash(t, [2]string{"ab", "c"}) == hash(t, [2]string{"a", "bc"}) {
		t.Error(`("ab", "c") and ("a", "bc") have one hash`)
	}
}

func refusal[K comparable]() error {
	_, err := keygroup.Hasher[K]()
	return err
}

func TestTypesThatCannotBeKeys(t *testing.T) {
	for want, err := range map[string]error{
		"float64 has type float64":  refusal[float64](),
		".P has type *int":          refusal[struct{ P *int }](),
		".In[].V has type error":    refusal[struct{ In [2]struct{ V error } }](),
		".At is a time.Time, which": refusal[struct{ At time.Time }](),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestTasksOwnEvenRanges(t *testing.T) {
	for _, tasks := range []int{1, 2, 3, 7, 1000, keygroup.Count} {
		owners, sizes := make([]int, keygroup.Count), make([]int, tasks)
		for group := range owners {
			owners[group] = keygroup.Owner(group, tasks)
			sizes[owners[group]]++
		}
		if !slices.IsSorted(owners) || slices.Max(sizes)-slices.Min(sizes) > 1 {
			t.Errorf("%d tasks: contiguous %v, sizes from %d to %d",
				tasks, slices.IsSorted(owners), slices.Min(sizes), slices.Max(sizes))
		}
	}
}

func TestSimilarKeysSpreadEvenly(t *testing.T) {
	const tasks, each = 8, 5000
	words, numbers := hasher[string](t), hasher[int](t)
	var counts [2 * tasks]int
	for i := range tasks * each {
		counts[keygroup.Owner(keygroup.Of(words(new("user-"+strconv.Itoa(i)))), tasks)]++
		counts[tasks+keygroup.Owner(keygroup.Of(numbers(&i)), tasks)]++
	}
	if slices.Min(counts[:]) < each*9/10 || slices.Max(counts[:]) > each*11/10 {
		t.Errorf("keys for each task: %v", counts)
	}
}

func allocations[K comparable](t *testing.T, k K) float64 {
	h := hasher[K](t)
	return testing.AllocsPerRun(100, func() { h(&k) })
}

func TestHashingAllocatesNothing(t *testing.T) {
	long := strings.Repeat("x", 5000)
	if n := allocations(t, long) + allocations(t, 7) + allocations(t, visit{Host: long}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkString(b *testing.B)  { benchmark(b, "user-1234567") }
func BenchmarkInteger(b *testing.B) { benchmark(b, 1234567) }
func BenchmarkStruct(b *testing.B)  { benchmark(b, visit{"example.com", 443, true, "/index.html"}) }

func benchmark[K comparable](b *testing.B, k K) {
	h := hasher[K](b)
	for b.Loop() {
		h(&k)
	}
}
