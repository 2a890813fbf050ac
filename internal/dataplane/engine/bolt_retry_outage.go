package engine

import (
	"math/bits"
	"slices"
	"time"
)

const (
	// patience is how long an input is spared whose network error may or may not be its own fault.
	doubtPeriod = 20 * time.Second
	// credence is how long each input that has failed speaks for an outage, once no new input fails. Without a limit, a job
	// whose last two records always time out would never end.
	evidenceLifetime = time.Minute
	// outageShare is how many of the last 64 inputs must have found a server unreachable for an outage amid successes.
	outageShare = 16
	// maxUnexplained is more failures than any outage needs to speak for it.
	maxUnexplained = 1 << 16
)

// outageJudge tells, from how a task's other inputs fare, whether a network error is an outage or the input's fault. It
// reads no clock.
//
// It goes by the order in which tries start, and not that in which they end: of calls in flight together, those that time
// out end last. A failure is unexplained until a try that started after it has succeeded.
type outageDetector struct {
	started     uint64 // numbers the tries, but for those that succeed at once
	proven      uint64 // the last of them that has succeeded, or was followed by a success
	successes   uint64
	unexplained []uint64 // the number of one try of each such input, in order

	recent      uint64 // a bit for each of the last 64 inputs, set if it found a server unreachable
	suspects    uint64 // all inputs that have ever had a network error
	latestAt    time.Duration
	unreachable bool // the latest of them found a server so
}

// suspect is what the judge knows of one input.
type networkHistory struct {
	number       uint64 // zero until it has had a network error
	since        time.Duration
	try          uint64 // the number of the try that gave the first
	othersFailed bool   // another input had failed shortly before
}

// ruling is what a network error counts as.
type failureClass uint8

const (
	ownFault failureClass = iota
	inDoubt               // it uses up tries, but the input is not given up yet
	outage
)

// see takes the task's running count of successes. Those that are new to the judge have succeeded at once.
func (d *outageDetector) see(successes uint64) {
	if successes != d.successes {
		d.succeed(d.started, successes-d.successes)
	}
}

// start returns the number of a try that is held, or has failed.
func (d *outageDetector) start(successes uint64) uint64 {
	d.see(successes)
	d.started++
	return d.started
}

// succeed counts successes, of which none started before the try with the given number.
func (d *outageDetector) succeed(try, count uint64) {
	d.successes, d.recent, d.proven = d.successes+count, d.recent<<min(count, 64), max(d.proven, try)
	for len(d.unexplained) > 0 && d.unexplained[0] <= d.proven {
		d.unexplained = d.unexplained[1:]
	}
}

// down reports whether everything seems to fail.
func (d *outageDetector) down(now time.Duration) bool {
	n := len(d.unexplained)
	return n >= 2 && (d.unreachable || now-d.latestAt < time.Duration(n)*evidenceLifetime)
}

// judge rules on the network error of a try of the input that s stands for.
func (d *outageDetector) classify(s *networkHistory, try uint64, unreachable bool, now time.Duration) failureClass {
	if s.number == 0 {
		s.othersFailed = d.suspects > 0 && now-d.latestAt < doubtPeriod
		d.suspects, d.latestAt, d.unreachable, d.recent = d.suspects+1, now, unreachable, d.recent<<1
		s.number, s.since, s.try = d.suspects, now, try
		if unreachable {
			d.recent |= 1
		}
		if try > d.proven && len(d.unexplained) < maxUnexplained {
			at, _ := slices.BinarySearch(d.unexplained, try)
			d.unexplained = slices.Insert(d.unexplained, at, try)
		}
	}
	switch share := bits.OnesCount64(d.recent); {
	case d.down(now), unreachable && share >= outageShare && now-d.latestAt < time.Duration(share)*evidenceLifetime:
		return outage
	case now-s.since < doubtPeriod && (s.try > d.proven || s.othersFailed || d.suspects > s.number):
		return inDoubt
	}
	return ownFault
}
