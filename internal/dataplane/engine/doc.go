// Package engine runs the spout and bolt tasks of one worker. A standalone topology is a worker with no peers.
//
// # Files
//
// The generic hot path shares unexported state, so the engine is one package. A file's prefix says which part it is:
//
//	graph*        the declared components and streams, and the placement of their tasks
//	worker*       starting, draining and stopping the tasks; start reading here
//	task*         what spout tasks and bolt tasks share
//	spout*        reading a source, and keeping each root until its tree is complete
//	bolt*         executing inputs, and holding, undoing and retrying them; state and timers
//	send_*        from Emit to the receiver's inbox: numbering, groupings, batches, credit, and acks on the way back
//	marker_*      merging the markers of many senders
//	peer*         frames and sessions between workers
//	checkpoint_*  barriers, source positions and restores
//	time_*        event time and watermarks
//	deadletter*   making, storing and replaying dead letters
//	error*        permanent errors, outages and network errors
//	metrics*      the tasks' reports
//	watchdog*     finding calls that do not return
//
// # Where a failed tuple is retried
//
// finishInput (bolt_execute.go) handles an Unavailable error from Execute: the whole task backs off, and executes the same
// input again (bolt_instance.go). Every other outcome, and that of every held input, goes to applyOutcome (bolt_retry.go).
// After a permanent error the bolt makes a dead letter at once (deadletter_group.go). The rest depends on the delivery mode.
//
// Without state, delivery is at least once. The bolt fails the input's trees, and the spout emits the root again after a
// back-off, or makes the dead letter after the last try (spout_retry.go). The bolt parks the input and retries it itself
// only after a network error, or in an outage if the input has no root.
//
// With state, the topology is checkpointed, and no root is replayed: tuple trees serve only to limit the pending roots.
// The failed call's writes and emits are undone (bolt_undo.go, send_journal.go). The bolt parks the input for another
// try, or makes the dead letter after the last (bolt_retry.go). If the call cannot be undone, the worker ends with a
// RestoreError (checkpoint_attempt.go).
//
// # Goroutines
//
//   - Each task has a goroutine, which owns the task's bolt or its slab of trees (bolt.go, spout.go). While a bolt's
//     goroutine waits for input, a chained sender may run the bolt instead (bolt_chain.go).
//   - Each spout task has a second goroutine, which calls Next and fills a ring (spout_reader.go).
//   - One goroutine writes the dead letters of all tasks, and another follows the checkpoints (deadletter_store.go).
//   - The caller of Worker.Run waits for the tasks, and reports stuck tasks (watchdog.go).
//   - The transport has two goroutines for each peer, which call Outgoing and Incoming (peer.go).
//
// A task waits on its wake channel. To give it work, another goroutine fills its inbox or mailbox, or raises a flag, and
// then wakes it. Between two tuples a task loads one atomic word, to see whether a flag is raised.
//
// # Markers
//
// Flows, barriers and watermarks are markers: they travel behind their sender's data. A worker merges them once for each
// receiving component, and the bolts get only the merged markers (marker_junction.go).
//
// # Why it cannot deadlock
//
// No send blocks. A batch always goes into its receiver's inbox or its peer's queue, even past the receiver's credit.
// The sender then waits, between tuples, until the credit is back (send_credit.go). So a peer's reader never waits for a
// task, acks never wait for data, and tasks wait only for tasks downstream in a graph that has no cycles.
//
// # Why nothing is lost
//
// A spout keeps each root until its tree is complete or its dead letter is on disk. A tuple can vanish in only two ways.
// If a stream between workers breaks, the spouts are told, and replay all their pending roots (peer.go). If a bolt is
// rebuilt, the inputs that it held are failed (bolt_hold.go).
//
// At a barrier, each earlier input is in the state, sent downstream, in the dead letters, or saved in the checkpoint as a
// parked input (checkpoint_parked.go). A bolt that cannot undo a call passes no barrier. Watermarks wait for held and
// parked inputs (time_bolt.go).
//
// # Metrics
//
// A task counts in plain fields, and publishes them to its meter once a batch (metrics.go). It reads the clock when it
// starts and stops waiting, and around a run of calls (metrics_execute.go). Pending items are timed in runs too
// (metrics_ages.go).
//
// # Lock order
//
//   - A Peer's lock comes before the lock of a gate, an inbox or a mailbox.
//   - A junction's lock comes before an inbox's.
//   - The lock of the Meters comes before an inbox's or a meter's, and a meter's before a Histogram's.
//
// No other two locks are held together, except for a bolt's runLock. Senders only ever try that lock, so the only
// goroutine that waits for it is the bolt's own, which holds no other lock at that time.
package engine
