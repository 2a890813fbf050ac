package audit

import (
	"errors"
	"testing"
)

func TestCheckCounts(t *testing.T) {
	type counts = map[string]int64
	want := counts{"a": 2, "b": 1}
	for name, tc := range map[string]struct {
		shares []counts
		want   error
	}{
		"exact":           {[]counts{{"a": 2}, {}, {"b": 1}}, nil},
		"one too few":     {[]counts{{"a": 1, "b": 1}}, ErrUndercounted},
		"a word is gone":  {[]counts{{"a": 2}}, ErrUndercounted},
		"no answers":      {nil, ErrUndercounted},
		"one too many":    {[]counts{{"a": 3, "b": 1}}, ErrOvercounted},
		"a foreign word":  {[]counts{{"a": 2, "b": 1, "c": 0}}, ErrOvercounted},
		"a word is split": {[]counts{{"a": 1}, {"a": 1, "b": 1}}, ErrShared},
	} {
		if err := CheckCounts(want, tc.shares); !errors.Is(err, tc.want) {
			t.Errorf("%s: got %v, want %v", name, err, tc.want)
		}
	}
	if CheckCounts(nil, nil) == nil {
		t.Error("a run with no load passed")
	}
}
