package audit

import (
	"errors"
	"slices"
	"testing"
)

// entries makes one entry for each letter, from an offset on.
func entries(from int64, letters string) (list []Entry) {
	for i, letter := range letters {
		list = append(list, Entry{"topic", 1, from + int64(i), string(letter)})
	}
	return list
}

func TestCheckReader(t *testing.T) {
	// The logs diverge at 2, where d was written before a retry put it at 3. The old leader also stored w, at 5, and
	// died before it confirmed that.
	kept := entries(0, "abwxyz")
	log := Log{Sent: slices.Concat(kept, entries(3, "de")), Earlier: entries(0, "abdd"), Kept: kept}
	for name, tc := range map[string]struct {
		taken [][]Entry
		loss  int64
		want  error
	}{
		"cut before the position":    {[][]Entry{kept, entries(2, "dd")}, 2, nil},
		"an unconfirmed one is read": {[][]Entry{kept, entries(2, "ddew")}, 4, nil},
		"cut after the position":     {[][]Entry{kept}, 0, nil},
		"the loss is not counted":    {[][]Entry{kept, entries(2, "dd")}, 0, ErrLossMiscounted},
		"unread records are counted": {[][]Entry{kept, entries(2, "dd")}, 3, ErrLossMiscounted},
		"rewritten ones are skipped": {[][]Entry{entries(0, "abddyz")}, 2, ErrUndercounted},
		"a lost one was skipped":     {[][]Entry{kept, entries(3, "de")}, 3, ErrUndercounted},
		"it goes back to the start":  {[][]Entry{kept, entries(0, "abdd")}, 2, ErrOvercounted},
		"a value that was not sent":  {[][]Entry{kept, entries(2, "q")}, 1, ErrForeign},
		"a wrong offset":             {[][]Entry{kept, entries(1, "a")}, 0, ErrForeign},
	} {
		taken := map[Entry]int{}
		for _, e := range slices.Concat(tc.taken...) {
			taken[e]++
		}
		if err := log.CheckReader(taken, tc.loss); !errors.Is(err, tc.want) {
			t.Errorf("%s: got %v, want %v", name, err, tc.want)
		}
	}
	if (Log{}).CheckReader(nil, 0) == nil {
		t.Error("a run with no load passed")
	}
}

func TestCheckRelay(t *testing.T) {
	source := entries(0, "abcd")
	atRisk := func(e Entry) bool { return e.Value == "c" }
	for name, tc := range map[string]struct {
		copies [][]Entry
		want   error
	}{
		"exact":                   {[][]Entry{source}, nil},
		"one at risk is lost":     {[][]Entry{source[:2], source[3:]}, nil},
		"one at risk is repeated": {[][]Entry{source, source[2:3]}, nil},
		"another is lost":         {[][]Entry{source[:3]}, ErrMissing},
		"another is repeated":     {[][]Entry{source, source[3:]}, ErrRepeated},
		"one is late":             {[][]Entry{source[1:], source[:1]}, ErrOutOfOrder},
		"a foreign one":           {[][]Entry{source, entries(4, "e")}, ErrForeign},
	} {
		if err := CheckRelay(source, slices.Concat(tc.copies...), atRisk); !errors.Is(err, tc.want) {
			t.Errorf("%s: got %v, want %v", name, err, tc.want)
		}
	}
}

func TestAnEntryIsKnownByItsName(t *testing.T) {
	want := Entry{"orders", 3, 1500, "2-17"}
	if got, err := ParseEntry(want.String()); got != want || err != nil {
		t.Errorf("got %v and %v, want %v", got, err, want)
	}
	if _, err := ParseEntry("orders/3"); err == nil {
		t.Error("half a name was taken")
	}
}
