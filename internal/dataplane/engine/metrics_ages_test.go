package engine

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestAgesAgreeWithAList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var a ages
		var pending []time.Duration
		now, left := time.Duration(1), uint64(0)
		t.Repeat(map[string]func(*rapid.T){
			"wait": func(t *rapid.T) {
				now += time.Duration(rapid.IntRange(0, 30).Draw(t, "tenths")) * time.Millisecond / 10
			},
			"enter": func(*rapid.T) {
				a.enter(now, 1)
				pending = append(pending, now)
			},
			"leave": func(t *rapid.T) {
				if len(pending) == 0 {
					t.Skip()
				}
				i := rapid.IntRange(0, len(pending)-1).Draw(t, "which")
				a.leave(pending[i], now)
				pending, left = slices.Delete(pending, i, i+1), left+1
			},
			"look": func(t *rapid.T) {
				got := a.oldest(now)
				if len(pending) == 0 && got != 0 || len(pending) > 0 && (got == 0 || got > pending[0] || pending[0]-got >= 1<<cohortBits) {
					t.Errorf("the oldest of %v is given as %v", pending, got)
				}
				if a.latency.Count() != left {
					t.Errorf("%d of %d were timed", a.latency.Count(), left)
				}
			},
		})
	})
}

func TestAStuckItemDoesNotKeepEmptyCohorts(t *testing.T) {
	var a ages
	a.enter(1, 1)
	for now := time.Second; now < time.Hour; now += time.Second {
		a.enter(now, 1)
		a.leave(now, now)
	}
	if got := a.oldest(time.Hour); got != 1 || cap(a.cohorts) > 16 {
		t.Errorf("the oldest is %v, with room for %d cohorts", got, cap(a.cohorts))
	}
}
