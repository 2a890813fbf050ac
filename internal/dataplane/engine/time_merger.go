package engine

import "time"

// merger merges the watermarks of a component's senders, in logarithmic time for each. It reads no clock.
//
// The merged watermark is the least of the active senders'. Idle senders hold nothing back, and if all are idle it is
// the greatest. It never goes back. Input that follows a general silence tends to reach all senders at about the same
// time, and the first to report it must not run away with the time. So the idle ones then count again for idleAfter.
//
// A sender that goes quiet still holds it back, since the silence may be an outage that the others are about to report
// too. The sender is skipped only once another has advanced, which shows that input still comes. When a quiet sender
// returns while none is active, the outage may have ended for it alone, so the other quiet ones count again for
// idleAfter. If there has been an advance meanwhile, they are skipped at the end of that time.
type merger struct {
	merged    watermark
	idleAfter time.Duration
	marks     []watermark // by sender
	// ceiling is a sender that hears of all the others' spouts, or noCeiling. Whenever they give something it soon moves
	// too, so the merged watermark waits for it even while it is idle.
	ceiling int
	// tree has the confluence of all senders at 1. The halves of i are at 2i and 2i+1, and the senders come last.
	tree []confluence

	// Each quiet sender is in one of these sets. It is overtaken once another has advanced, and skipped if the grace
	// period is over too.
	holding, overtaken, skipped senderSet
	graceEnds                   time.Duration
	// recountEnds is when idle senders cease to count again, or zero.
	recountEnds time.Duration
}

const noCeiling = -1

// senderSet is nil when it is empty, since a map that has once been large stays slow to range over.
type senderSet map[int]bool

func (s *senderSet) add(sender int) {
	if *s == nil {
		*s = senderSet{}
	}
	(*s)[sender] = true
}

func (s *senderSet) remove(sender int) {
	delete(*s, sender)
	if len(*s) == 0 {
		*s = nil
	}
}

// moveTo empties the set into another, and returns what it had.
func (s *senderSet) moveTo(other *senderSet) senderSet {
	moved := *s
	for sender := range moved {
		other.add(sender)
	}
	*s = nil
	return moved
}

func newMerger(senders int, idleAfter time.Duration) *merger {
	m := &merger{
		merged: watermark{at: noTime}, idleAfter: idleAfter, ceiling: noCeiling,
		marks: make([]watermark, senders), tree: make([]confluence, 2*senders),
	}
	start := newConfluence()
	start.add(m.merged)
	for i := range m.marks {
		m.marks[i], m.tree[i], m.tree[senders+i] = m.merged, start, start
	}
	return m
}

// set takes a sender's watermark.
func (m *merger) set(sender int, mark watermark, now time.Duration) {
	before := m.marks[sender]
	m.marks[sender] = mark
	switch wasQuiet, isQuiet := before.state == sourceQuiet, mark.state == sourceQuiet; {
	case isQuiet && !wasQuiet:
		m.holding.add(sender)
	case wasQuiet && !isQuiet:
		m.holding.remove(sender)
		m.overtaken.remove(sender)
		m.skipped.remove(sender)
		if m.merged.state == sourceQuiet && mark.at != endOfTime {
			m.startGrace(now)
		}
	}
	if m.merged.state != sourceActive && mark.state == sourceActive && mark.at != endOfTime && m.recountEnds == 0 {
		m.recountEnds = now + m.idleAfter
	}
	if advances(before, mark) {
		m.holding.moveTo(&m.overtaken)
	}
	m.update(sender)
	m.settle(now)
}

// advances reports whether a sender's new watermark shows that it has had input. One that rises as the sender goes
// idle or quiet does not, and nor does the end of the input.
func advances(before, mark watermark) bool {
	stillIdle := before.state == sourceIdle && mark.state == sourceIdle
	return mark.at > before.at && mark.at != endOfTime && (mark.state == sourceActive || stillIdle)
}

// startGrace has all quiet senders count again. It does not prolong a grace period, or a sender that comes and goes
// could keep the others counting for ever.
func (m *merger) startGrace(now time.Duration) {
	if now >= m.graceEnds {
		m.graceEnds = now + m.idleAfter
	}
	m.overtaken.moveTo(&m.holding)
	for sender := range m.skipped.moveTo(&m.holding) {
		m.update(sender)
	}
}

// deadline is the time at which settle must be called, or zero if there is none.
func (m *merger) deadline() time.Duration {
	if m.overtaken == nil || m.recountEnds != 0 && m.recountEnds < m.graceEnds {
		return m.recountEnds
	}
	return m.graceEnds
}

// settle skips the senders whose time is up, and brings the merged watermark up to date.
func (m *merger) settle(now time.Duration) {
	if now >= m.graceEnds {
		for sender := range m.overtaken.moveTo(&m.skipped) {
			m.update(sender)
		}
	}
	if now >= m.recountEnds {
		m.recountEnds = 0
	}
	result := m.tree[1].result()
	if m.recountEnds != 0 && result.state == sourceActive {
		result.at = m.tree[1].lowest
	}
	if result.state == sourceIdle && m.skipped != nil { // it is not known to be caught up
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
	i := len(m.marks) + sender
	m.tree[i] = newConfluence()
	m.tree[i].add(mark)
	for i /= 2; i > 0; i /= 2 {
		m.tree[i] = m.tree[2*i]
		m.tree[i].join(&m.tree[2*i+1])
	}
}
