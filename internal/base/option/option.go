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

	// Numbering is for a sink that stores each value under an id. It applies to the emits of all bolts above the sink.
	Numbering *Numbering

	// EmitsOnce declares that the bolt emits at most one value for each input, which spares it the cost of a Numbering.
	EmitsOnce bool

	// Identify is for a spout whose ids have no position. Given a pointer to a value, it returns a hash that is the same
	// whenever the source delivers that value again, and differs for any other. Dead letters get their ids from it.
	Identify func(pointer any) uint64
}

// Numbering tells apart the values that a bolt emits under one id for one input.
type Numbering struct {
	// ID returns the address of the id in the value that pointer points to, or nil for a type that has no id.
	ID func(pointer any) *string
	// Overwrites reports whether two values that have one id, given as pointers, would be stored in one place.
	Overwrites func(a, b any) bool
	// Number returns the id of the nth value that a bolt emits under id, for n from 2. ofInput says that the input has that
	// id too.
	Number func(id string, ofInput bool, bolt string, n int) string
}
