package engine

import "slices"

// summary condenses the watermarks of a set of senders. Senders that have ended are left out.
type summary struct {
	lowest, highest int64
	lowestNotIdle   int64
	states          uint8 // has the bit 1<<state for each sourceState in the set
}

func summarize(m watermark) summary {
	s := summary{lowest: m.at, highest: m.at, lowestNotIdle: m.at, states: 1 << m.state}
	switch {
	case m.at == endOfTime:
		s.highest, s.states = noTime, 0
	case m.state == sourceIdle:
		s.lowestNotIdle = endOfTime
	}
	return s
}

// state is active if any sender is active, else quiet if any is quiet, else idle. If all have ended, it is active.
func (s summary) state() sourceState {
	switch {
	case s.states == 0 || s.states&(1<<sourceActive) != 0:
		return sourceActive
	case s.states&(1<<sourceQuiet) != 0:
		return sourceQuiet
	}
	return sourceIdle
}

// watermark is the lowest watermark of the senders that are not idle or, if all are idle, the highest.
func (s summary) watermark() watermark {
	if s.state() == sourceIdle {
		return watermark{s.highest, sourceIdle}
	}
	return watermark{s.lowestNotIdle, s.state()}
}

// summaryTree keeps the summary of many senders up to date, in logarithmic time for each change. The root is at index 1,
// the children of node i are at 2i and 2i+1, and the second half of the slice has one leaf for each sender.
type summaryTree []summary

// newSummaryTree returns a tree of active senders that have sent no watermark yet.
func newSummaryTree(senders int) summaryTree {
	return slices.Repeat(summaryTree{summarize(watermark{at: noTime})}, 2*senders)
}

func (t summaryTree) root() summary { return t[1] }

func (t summaryTree) set(sender int, leaf summary) {
	i := len(t)/2 + sender
	t[i] = leaf
	for i /= 2; i > 0; i /= 2 {
		a, b := t[2*i], t[2*i+1]
		t[i] = summary{
			lowest: min(a.lowest, b.lowest), highest: max(a.highest, b.highest),
			lowestNotIdle: min(a.lowestNotIdle, b.lowestNotIdle), states: a.states | b.states,
		}
	}
}
