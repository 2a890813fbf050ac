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
	// deferred faults strike after Execute: through Done, or in the event's timer.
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
	f := s.placeFault(st, id)
	switch {
	case s.oneIn(st.poisonOneIn, "poison", st.name, id):
		f.failure = []failure{permanent, plainError, panics}[s.pick(3, "failure", st.name, id)]
	case s.oneIn(st.passingOneIn, "passing", st.name, id):
		f.failure = []failure{plainError, plainError, unavailable, netError, panics}[s.pick(5, "failure", st.name, id)]
		f.tries = 1 + s.pick(3, "tries", st.name, id)
	default:
		return fault{}
	}
	if st.kind == kindWindow { // an aggregator returns no error
		f.failure = panics
	} else if f.failure == panics && f.deferred && st.holds() { // Done takes only errors
		f.failure = plainError
	}
	return f
}

// placeFault chooses where a stage fails for a subject, which is an event or an outage.
func (s *scenario) placeFault(st *stage, subject any) fault {
	f := fault{point: point(s.pick(3, "point", st.name, subject))}
	if st.kind == kindCombine { // nothing can undo a write to the bolt's own fields
		return fault{point: beforeWrite}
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

// mayRestore reports whether the engine cannot undo this failure of a stage, and so may go back to a checkpoint.
func (f fault) mayRestore(st *stage) bool {
	switch {
	case st.kind.isOneOf(kindList, kindSet, kindWindow): // a map or a slice has been changed in place
		return f.point > beforeWrite || st.kind == kindWindow
	case st.kind == kindHoldCount && f.deferred: // other calls have written since
		return true
	case st.kind == kindHold && f.deferred: // the emit has left
		return f.point == afterEmit
	case st.kind.isOneOf(kindHoldCount, kindCombine): // the bolt's own fields go with it
		return f.failure == panics
	}
	return false
}
