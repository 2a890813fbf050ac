package engine

import (
	"math/bits"
	"slices"
	"time"
)

const (
	// doubtPeriod is how long an input is kept from the dead letters while its network error may or may not be its own
	// fault.
	doubtPeriod = 20 * time.Second
	// evidenceLifetime is how long each failed input counts as evidence of an outage, once no new input fails. Without a
	// limit, a job whose last two records always time out would never end.
	evidenceLifetime = time.Minute
	// outageShare is how many of the last 64 inputs must have found a server unreachable to count as an outage while
	// other inputs succeed.
	outageShare = 16
	// maxUnexplained bounds the list of unexplained failures. It is far more than are needed to detect an outage.
	maxUnexplained = 1 << 16
)

// outageDetector decides, from how a task's other inputs fare, whether a network error is an outage or the input's own
// fault. It reads no clock.
//
// It uses the order in which tries start, not the order in which they end, because among concurrent calls the ones that
// time out end last. A failure is unexplained until a try that started after it has succeeded.
type outageDetector struct {
	started     uint64 // the number of the latest try; tries that succeed at once get no number
	lastGoodTry uint64 // the latest try that has succeeded, or was followed by a success
	successes   uint64
	unexplained []uint64 // one try number for each input with an unexplained failure, sorted

	recent       uint64 // a bit for each of the last 64 inputs, set if it found a server unreachable
	failedInputs uint64 // the number of inputs that have ever had a network error
	latestAt     time.Duration
	unreachable  bool // the latest such input found its server unreachable
}

// networkHistory is what the detector knows about one input.
type networkHistory struct {
	number       uint64 // zero until the input has had a network error
	since        time.Duration
	firstTry     uint64 // the number of the try that had the first network error
	othersFailed bool   // another input had failed shortly before
}

// failureClass is what a network error counts as.
type failureClass uint8

const (
	ownFault failureClass = iota
	inDoubt               // the error uses up a try, but the input is not dead-lettered yet
	outage
)

// syncSuccesses takes the task's running count of successes. Successes that the detector has not seen yet were immediate ones.
func (d *outageDetector) syncSuccesses(successes uint64) {
	if successes != d.successes {
		d.succeed(d.started, successes-d.successes)
	}
}

// start numbers a try that is held or has failed.
func (d *outageDetector) start(successes uint64) uint64 {
	d.syncSuccesses(successes)
	d.started++
	return d.started
}

// succeed counts successes, none of which started before the try with the given number.
func (d *outageDetector) succeed(tryNumber, count uint64) {
	d.successes, d.recent, d.lastGoodTry = d.successes+count, d.recent<<min(count, 64), max(d.lastGoodTry, tryNumber)
	for len(d.unexplained) > 0 && d.unexplained[0] <= d.lastGoodTry {
		d.unexplained = d.unexplained[1:]
	}
}

// down reports whether everything seems to fail.
func (d *outageDetector) down(now time.Duration) bool {
	n := len(d.unexplained)
	return n >= 2 && (d.unreachable || now-d.latestAt < time.Duration(n)*evidenceLifetime)
}

// classify decides what a try's network error counts as. s is the history of the try's input, which classify updates.
func (d *outageDetector) classify(s *networkHistory, tryNumber uint64, unreachable bool, now time.Duration) failureClass {
	if s.number == 0 {
		s.othersFailed = d.failedInputs > 0 && now-d.latestAt < doubtPeriod
		d.failedInputs, d.latestAt, d.unreachable, d.recent = d.failedInputs+1, now, unreachable, d.recent<<1
		s.number, s.since, s.firstTry = d.failedInputs, now, tryNumber
		if unreachable {
			d.recent |= 1
		}
		if tryNumber > d.lastGoodTry && len(d.unexplained) < maxUnexplained {
			at, _ := slices.BinarySearch(d.unexplained, tryNumber)
			d.unexplained = slices.Insert(d.unexplained, at, tryNumber)
		}
	}
	switch share := bits.OnesCount64(d.recent); {
	case d.down(now), unreachable && share >= outageShare && now-d.latestAt < time.Duration(share)*evidenceLifetime:
		return outage
	case now-s.since < doubtPeriod && (s.firstTry > d.lastGoodTry || s.othersFailed || d.failedInputs > s.number):
		return inDoubt
	}
	return ownFault
}
