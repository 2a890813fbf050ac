package release

// Whether a topology's work moves, over a series of looks.

import "time"

// pause is how long any work may stand still without being worth a second look.
const pause = 2 * time.Second

// progress follows the waits of a revision. Like the judge, it counts only the time that it has seen.
type progress struct {
	waits   []followed               // of the last look, in its order
	longest map[waitID]time.Duration // that each has stood still, and then moved
}

// followed is a wait, and how long it has stood still.
type followed struct {
	wait
	still time.Duration
	// slack is how much longer that may be, since a count moves at an unknown moment between two looks.
	slack time.Duration
}

// advance takes the waits of a look that comes so long after the last.
func (p *progress) advance(waits []wait, elapsed time.Duration) {
	last := make(map[waitID]followed, len(p.waits))
	for _, f := range p.waits {
		last[f.waitID] = f
	}
	p.waits = make([]followed, len(waits))
	for i, w := range waits {
		f := followed{wait: w}
		switch was, known := last[w.waitID]; {
		case w.age > 0:
			f.still = min(was.still+elapsed, w.age)
		case known && w.count == was.count:
			f.still, f.slack = was.still+max(elapsed-max(w.heldBack-was.heldBack, 0), 0), was.slack
		default:
			f.slack = elapsed
		}
		if f.still >= last[w.waitID].still {
			delete(last, w.waitID)
		}
		p.waits[i] = f
	}
	if p.longest == nil {
		p.longest = map[waitID]time.Duration{}
	}
	for id, moved := range last {
		p.longest[id] = max(p.longest[id], moved.still)
	}
}

// stall says which work has stood still for too long, or returns "". Work gets the timeout, or twice as long as it has
// been seen to take if that is more, beyond its grace.
func (p *progress) stall(timeout time.Duration) string {
	for _, f := range p.waits {
		if f.still-f.grace < max(timeout, 2*f.pace) {
			continue
		}
		for _, cause := range p.waits { // what stood still first may have been only a victim
			if cause.still-cause.grace >= (f.still-f.grace)/2 {
				return cause.stalled(f.still)
			}
		}
	}
	return ""
}

// unusual reports whether f has stood still for longer than such work does.
func (p *progress) unusual(f followed) bool {
	return f.still-f.grace > max(pause, 2*f.pace, 2*p.longest[f.waitID])
}

// suspect returns the first wait that is unusual, or nil.
func (p *progress) suspect() *followed {
	for i, f := range p.waits {
		if p.unusual(f) {
			return &p.waits[i]
		}
	}
	return nil
}

// unmoved returns the first wait that is not known to have moved within the last span of time, or nil. Those whose grace
// is beyond patience come last, since they are not worth waiting for.
func (p *progress) unmoved(span, patience time.Duration) (unmoved *followed) {
	for i, f := range p.waits {
		switch {
		case f.still+f.slack <= span && span > 0:
		case f.grace <= patience:
			return &p.waits[i]
		case unmoved == nil:
			unmoved = &p.waits[i]
		}
	}
	return unmoved
}
