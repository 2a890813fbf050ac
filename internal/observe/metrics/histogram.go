// Package metrics does the arithmetic on task reports: histograms, the difference between two reports, and the rates
// and shares derived from it. It does no I/O and reads no clock.
package metrics

import (
	"math"
	"slices"
	"strconv"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// This is the bucket layout that topov1.Histogram documents. All histograms share it, so any two can be added or
// subtracted.
const (
	perDecade     = 10
	leastExponent = -9
	buckets       = 21*perDecade + 2
)

var bounds = func() (b [buckets]float64) {
	steps := [perDecade]string{"1", "1.25", "1.5", "2", "2.5", "3", "4", "5", "6", "8"}
	for i := range b { // parsed, because multiplying could be off by a rounding error
		b[i], _ = strconv.ParseFloat(steps[i%perDecade]+"e"+strconv.Itoa(i/perDecade+leastExponent), 64)
	}
	b[buckets-1] = math.Inf(1)
	return b
}()

// octaves maps a number's binary exponent to the first bucket that the number can fall in.
var octaves = func() (first [2048]uint8) {
	for exponent := range first {
		i, _ := slices.BinarySearch(bounds[:], math.Float64frombits(uint64(exponent)<<52))
		first[exponent] = uint8(i)
	}
	return first
}()

func bucketOf(v float64) int {
	if v <= 0 {
		return 0
	}
	i := int(octaves[math.Float64bits(v)>>52&2047])
	for v > bounds[i] {
		i++
	}
	return i
}

// Histogram counts values. The zero value is empty. It is not safe for concurrent use.
type Histogram struct {
	from, to int // the counts outside this range are zero
	sum      float64
	counts   [buckets]uint64
}

// Add counts a finite value n times.
func (h *Histogram) Add(v float64, n int) {
	i := bucketOf(v)
	h.cover(i, i+1)
	h.counts[i] += uint64(n)
	h.sum += v * float64(n)
}

func (h *Histogram) cover(from, to int) {
	if h.to == 0 || from < h.from {
		h.from = from
	}
	h.to = max(h.to, to)
}

// Take adds other's counts to h, and empties other.
func (h *Histogram) Take(other *Histogram) {
	if other.to > 0 {
		counts := other.counts[other.from:other.to]
		h.merge(other.from, counts, other.sum)
		clear(counts)
		other.from, other.to, other.sum = 0, 0, 0
	}
}

// Merge adds a reported histogram, which may be nil, to h.
func (h *Histogram) Merge(p *topov1.Histogram) {
	if counts := countsOf(p); len(counts) > 0 {
		h.merge(int(p.GetFirst()), counts, p.GetSum())
	}
}

func (h *Histogram) merge(first int, counts []uint64, sum float64) {
	h.cover(first, first+len(counts))
	for i, n := range counts {
		h.counts[first+i] += n
	}
	h.sum += sum
}

// countsOf returns p's counts without any that are beyond the last bucket. Reports come from a user's program, so they
// are not trusted.
func countsOf(p *topov1.Histogram) []uint64 {
	room := buckets - int(min(p.GetFirst(), buckets))
	return p.GetCounts()[:min(room, len(p.GetCounts()))]
}

// Report returns a copy of h as a message. The exporter shows its buckets from low to high.
func (h *Histogram) Report(low, high float64) *topov1.Histogram {
	return &topov1.Histogram{
		First: uint32(h.from), Counts: slices.Clone(h.counts[h.from:h.to]), Sum: h.sum, Low: low, High: high,
	}
}

// Count returns the number of values.
func (h *Histogram) Count() uint64 { return h.AtMost(math.Inf(1)) }

// AtMost returns the number of values up to bound, which must be a bucket's bound.
func (h *Histogram) AtMost(bound float64) (n uint64) {
	for i := h.from; i < h.to && bounds[i] <= bound; i++ {
		n += h.counts[i]
	}
	return n
}

// Quantile estimates the q-quantile, or returns 0 for an empty histogram. The estimate is in the same bucket as the
// true value.
func (h *Histogram) Quantile(q float64) float64 {
	rank := q * float64(h.Count())
	for i := h.from; i < h.to; i++ {
		n := float64(h.counts[i])
		switch {
		case n == 0 || rank > n:
			rank -= n
		case i == 0:
			return 0
		case i == buckets-1:
			return bounds[i-1]
		default:
			return bounds[i-1] + (bounds[i]-bounds[i-1])*rank/n
		}
	}
	return 0
}

// Mean returns the mean of a reported histogram's values, or 0 if it is empty.
func Mean(p *topov1.Histogram) float64 {
	var h Histogram
	h.Merge(p)
	return h.sum / float64(max(h.Count(), 1))
}

// CoarseBounds returns the fewest consecutive bounds of the form 1 or 3 times a power of ten that span low to high.
func CoarseBounds(low, high float64) (coarse []float64) {
	for i := 0; i < buckets-1; i += perDecade / 2 {
		if bounds[i] <= low {
			coarse = coarse[:0]
		}
		coarse = append(coarse, bounds[i])
		if bounds[i] >= high {
			break
		}
	}
	return coarse
}

// gained returns the histogram now minus before, or nil if the difference is empty.
func gained(now, before *topov1.Histogram) *topov1.Histogram {
	var h Histogram
	h.Merge(now)
	for i, n := range countsOf(before) {
		h.counts[int(before.GetFirst())+i] -= n
	}
	h.sum -= before.GetSum()
	for h.from < h.to && h.counts[h.from] == 0 {
		h.from++
	}
	for h.from < h.to && h.counts[h.to-1] == 0 {
		h.to--
	}
	if h.from == h.to {
		return nil
	}
	return h.Report(0, 0)
}
