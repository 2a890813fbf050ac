package engine

import (
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

const (
	hourSeconds = 3600
	yearSeconds = 365 * 24 * hourSeconds
	// untrusted is what latestSecond gives before any time is trusted.
	untrusted = math.MinInt
)

func nanosOfSecond(second int) int64 { return int64(1_000_000_000+second) * int64(time.Second) }

func progressAfter(delay time.Duration, seconds ...int) *progress {
	p := new(progress)
	for _, s := range seconds {
		p.observe(nanosOfSecond(s), delay)
	}
	return p
}

func (p *progress) latestSecond() int {
	if p.Latest == 0 {
		return untrusted
	}
	return int((p.Latest - nanosOfSecond(0)) / int64(time.Second))
}

func TestWhichTimesAreTrusted(t *testing.T) {
	const h, y = hourSeconds, yearSeconds
	dense := make([]int, 1000)
	for i := range dense {
		dense[i] = i
	}
	afterDense := func(seconds ...int) []int { return slices.Concat(dense, seconds) }
	for name, c := range map[string]struct {
		seconds []int
		delay   time.Duration
		want    int
	}{
		"a first time alone":                  {seconds: []int{5}, want: untrusted},
		"two first times that agree":          {seconds: []int{5, 20}, want: 20},
		"a first time that is far ahead":      {seconds: []int{6 * y, 1, 2}, want: 2},
		"a second time that is far ahead":     {seconds: []int{1, 6 * y, 2}, want: 2},
		"a first time that is far behind":     {seconds: []int{-30 * y, 1, 2, h}, want: 2},
		"an outlier at the end":               {seconds: []int{1, 2, 3000}, want: 2},
		"two outliers in a row":               {seconds: []int{1, 2, y, y + 1, 3}, want: 3},
		"outliers among equal times":          {seconds: []int{1, 2, y, 2, y, 2, y, 2}, want: 2},
		"a small outlier in a dense stream":   {seconds: afterDense(1010, 1000), want: 1000},
		"a step within the delay":             {seconds: afterDense(1010), delay: 11 * time.Second, want: 1010},
		"a gap that is confirmed":             {seconds: afterDense(h, h+1, h+2), want: h + 2},
		"an outlier just after a gap":         {seconds: afterDense(y, y+1, y+h), want: y + 1},
		"an outlier within a confirmation":    {seconds: afterDense(y, y+h, y+1, y+2), want: y + 2},
		"stragglers within a confirmation":    {seconds: afterDense(h, 0, h+1, 0, h+2), want: h + 2},
		"a sparse stream":                     {seconds: []int{0, h, 2 * h}, want: 2 * h},
		"a dense stream that has got sparse":  {seconds: afterDense(h, 2*h, 3*h, 4*h), want: 4 * h},
		"an outlier in a sparse stream":       {seconds: []int{0, h, 2 * h, y, 3 * h}, want: 3 * h},
		"a sparse stream that has got denser": {seconds: slices.Concat([]int{-3 * h, -2 * h, -h}, dense, []int{1100}), want: 999},
	} {
		if got := progressAfter(c.delay, c.seconds...).latestSecond(); got != c.want {
			t.Errorf("%s: time has come to second %d, want %d", name, got, c.want)
		}
	}
}

func TestTheFirstAndLastPossibleTimesOverflowNothing(t *testing.T) {
	p := new(progress)
	for _, at := range []int64{noTime + 1, noTime + 1, endOfTime - 1} {
		p.observe(at, 0)
	}
	if p.Latest != noTime+1 {
		t.Errorf("time has come to %d, on one record's word", p.Latest)
	}
}

func TestScatteredOutliersMakeNoOrderedRecordLate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p, now, wasOutlier := new(progress), 0, false
		for range rapid.IntRange(1, 500).Draw(t, "records") {
			at := now + rapid.IntRange(1500, 10*yearSeconds).Draw(t, "error")
			wasOutlier = !wasOutlier && rapid.IntRange(0, 4).Draw(t, "wrong") == 0
			if !wasOutlier {
				now += rapid.IntRange(0, 25).Draw(t, "step")
				at = now
			}
			p.observe(nanosOfSecond(at), 0)
			if p.latestSecond() > now {
				t.Fatalf("time has come to second %d, and the ordered records only to %d", p.latestSecond(), now)
			}
		}
	})
}

func TestPartitionsConfirmEachOther(t *testing.T) {
	const h, y = hourSeconds, yearSeconds
	for name, c := range map[string]struct {
		partitions [][]int
		want       int
	}{
		"one record an hour, each in another partition": {[][]int{{2 * h}, {0}, {3 * h}, {h}}, 3 * h},
		"a first record near another partition":         {[][]int{{1, 11}, {12}}, 12},
		"an outlier at the end of two partitions":       {[][]int{{1, 2, y}, {3, 4, y}, {5, 6}}, 6},
	} {
		var unconfirmed, others []*progress
		for _, seconds := range c.partitions {
			if p := progressAfter(0, seconds...); len(p.unconfirmed()) > 0 {
				unconfirmed = append(unconfirmed, p)
			} else {
				others = append(others, p)
			}
		}
		confirmTogether(unconfirmed, others, 0)
		got := untrusted
		for _, p := range slices.Concat(unconfirmed, others) {
			got = max(got, p.latestSecond())
		}
		if got != c.want {
			t.Errorf("%s: time has come to second %d, want %d", name, got, c.want)
		}
	}
}
