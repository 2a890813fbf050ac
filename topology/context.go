package topology

import (
	"context"

	"github.com/topo/topo/internal/base/opaque"
	"github.com/topo/topo/internal/dataplane/engine"
)

// Context is a bolt's handle on the runtime. Use it only in the bolt's methods, on their goroutine. An emit, a Hold or
// a use of state from another goroutine stops the worker with an error.
type Context struct{ bolt *engine.Bolt }

// Context returns the context that the bolt's factory was given. It is cancelled once the bolt has been closed or the
// run is aborted, but not at the start of a drain.
func (c *Context) Context() context.Context { return c.bolt.Context() }

// Task returns the task that the bolt runs in.
func (c *Context) Task() Task { return Task{opaque.Wrap(c.bolt.Task)} }

// Hold keeps the current input pending until [Held.Done] is called. Execute should then return nil. If Execute returns
// an error or panics, that is the input's outcome, even after Done. A drain waits for held inputs, and an input that is
// held for over 30 s is reported.
//
// Hold panics in Tick, Idle and Flush, which have no input.
func (c *Context) Hold() Held { return Held{c.bolt.Hold()} }

// HoldWith is [Context.Hold] for a bolt that keeps something derived from the input, such as its encoding in a sink's
// buffer. The given bytes count towards [MaxPendingBytes], together with the input, until the input is done.
func (c *Context) HoldWith(bytes int) Held { return Held{c.bolt.Charge(bytes)} }

// Held is an input that a bolt has kept pending. It is a small value, and may be copied.
type Held struct{ held engine.Held }

// Done sets the input's outcome, and may be called from any goroutine. After an error that is not [Permanent], the
// input's roots are replayed or, in a topology with [State], the input is executed again. An [Unavailable] error does
// not count towards [MaxTries].
//
// A second call is reported as an error of the task, and has no other effect. The same goes for an emit anchored to an
// input that is done. Once the bolt has been rebuilt, calls for the old instance's inputs are ignored.
func (h Held) Done(err error) { h.held.Done(err) }

// Permanent marks an error that a retry cannot fix, such as a malformed record. As an input's outcome, it makes that
// input a dead letter, while the rest of the input's tree continues. Permanent(nil) is nil.
func Permanent(err error) error { return engine.Permanent(err) }

// Unavailable marks an outage, or a configuration that an operator must fix. The runtime shows the error as a problem
// of the task, and retries with back-off for as long as it takes. Nothing is dead-lettered. When Execute returns such
// an error, the same input is executed again, and later inputs wait. When it is passed to [Held.Done], other inputs
// go on, and the input's roots are replayed or, in a topology with [State], the input is executed again.
// Unavailable(nil) is nil.
func Unavailable(err error) error { return engine.Unavailable(err) }

// IsPermanent reports whether err, or an error that it wraps, came from [Permanent]. The outermost mark counts.
func IsPermanent(err error) bool { return engine.IsPermanent(err) }

// IsUnavailable reports whether err, or an error that it wraps, came from [Unavailable]. The outermost mark counts.
func IsUnavailable(err error) bool { return engine.IsUnavailable(err) }
