package engine

import (
	"maps"
	"slices"
	"time"
)

// merger merges the watermarks of a component's senders, in logarithmic time for each watermark. It reads no clock.
//
// The merged watermark is the lowest watermark of the active senders, and never goes back. Idle senders hold nothing
// back, and if all are idle the highest watermark is used. After a general silence, input tends to reach all senders at
// about the same time, and the first sender to report it must not move event time past the others' input. So the idle
// senders then count again for idleAfter.
//
// A quiet sender still holds the merged watermark back, because its silence may be an outage that the others are about
// to report too. It is skipped only once another sender has advanced, which shows that input still comes. When a quiet
// sender returns while no sender is active, the outage may have ended for that sender only, so the other quiet senders
// count again for idleAfter. If a sender has advanced meanwhile, they are skipped at the end of that grace period.
type merger struct {
	merged    watermark
	idleAfter time.Duration
	marks     []watermark // by sender
	// ceiling is a sender that is downstream of all the spouts that feed the other senders, or noCeiling. Its watermark
	// follows soon after any of those spouts produces a value, so the merged watermark waits for it even while it is
	// idle.
	ceiling int
	tree    summaryTree

	// Each quiet sender is in one of these sets. It starts in holding, is overtaken once another sender has advanced,
	// and is skipped when the grace period is over too.
	holding, overtaken, skipped senderSet
	graceEnds                   time.Duration
	// recountEnds is when the idle senders stop counting again after a general silence, or zero.
	recountEnds time.Duration
}

const noCeiling = -1

type senderSet map[int]bool

// moveTo empties the set into another, and returns the senders that it moved. It starts a new map, because a map that was
// once large stays slow to range over.
func (s *senderSet) moveTo(other senderSet) senderSet {
	moved := *s
	if len(moved) > 0 {
		maps.Copy(other, moved)
		*s = senderSet{}
	}
	return moved
}

func newMerger(senders int, idleAfter time.Duration) *merger {
	return &merger{
		merged: watermark{at: noTime}, idleAfter: idleAfter, ceiling: noCeiling,
		marks: slices.Repeat([]watermark{{at: noTime}}, senders), tree: newSummaryTree(senders),
		holding: senderSet{}, overtaken: senderSet{}, skipped: senderSet{},
	}
}

// set takes a sender's watermark.
func (m *merger) set(sender int, mark watermark, now time.Duration) {
	before := m.marks[sender]
	m.marks[sender] = mark
	switch wasQuiet, isQuiet := before.state == sourceQuiet, mark.state == sourceQuiet; {
	case isQuiet && !wasQuiet:
		m.holding[sender] = true
	case wasQuiet && !isQuiet:
		delete(m.holding, sender)
		delete(m.overtaken, sender)
		delete(m.skipped, sender)
		if m.merged.state == sourceQuiet && mark.at != endOfTime {
			m.startGrace(now)
		}
	}
	if m.merged.state != sourceActive && mark.state == sourceActive && mark.at != endOfTime && m.recountEnds == 0 {
		m.recountEnds = now + m.idleAfter
	}
	if advances(before, mark) {
		m.holding.moveTo(m.overtaken)
	}
	m.update(sender)
	m.settle(now)
}

// advances reports whether a sender's new watermark shows that the sender has had input. A rise that comes with going
// idle or quiet does not show that, and neither does the end of the input.
func advances(before, mark watermark) bool {
	stillIdle := before.state == sourceIdle && mark.state == sourceIdle
	return mark.at > before.at && mark.at != endOfTime && (mark.state == sourceActive || stillIdle)
}

// startGrace makes all quiet senders count again. It does not extend a running grace period, or a sender that comes and
// goes could keep the others counting for ever.
func (m *merger) startGrace(now time.Duration) {
	if now >= m.graceEnds {
		m.graceEnds = now + m.idleAfter
	}
	m.overtaken.moveTo(m.holding)
	for sender := range m.skipped.moveTo(m.holding) {
		m.update(sender)
	}
}

// deadline returns the time at which settle must be called, or zero if there is none.
func (m *merger) deadline() time.Duration {
	if len(m.overtaken) == 0 || m.recountEnds != 0 && m.recountEnds < m.graceEnds {
		return m.recountEnds
	}
	return m.graceEnds
}

// settle skips the senders whose time is up, and brings the merged watermark up to date.
func (m *merger) settle(now time.Duration) {
	if now >= m.graceEnds {
		for sender := range m.overtaken.moveTo(m.skipped) {
			m.update(sender)
		}
	}
	if now >= m.recountEnds {
		m.recountEnds = 0
	}
	result := m.tree.root().watermark()
	if m.recountEnds != 0 && result.state == sourceActive {
		result.at = m.tree.root().lowest
	}
	if result.state == sourceIdle && len(m.skipped) > 0 { // a skipped sender is not known to be caught up
		result.state = sourceQuiet
	}
	if m.ceiling != noCeiling {
		result.at = min(result.at, m.marks[m.ceiling].at)
	}
	m.merged = watermark{at: max(m.merged.at, result.at), state: result.state}
}

// update recomputes the tree above one sender.
func (m *merger) update(sender int) {
	mark := m.marks[sender]
	if m.skipped[sender] {
		mark.state = sourceIdle
	}
	m.tree.set(sender, summarize(mark))
}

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
