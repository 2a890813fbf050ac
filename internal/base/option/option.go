// Package option has the component options that only Topo's own packages may give. Such a package hides them in a
// topology.Option:
//
//	opaque.New[topology.Option](option.Private{LocalDeadLetters: true})
package option

import "time"

// Private is a set of options for one component. A field with its zero value changes nothing.
type Private struct {
	// Mistake is a mistake in the caller's own arguments. It is reported as a mistake in the component's declaration.
	Mistake error

	// TimerReach is how far past the times of its values a bolt sets its event-time timers, such as a window's size. At the
	// end of the input all timers fire. If a value had an implausible timestamp, event time then advances at most this far
	// past the last time that later values confirmed.
	TimerReach time.Duration

	// LocalDeadLetters keeps the component's dead letters in its host's store even if a bolt reads topology.DeadLetters,
	// and leaves its inputs out of the reports of a stuck task. It is for values with secrets that a later bolt masks.
	LocalDeadLetters bool

	// NewReplayGuard is for a bolt that no value may bypass, such as one that masks secrets. A dead letter of a downstream
	// bolt is replayed directly to that bolt, so a pointer to its value first goes through the guard, which may change the
	// value. If the guard fails, the value stays a dead letter. Any worker may make a guard, for the use of one goroutine.
	NewReplayGuard func() (guard func(pointer any) error, err error)

	// ConfigKeys, unless it is nil, declares that the operator can change only a configuration file, so that the diagnosis
	// advises no change to the code. It maps the name of an option, such as "Tasks", to what sets that option, such as
	// `the key "threads" in shop.yaml`.
	ConfigKeys map[string]string
}
