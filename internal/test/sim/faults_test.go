package sim

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"syscall"

	"github.com/topo/topo/topology"
)

// failure is the way in which a call fails.
type failure string

const (
	noFailure   failure = ""
	plainError  failure = "plain error"
	unavailable failure = "Unavailable"
	permanent   failure = "Permanent"
	netError    failure = "network error"
	panics      failure = "panic"
)

// point is a place in a call.
type point int

const (
	beforeWrite point = iota
	afterWrite
	afterEmit
)

// fault is what is wrong with one event in one stage.
type fault struct {
	failure failure
	point   point
	// deferred faults strike after Execute: through Done, in the event's timer, or in the Flush that has it.
	deferred bool
	// tries is how often it strikes. It is below MaxTries, or zero for poison, which strikes until it is fixed.
	tries int
}

func (f fault) isPoison() bool { return f.failure != noFailure && f.tries == 0 }

func (f fault) String() string {
	return fmt.Sprintf("%q at point %d, deferred=%t tries=%d", f.failure, f.point, f.deferred, f.tries)
}

// faultOf returns an event's fault in a stage, which is mostly none.
func (s *scenario) faultOf(st *stage, id int) fault {
	// Without state all the stages use up the tries of one root, so only one of them may fail it.
	if !s.stateful && s.pick(len(s.stages), "stage", id) != slices.Index(s.stages, st) {
		return fault{}
	}
	if id < 0 {
		return s.closingFault(st, id)
	}
	f := s.placeFault(st, id)
	switch {
	case s.oneIn(st.poisonOneIn, "poison", st.name, id) && id != s.wrongTime:
		f.failure = []failure{permanent, plainError, panics}[s.pick(3, "failure", st.name, id)]
	case s.oneIn(st.passingOneIn, "passing", st.name, id):
		f.failure = []failure{plainError, plainError, unavailable, netError, panics}[s.pick(5, "failure", st.name, id)]
		f.tries = 1 + s.pick(3, "tries", st.name, id)
	default:
		return fault{}
	}
	switch {
	case st.kind == kindWindow: // an aggregator returns no error
		f.failure = panics
	case f.deferred && f.failure == panics && st.holds(): // Done takes only errors
		f.failure = plainError
	case f.deferred && f.failure == permanent && st.kind == kindCombine: // which would be a verdict on all its events
		f.failure = plainError
	}
	return f
}

// closingFault is that of a window as it closes. Windows have negative ids, and no poison.
func (s *scenario) closingFault(st *stage, id int) fault {
	if !s.oneIn(st.passingOneIn, "passing", st.name, id) {
		return fault{}
	}
	return fault{failure: panics, deferred: true, tries: 1 + s.pick(2, "tries", st.name, id)}
}

// placeFault chooses where a stage fails for a subject, which is an event or an outage.
func (s *scenario) placeFault(st *stage, subject any) fault {
	f := fault{point: point(s.pick(3, "point", st.name, subject))}
	if st.kind == kindCombine {
		// Nothing undoes a write to the bolt's own fields. An error from Flush is the outcome of all that it holds.
		return fault{point: beforeWrite, deferred: !st.anchors && s.oneIn(2, "deferred", st.name, subject)}
	}
	if st.holds() || st.kind.isOneOf(kindSort, kindDelay) {
		f.deferred = s.pick(3, "deferred", st.name, subject) > 0
	}
	return f
}

func (st *stage) holds() bool { return st.kind.isOneOf(kindHold, kindHoldCount, kindSink) }

// strike returns the fault's error, or panics, if this is its point.
func (f fault) strike(at point) error {
	if f.failure == noFailure || at != f.point {
		return nil
	}
	err := errors.New("injected " + string(f.failure))
	switch f.failure {
	case unavailable:
		return topology.Unavailable(err)
	case permanent:
		return topology.Permanent(err)
	case netError:
		return fmt.Errorf("%w: %w", err, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED})
	case panics:
		panic(err)
	}
	return err
}

// around makes a call's write and its emit, as far as the fault lets it. Either may be nil.
func (f fault) around(write, emit func()) error {
	for at, step := range []func(){beforeWrite: nil, afterWrite: write, afterEmit: emit} {
		if step != nil {
			step()
		}
		if err := f.strike(point(at)); err != nil {
			return err
		}
	}
	return nil
}

// changesInPlace reports whether the fault follows a change to a map or a slice in the stage's state. To undo that, a
// bolt must first have been told to keep copies.
func (f fault) changesInPlace(st *stage) bool {
	return st.kind == kindWindow || st.kind.isOneOf(kindList, kindSet) && f.point > beforeWrite
}

// overlaps reports whether the fault comes when the input's effects are mixed with those of others. To undo that, a bolt
// must first have been told to take one input at a time.
func (f fault) overlaps(st *stage) bool {
	switch st.kind {
	case kindHold: // the emit has left
		return f.deferred && f.point == afterEmit
	case kindHoldCount: // a panic also fails the other held inputs, which have written state
		return f.deferred || f.failure == panics || st.eager && f.point > beforeWrite
	case kindCombine:
		return f.deferred
	}
	return false
}
