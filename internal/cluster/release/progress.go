package release

// This file tracks whether a topology's pending work makes progress from one observation to the next.

import "time"

// normalPause is how long any work may stand still without being suspect.
const normalPause = 2 * time.Second

// progress tracks the pending work of a revision. Like the judge, it counts only the time that it has observed.
type progress struct {
	work    []trackedWork            // from the last observation, in its order
	longest map[workID]time.Duration // the longest stall from which each has recovered
}

// trackedWork is pending work, with how long it has stood still.
type trackedWork struct {
	pendingWork
	still time.Duration
	// slack is the uncertainty in still, because a count changes at an unknown moment between two observations.
	slack time.Duration
}

// advance takes the pending work of the next observation, which was made elapsed after the last.
func (p *progress) advance(work []pendingWork, elapsed time.Duration) {
	last := make(map[workID]trackedWork, len(p.work))
	for _, f := range p.work {
		last[f.workID] = f
	}
	p.work = make([]trackedWork, len(work))
	for i, w := range work {
		f := trackedWork{pendingWork: w}
		switch was, known := last[w.workID]; {
		case w.age > 0:
			f.still = min(was.still+elapsed, w.age)
		case known && w.count == was.count:
			f.still, f.slack = was.still+max(elapsed-max(w.heldBack-was.heldBack, 0), 0), was.slack
		default:
			f.slack = elapsed
		}
		if f.still >= last[w.workID].still {
			delete(last, w.workID)
		}
		p.work[i] = f
	}
	if p.longest == nil {
		p.longest = map[workID]time.Duration{}
	}
	for id, moved := range last {
		p.longest[id] = max(p.longest[id], moved.still)
	}
}

// stall describes work that has stood still for too long, or returns "". Beyond its grace, work is allowed the timeout,
// or twice as long as it has been seen to take if that is more.
func (p *progress) stall(timeout time.Duration) string {
	for _, f := range p.work {
		if f.still-f.grace < max(timeout, 2*f.pace) {
			continue
		}
		// f may only be held up by other work, and the likelier causes come first in the list.
		for _, cause := range p.work {
			if cause.still-cause.grace >= (f.still-f.grace)/2 {
				return cause.stalled(f.still)
			}
		}
	}
	return ""
}

// suspect returns the first work that has stood still for unusually long, or nil.
func (p *progress) suspect() *trackedWork {
	for i, f := range p.work {
		if f.still-f.grace > max(normalPause, 2*f.pace, 2*p.longest[f.workID]) {
			return &p.work[i]
		}
	}
	return nil
}

// unmoved returns the first work that is not known to have made progress within the last span of time, or nil. Work
// whose grace is longer than timeout is returned only if there is no other, because it is not worth waiting for.
func (p *progress) unmoved(span, timeout time.Duration) (unmoved *trackedWork) {
	for i, f := range p.work {
		switch {
		case f.still+f.slack <= span && span > 0:
		case f.grace <= timeout:
			return &p.work[i]
		case unmoved == nil:
			unmoved = &p.work[i]
		}
	}
	return unmoved
}
