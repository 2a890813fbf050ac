package topology

import "context"

// This file declares the methods that a bolt, a spout or a spout's id may have beside the required ones. The runtime
// finds them by asserting these interfaces, and methods.go reports near misses.

// Ticker is a [Bolt] that does periodic work. A bolt with the option [TickEvery] must implement it.
type Ticker[Out any] interface {
	// Tick is called between inputs, at the period of TickEvery. It has no input, so Stream.Emit sends unanchored
	// values. An error is reported in the task's status, and does not fail any input.
	Tick(c *Context, out Out) error
}

// Idler is a [Bolt] that wants to know when its input queue is empty, for example to write a partial batch.
type Idler[Out any] interface {
	// Idle is called when the task has executed at least one input and has no more waiting. Emits and errors are
	// treated as in Tick.
	Idle(c *Context, out Out) error
}

// Flusher is a [Bolt] that buffers values or holds inputs, and must finish them before a drain or a checkpoint.
type Flusher[Out any] interface {
	// Flush should emit what the bolt has buffered, and make sure that every held input will be done.
	//
	// It is called when the upstream spouts have stopped, after the Flush of every upstream bolt. More input can
	// follow, such as replays or the values of a rebuilt spout, and then Flush is called again. In a topology with
	// state, Flush is also called before each checkpoint if there has been input, and before the bolt is rebuilt.
	//
	// After an Unavailable error, Flush is retried. Any other error becomes the outcome of every held input.
	Flush(c *Context, out Out) error
}

// Closer is a [Spout] or a [Bolt] that has resources to release. It is the same as [io.Closer].
type Closer interface {
	// Close is the last call to an instance. It comes after a drain, when the run is aborted, or before the
	// component is rebuilt. A spout is closed after Next has returned and after its last Ack. If a drain times out,
	// some of the spout's values are never acked.
	Close() error
}

// PartwayReporter is a [Spout] that receives its values in groups, which should be emitted whole or not at all. A spout
// that is a server needs it, so that a drain does not split a request.
type PartwayReporter interface {
	// Partway reports whether Next has returned only part of a group. It is called on the goroutine of Next. While it
	// is true, a deactivation keeps calling Next. So does a drain, with a context that is already cancelled.
	Partway() bool
}

// ReplayReporter is a [Spout] whose source may not deliver unacked values again to the next run.
type ReplayReporter interface {
	// Replayable is called once, after the factory. If it returns false, the values that the spout leaves unacked
	// are reported as lost data. A spout without this method counts as replayable.
	Replayable() bool
}

// Resumer is a [Spout] that can start from a checkpoint. In a topology with [State], every spout must be a Resumer,
// and its ids must implement [Positioner].
//
// A resumed spout is acked only when a checkpoint is committed, and only for the last value of each partition. That
// ack stands for all earlier values of the partition.
type Resumer interface {
	// Resume is called once, before Next, and only in a topology with state. Its errors are treated like those of
	// the factory. saved has the Position.Next of the last processed value of each partition, whichever task read it,
	// and is nil on the very first run.
	//
	// Resume returns the partitions that this task will read, each with its starting offset. No two tasks may read
	// the same partition. A partition that appears later need not be announced. A negative offset removes a partition
	// from the checkpoint. A spout that returns nil and emits nothing leaves the checkpoint unchanged, even on the
	// very first run.
	Resume(ctx context.Context, saved map[string]int64) (map[string]int64, error)
}

// PartitionForgetter is a [Resumer] whose partitions come and go, as files do. It keeps checkpoints small.
type PartitionForgetter interface {
	// GonePartitions returns the partitions that have permanently gone since the last call, and whose values have all
	// been acked. They are removed from the checkpoint. It is called at each checkpoint, concurrently with Next.
	GonePartitions() []string
}

// CatchUpReporter is a [Spout] with [Watermarks] whose partitions can become idle: see [IdleAfter].
//
// Without this method no partition is ever idle. The task as a whole then stops holding back the event time of other
// tasks once Next has blocked for the duration of IdleAfter.
type CatchUpReporter interface {
	// CaughtUp reports whether the spout knows that Next has returned everything in the partition. It must be false
	// during a backlog or an outage. It is called several times a second, concurrently with Next, and must not block.
	CaughtUp(partition string) bool
}

// PartitionLister is a [Spout] with [Watermarks] that discovers partitions after its Resume. Event time then waits
// for a new partition even before its first value.
type PartitionLister interface {
	// TaskPartitions returns all partitions that the task reads now. It is called several times a second,
	// concurrently with Next, and must not block.
	TaskPartitions() []string
}

// Positioner is a spout's id that knows where its value lies in the source. [Position] itself is one. Checkpoints
// need positions (see [Resumer]), and a dead letter's id is derived from the position if there is one.
type Positioner interface {
	// Position returns the partition of the value, and the offset that follows the value.
	Position() Position
}

// Replacer is a [Positioner] whose partition can continue under a new name. Offsets must grow, so a truncated file,
// for example, needs a new partition name.
type Replacer interface {
	// Replaces returns the name that this task last used for the partition, or "". At the first value under the new
	// name, the old name is removed from the checkpoint, and the new one inherits its event time.
	Replaces() string
}

// Noter is a [Positioner] that saves more than an offset, such as the version of the log that the offset belongs to.
// Resume reads the notes back with [SavedNotes].
type Noter interface {
	// Note returns the text to save. The checkpoint keeps the note of each partition's last value, until Resume gives
	// that partition another offset.
	Note() string
}

// StableNamer is a [Positioner] whose partition name can differ between runs, for example with and without state.
// The ids of dead letters are then derived from the stable name, so that they stay the same.
type StableNamer interface {
	// StableName returns a name for the partition that is the same in every run, or "" to use Position.Partition.
	// It is called when a value's partition differs from that of the previous value.
	StableName() string
}
