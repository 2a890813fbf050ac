package spill

import (
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestSortsLikeASliceWithinItsBudget(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	spilled := false
	rapid.Check(t, func(t *rapid.T) {
		keys := rapid.SliceOfN(rapid.StringMatching(`(a{15})?[ab\x00]{1,6}`), 0, 200).Draw(t, "keys")
		budget, limit := rapid.IntRange(1, 3000).Draw(t, "budget"), rapid.IntRange(0, 30).Draw(t, "limit")
		s := New(budget, limit)
		defer s.Close()
		for _, key := range keys {
			if err := s.Add(Pair{[]byte(key), [2][]byte{nil, []byte("v" + key)}}); err != nil || s.size() >= budget {
				t.Fatalf("holding %d bytes: %v", s.size(), err)
			}
		}
		spilled = spilled || len(s.runs) > 1
		var got []string
		for p, err := range s.Sorted() {
			if err != nil || string(p.Values[1]) != "v"+string(p.Key) {
				t.Fatalf("pair %q: %v", p, err)
			}
			got = append(got, string(p.Key))
		}
		slices.Sort(keys)
		if limit > 0 {
			keys = keys[:min(limit, len(keys))]
		}
		if !slices.Equal(got, keys) {
			t.Fatalf("got %q, want %q", got, keys)
		}
	})
	if left, _ := os.ReadDir(dir); !spilled || len(left) > 0 {
		t.Errorf("spilled: %v; files left: %v", spilled, left)
	}
}

func TestAMissingTemporaryFolderIsNamed(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir()+"/missing")
	if err := New(1, 0).Add(Pair{Key: []byte("k")}); err == nil || !strings.Contains(err.Error(), "TMPDIR") {
		t.Errorf("error %v", err)
	}
}
