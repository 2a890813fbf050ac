package metrics

import (
	"math"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

var values = rapid.OneOf(rapid.Float64Range(-1, 1e13), rapid.Float64Range(0, 1), rapid.SampledFrom(bounds[:buckets-1]))

func TestHistogramAgreesWithASortedList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all := rapid.SliceOfN(values, 1, 200).Draw(t, "values")
		var h, part Histogram
		for _, v := range all {
			part.Add(v, 1)
			if rapid.Bool().Draw(t, "take") {
				h.Take(&part)
			}
		}
		h.Take(&part)
		slices.Sort(all)

		bound := rapid.SampledFrom(bounds[:]).Draw(t, "bound")
		if want, _ := slices.BinarySearch(all, math.Nextafter(bound, math.Inf(1))); h.AtMost(bound) != uint64(want) {
			t.Errorf("%d values are at most %g, want %d", h.AtMost(bound), bound, want)
		}
		for _, q := range []float64{0.5, 0.99} {
			want := all[int(math.Ceil(q*float64(len(all))))-1]
			if got := h.Quantile(q); want > bounds[0] && want <= 1e12 && (got < want*0.749 || got > want*1.334) {
				t.Errorf("quantile %g is %g, want about %g", q, got, want)
			}
		}
	})
}

func TestGainIsWhatCameLater(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var whole, later Histogram
		for _, v := range rapid.SliceOf(values).Draw(t, "earlier") {
			whole.Add(v, 2)
		}
		before := whole.Report(0, 0)
		for _, v := range rapid.SliceOfN(values, 1, 50).Draw(t, "later") {
			whole.Add(v, 1)
			later.Add(v, 1)
		}
		got, want := gained(whole.Report(0, 0), before), later.Report(0, 0)
		got.Sum, want.Sum = 0, 0
		if !proto.Equal(got, want) { // the sums differ by rounding
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestBucketsThatDoNotExistAreIgnored(t *testing.T) {
	var h Histogram
	h.Merge(&topov1.Histogram{First: buckets - 1, Counts: []uint64{1, 2}})
	h.Merge(&topov1.Histogram{First: math.MaxUint32, Counts: []uint64{4}})
	if h.Count() != 1 {
		t.Errorf("got %d values, want 1", h.Count())
	}
}

func TestCoarseBoundsCoverTheRange(t *testing.T) {
	if got, want := CoarseBounds(0.002, 0.5), []float64{0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
