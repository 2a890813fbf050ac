package audit

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"
)

func at(seconds float64) time.Time { return time.Unix(1000, int64(seconds*1e9)) }

func write(record, part int, seconds float64) Write {
	return Write{Row: fmt.Sprint(record, "/", part), Value: fmt.Sprint(record), Part: part, At: at(seconds)}
}

// sound is a history that passes. Record n is sent at second 10n. A kill holds up and repeats record 1, and an upgrade
// holds up record 3.
func sound() History {
	return History{
		Parts: 2,
		Records: []Record{
			{"0", at(0), at(2)}, {"1", at(10), at(16)}, {"2", at(20), at(22)}, {"3", at(30), at(33)},
		},
		Writes: []Write{
			write(0, 0, 1), write(0, 1, 1),
			write(1, 0, 14), write(1, 0, 10.5), write(1, 1, 14),
			write(2, 0, 21), write(2, 1, 21),
			write(3, 0, 31), write(3, 1, 32),
		},
		Faults: []Fault{{"kill", at(11), at(17), 1}, {"upgrade", at(29), at(35), 0}},
	}
}

func TestEffects(t *testing.T) {
	h := sound()
	got, err := h.Check()
	want := []Effect{
		{Fault: h.Faults[0], Exposed: 1, Stall: 3 * time.Second, Repeated: 1, MostRepeats: 1},
		{Fault: h.Faults[1], Exposed: 1, Stall: 2 * time.Second},
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
}

func TestEachFlawIsFoundAndNamed(t *testing.T) {
	add := func(w Write) func(*History) { return func(h *History) { h.Writes = append(h.Writes, w) } }
	for name, test := range map[string]struct {
		spoil func(*History)
		want  error
	}{
		"a lost part":             {func(h *History) { h.Writes = h.Writes[1:] }, ErrMissing},
		"a second row":            {add(Write{Row: "other", Value: "1", Part: 1, At: at(15)}), ErrDoubled},
		"a record never sent":     {add(write(9, 0, 15)), ErrForeign},
		"a part too many":         {add(write(1, 2, 15)), ErrForeign},
		"two records in one row":  {func(h *History) { h.Writes[5].Row = h.Writes[0].Row }, ErrForeign},
		"an early commit":         {func(h *History) { h.Records[3].Committed = at(31.5) }, ErrCommittedEarly},
		"a repeat with no fault":  {add(write(0, 0, 3)), ErrRepeated},
		"a committed one again":   {add(write(0, 0, 14)), ErrRepeated},
		"a repeat after the end":  {add(write(2, 0, 21.5)), ErrRepeated},
		"one repeat too many":     {add(write(1, 0, 15)), ErrRepeated},
		"a repeat in a hand-over": {add(write(3, 0, 32)), ErrRepeated},
	} {
		h := sound()
		test.spoil(&h)
		_, err := h.Check()
		for _, kind := range []error{ErrMissing, ErrDoubled, ErrForeign, ErrCommittedEarly, ErrRepeated} {
			if errors.Is(err, kind) != errors.Is(test.want, kind) {
				t.Errorf("%s: got %v, want only %q", name, err, test.want)
			}
		}
	}
}

func TestAnEmptyHistoryDoesNotPass(t *testing.T) {
	if _, err := (History{Parts: 2}).Check(); err == nil {
		t.Error("it passed")
	}
}
