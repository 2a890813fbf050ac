package engine

import (
	"database/sql/driver"
	"errors"
	"io"
	"math/bits"
	"net"
	"net/url"
	"slices"
	"syscall"
	"time"

	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"
)

const (
	// patience is how long an input is spared whose network error may or may not be its own fault.
	patience = 20 * time.Second
	// outageShare is how many of the last 64 inputs must have had a network error for an outage amid successes.
	outageShare = 16
)

// networkErrors are those that a lost connection gives, even where no net.OpError wraps them.
var networkErrors = []error{
	syscall.ECONNREFUSED, syscall.ECONNRESET, syscall.ECONNABORTED, syscall.EPIPE, syscall.ETIMEDOUT,
	syscall.ENETDOWN, syscall.ENETUNREACH, syscall.EHOSTDOWN, syscall.EHOSTUNREACH, driver.ErrBadConn,
}

// isNetwork reports whether an error that has no verdict comes from the network, or from a deadline.
func isNetwork(err error) bool {
	if _, judged := errors.AsType[*verdict](err); judged || err == nil {
		return false
	}
	if code := grpcstatus.Code(err); code == codes.Unavailable || code == codes.DeadlineExceeded {
		return true
	}
	if slices.ContainsFunc(networkErrors, func(target error) bool { return errors.Is(err, target) }) {
		return true
	}
	// Three types implement net.Error and are often a record's fault: a missing file, a bad URL and a bad address.
	found, ok := errors.AsType[net.Error](err)
	switch e := found.(type) {
	case syscall.Errno, *net.AddrError, *net.ParseError:
		return false
	case *url.Error:
		return e.Timeout() || isNetwork(e.Err) || errors.Is(e.Err, io.EOF) || errors.Is(e.Err, io.ErrUnexpectedEOF)
	}
	return ok
}

// outageJudge tells, from how a task's other inputs fare, whether a network error is an outage or the input's fault.
// It reads no clock. Successes are always running counts of the task's calls.
type outageJudge struct {
	successes uint64
	recent    uint64 // a bit for each of the last 64 inputs, set if it had a network error
	streak    int    // inputs that have failed so, and were started after the last success
	suspects  uint64 // all inputs that have ever failed so
	latestAt  time.Duration
}

// suspect is what the judge knows of one input.
type suspect struct {
	number    uint64 // zero until it has had a network error
	since     time.Duration
	successes uint64 // of its kind, before the try that gave its first network error
	company   bool   // another had failed shortly before
}

// ruling is what a network error counts as.
type ruling uint8

const (
	ownFault ruling = iota
	inDoubt         // it uses up tries, but the input is not given up yet
	outage
)

// see takes note of the successes so far.
func (j *outageJudge) see(successes uint64) {
	if n := successes - j.successes; n > 0 {
		j.successes, j.recent, j.streak = successes, j.recent<<min(n, 64), 0
	}
}

// down reports whether everything seems to fail.
func (j *outageJudge) down() bool { return j.streak >= 2 }

// judge rules on a network error of the input that s stands for, given the successes of its kind so far.
func (j *outageJudge) judge(s *suspect, successesLike uint64, now time.Duration) ruling {
	alone := s.successes == successesLike
	if s.number == 0 {
		s.company = j.suspects > 0 && now-j.latestAt < patience
		j.suspects, j.latestAt, j.recent = j.suspects+1, now, j.recent<<1|1
		s.number, s.since = j.suspects, now
		if alone {
			j.streak++
		}
	}
	switch {
	case j.down() || bits.OnesCount64(j.recent) >= outageShare:
		return outage
	case now-s.since < patience && (alone || s.company || j.suspects > s.number):
		return inDoubt
	}
	return ownFault
}
