package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/topo/topo/internal/dataplane/checkpoint"
)

const (
	// firstStep is how far a partition's time may step ahead without confirmation, until its usual step is known.
	firstStep = time.Minute
	// stepMemory sets how soon a long step is forgotten: the allowed step shrinks by 1/stepMemory with each new
	// timestamp.
	stepMemory = 32
	// denseRatio is how many times shorter than the allowed step a step must be to shrink the allowed step four times as
	// fast.
	denseRatio = 8
)

// progress decides which of a partition's timestamps move its watermark.
//
// A watermark never goes back, so one implausible timestamp far ahead would make all later records late. A timestamp is
// therefore trusted at once only if it is an ordinary step: at most twice the partition's longest recent step, or
// within the delay, where it cannot make an in-order successor late. Any other step is a jump, which is trusted only if
// the next two records do not fall back from it. A dense stream supplies two more records at once, and in a sparse
// stream long steps soon become ordinary.
//
// The outcome depends only on the partition's timestamps and their order. All of the state is in the checkpoint.
type progress checkpoint.Progress

// distance returns how far to is past from, without overflow. It is zero if to is not past it.
func distance(from, to int64) int64 {
	const longest = 1 << 61 // 73 years, which can be doubled
	if to <= from {
		return 0
	}
	return int64(min(uint64(to-from), longest))
}

// trust moves the partition's time up to at. A Latest of zero means that there is no time yet, so an at of zero is
// stored as -1.
func (p *progress) trust(at int64) {
	at = cmp.Or(at, -1)
	if p.Latest == 0 || at > p.Latest {
		p.Latest = at
	}
}

// observe takes the time of the partition's next record.
func (p *progress) observe(at int64, delay time.Duration) {
	step := p.Step
	if step == 0 {
		step = int64(firstStep)
	}
	allowed := max(step, int64(delay))
	switch ahead := distance(p.Latest, at); {
	case p.Latest == 0 || ahead > allowed:
		p.jump(cmp.Or(at, -1), allowed, delay)
	case ahead > 0:
		p.trust(at)
		forgotten := step / stepMemory
		if ahead < step/denseRatio {
			forgotten *= 4
		}
		p.Step, p.Ahead = max(2*ahead, step-forgotten), [2]int64{}
	case distance(at, p.Latest) <= allowed: // a record that is far behind says nothing about a jump
		p.Ahead = [2]int64{}
	}
}

// jump takes a time that is too far ahead to be trusted by itself.
func (p *progress) jump(at, allowed int64, delay time.Duration) {
	if p.Outlier == 0 || at > p.Outlier {
		p.Outlier = at
	}
	run := make([]int64, 0, len(p.Ahead)+1)
	for _, earlier := range p.unconfirmed() {
		if distance(at, earlier) <= allowed { // otherwise the partition has fallen back from this earlier jump
			run = append(run, earlier)
		}
	}
	run = append(run, at)
	p.Ahead = [2]int64{}

	switch n := len(run); {
	case p.Latest == 0 && n >= 2 && distance(run[n-2], at) <= allowed: // no earlier timestamp contradicts these two
		p.trust(max(run[n-2], at))
	case n == 3:
		// The last timestamp may itself be implausible, so it is observed again. The shorter of the two steps sets the
		// new allowed step.
		p.trust(run[1])
		p.Step = max(cmp.Or(p.Step, int64(firstStep)), 2*min(distance(run[0], run[1]), distance(run[1], at)))
		p.observe(at, delay)
	default:
		copy(p.Ahead[:], run)
	}
}

// confirmTogether pools the unconfirmed timestamps of several partitions. It treats them as if they came, in order, at
// the end of the partition that is furthest ahead, which may be one of others. Each partition is then trusted as far as
// that leading partition would have come.
func confirmTogether(unconfirmed, others []*progress, delay time.Duration) {
	var lead progress
	for _, p := range slices.Concat(unconfirmed, others) {
		if p.Latest != 0 && (lead.Latest == 0 || p.Latest > lead.Latest) {
			lead = progress{Latest: p.Latest, Step: p.Step}
		}
	}
	var times []int64
	for _, p := range unconfirmed {
		times = append(times, p.unconfirmed()...)
	}
	slices.Sort(times)
	for _, at := range times {
		lead.observe(at, delay)
	}
	if lead.Latest == 0 {
		return
	}
	for _, p := range unconfirmed {
		highest := slices.Max(p.unconfirmed())
		p.trust(min(highest, lead.Latest))
		if p.Latest == lead.Latest {
			p.Step = lead.Step
		}
		if highest <= lead.Latest {
			p.Ahead = [2]int64{}
		}
	}
}

// unconfirmed returns the times that wait for confirmation.
func (p *progress) unconfirmed() []int64 {
	if n := slices.Index(p.Ahead[:], 0); n >= 0 {
		return p.Ahead[:n]
	}
	return p.Ahead[:]
}
