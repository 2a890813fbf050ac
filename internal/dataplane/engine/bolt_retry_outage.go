package engine

import (
	"math/bits"
	"slices"
	"time"
)

const (
	// patience is how long an input is spared whose network error may or may not be its own fault.
	patience = 20 * time.Second
	// credence is how long each input that has failed speaks for an outage, once no new input fails. Without a limit, a job
	// whose last two records always time out would never end.
	credence = time.Minute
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
type outageJudge struct {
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
type suspect struct {
	number  uint64 // zero until it has had a network error
	since   time.Duration
	try     uint64 // the number of the try that gave the first
	company bool   // another input had failed shortly before
}

// ruling is what a network error counts as.
type ruling uint8

const (
	ownFault ruling = iota
	inDoubt         // it uses up tries, but the input is not given up yet
	outage
)

// see takes the task's running count of successes. Those that are new to the judge have succeeded at once.
func (j *outageJudge) see(successes uint64) {
	if successes != j.successes {
		j.succeed(j.started, successes-j.successes)
	}
}

// start returns the number of a try that is held, or has failed.
func (j *outageJudge) start(successes uint64) uint64 {
	j.see(successes)
	j.started++
	return j.started
}

// succeed counts successes, of which none started before the try with the given number.
func (j *outageJudge) succeed(try, count uint64) {
	j.successes, j.recent, j.proven = j.successes+count, j.recent<<min(count, 64), max(j.proven, try)
	for len(j.unexplained) > 0 && j.unexplained[0] <= j.proven {
		j.unexplained = j.unexplained[1:]
	}
}

// down reports whether everything seems to fail.
func (j *outageJudge) down(now time.Duration) bool {
	n := len(j.unexplained)
	return n >= 2 && (j.unreachable || now-j.latestAt < time.Duration(n)*credence)
}

// judge rules on the network error of a try of the input that s stands for.
func (j *outageJudge) judge(s *suspect, try uint64, unreachable bool, now time.Duration) ruling {
	if s.number == 0 {
		s.company = j.suspects > 0 && now-j.latestAt < patience
		j.suspects, j.latestAt, j.unreachable, j.recent = j.suspects+1, now, unreachable, j.recent<<1
		s.number, s.since, s.try = j.suspects, now, try
		if unreachable {
			j.recent |= 1
		}
		if try > j.proven && len(j.unexplained) < maxUnexplained {
			at, _ := slices.BinarySearch(j.unexplained, try)
			j.unexplained = slices.Insert(j.unexplained, at, try)
		}
	}
	switch share := bits.OnesCount64(j.recent); {
	case j.down(now), unreachable && share >= outageShare && now-j.latestAt < time.Duration(share)*credence:
		return outage
	case now-s.since < patience && (s.try > j.proven || s.company || j.suspects > s.number):
		return inDoubt
	}
	return ownFault
}
