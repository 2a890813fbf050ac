package layout

import (
	"strings"
	"testing"
	"time"
)

func TestBoundAndMaskedIDsAreAStoredFormat(t *testing.T) {
	const (
		place   = "b78f1a77b752d73b-000000000000002a"
		content = "-80dc6c06aa6c"
		other   = ".00112233445566778899"
		hello   = "2cf24dba5fb0a30e26e8" // the start of the SHA-256 of "hello"
	)
	for id, want := range map[string][2]string{
		place:                           {place + "." + hello, place},
		place + content:                 {place + content + "." + hello, place + "-m" + hello[:12]},
		place + content + "-2":          {place + content + "-2." + hello, place + "-m" + hello[:12] + "-2"},
		place + other:                   {place + "." + hello, place + ".m" + hello},
		place + content + other + ".b":  {place + content + "." + hello + ".b", place + ".m" + hello + ".b"},
		"order.7":                       {"order.7." + hello, "order.7"},
		"order.7" + ".m" + other[1:]:    {"order.7." + hello, "order.7.m" + hello},
		strings.Repeat("航", 170) + "ab": {strings.Repeat("航", 163) + "." + hello, strings.Repeat("航", 170) + "ab"},
	} {
		parts := SplitID(id)
		if got := [2]string{parts.Bind([]byte("hello")), parts.Mask([]byte("hello"))}; got != want {
			t.Errorf("%s bound and masked is %q, want %q", id, got, want)
		}
		if masked := SplitID(want[1]); masked.Masked() != parts.HasHash() || SplitID(want[0]).Masked() {
			t.Errorf("%s: Masked is wrong for one of %q", id, want)
		}
	}
	if origin, offset := SplitID(place + content).Numbers(); origin != KafkaOrigin("self_log", 3) || offset != 42 {
		t.Errorf("the numbers are %x and %d", origin, offset)
	}
}

func FuzzSplitID(f *testing.F) {
	f.Add("b78f1a77b752d73b-000000000000002a-m80dc6c06aa6c-1.00112233445566778899.x")
	f.Add("..m")
	f.Fuzz(func(t *testing.T, text string) {
		id := SplitID(text)
		if joined := id.Place + id.Content + id.Extra + id.Binding + id.Tail; joined != text {
			t.Fatalf("%q comes apart as %+v", text, id)
		}
		if bound := id.Bind(nil); len(text) <= MaxIDBytes && len(bound) > MaxIDBytes || SplitID(bound).Binding == "" {
			t.Fatalf("%q is bound as %q", text, bound)
		}
	})
}

func TestNumbered(t *testing.T) {
	const place, binding = "0000000000000001-0000000000000002", ".0123456789abcdef0123"
	for id, numbered := range map[string]bool{
		place: true, place + "-0123456789ab": true, place + "~a~0002": true, "theirs" + binding: true,
		place + "-2": false, place + binding + "-2": false, "order-7": false, "": false,
	} {
		want := id
		if numbered {
			want += "~b~0012"
		}
		if got := Numbered(id, false, "b", 12); got != want {
			t.Errorf("%q becomes %q, want %q", id, got, want)
		}
	}
	longest := strings.Repeat("x", MaxIDBytes)
	if second, third := Numbered(longest, true, "b", 2), Numbered(longest, true, "b", 3); second == third || len(second) > MaxIDBytes {
		t.Errorf("the longest id becomes %q and %q", second, third)
	}
	if id := SplitID(place + "-0123456789ab~b~0002").At(time.Unix(1, 0)); !strings.HasSuffix(id, "~b~0002") {
		t.Errorf("%q has lost its number", id)
	}
}
