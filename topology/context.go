package topology

import (
	"context"

	"github.com/topo/topo/internal/dataplane/engine"
)

// Context is a bolt's handle on the runtime. Use it only in the bolt's methods, on their goroutine: an emit, a Hold or
// a use of state from another goroutine stops the worker, with an error that says so.
type Context struct{ bolt *engine.Bolt }

// Context returns the context that the bolt's factory was given. It ends once the bolt has been closed, or when the
// run is cut short, but not at the start of a drain.
func (c *Context) Context() context.Context { return c.bolt.Context() }

// Task returns the task that the bolt runs in.
func (c *Context) Task() Task { return Task{c.bolt.Task} }

// Hold keeps the input that is being executed open until [Held.Done]. Execute then returns nil; if it returns an
// error or panics, that is the input's outcome, even after Done. A drain waits for held inputs, and one that is held
// for over 30 s is reported.
//
// Hold panics in Tick, Idle and Flush, which have no input.
func (c *Context) Hold() Held { return Held{c.bolt.Hold()} }

// HoldWith is Hold for a bolt that keeps something made of the input, such as its encoding. That many bytes count
// towards [MaxPendingBytes] too, until the input is done.
func (c *Context) HoldWith(bytes int) Held { return Held{c.bolt.Charge(bytes)} }

// Held is an input that a bolt has kept open. It is a small value, which may be copied.
type Held struct{ held engine.Held }

// Done gives the input its outcome, and may be called from any goroutine. After an error that is not [Permanent] the
// input's roots are replayed, or in a topology with [State] the input is executed again. [Unavailable] uses up no try.
//
// A second call is reported as the task's error, and has no other effect. So is an emit anchored to an input that is
// done. After the bolt has been built anew, calls for what the old one held are ignored.
func (h Held) Done(err error) { h.held.Done(err) }

// Permanent marks an error that trying again cannot mend, such as a malformed record. As an input's outcome, it puts
// that input in the dead letters, and the rest of its tree goes on. Permanent(nil) is nil.
func Permanent(err error) error { return engine.Permanent(err) }

// Unavailable marks an outage, or a set-up that an operator must mend. The runtime shows it as the task's problem,
// waits, and tries again for as long as it takes; nothing is dead-lettered. When Execute returns it, the same input
// is executed again, and later ones wait. Unavailable(nil) is nil.
func Unavailable(err error) error { return engine.Unavailable(err) }

// IsPermanent reports whether err, or an error that it wraps, came from [Permanent]. The outermost mark counts.
func IsPermanent(err error) bool { return engine.IsPermanent(err) }

// IsUnavailable reports whether err, or an error that it wraps, came from [Unavailable]. The outermost mark counts.
func IsUnavailable(err error) bool { return engine.IsUnavailable(err) }
