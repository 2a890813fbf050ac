// Package engine runs the tasks of one worker. A topology that runs alone is a worker with no peers.
//
// # Goroutines
//
//   - Each task has one, which owns the task's bolt or its slab of trees (bolt.go, spout.go).
//     While a bolt's rests, a chained sender may stand in for it (bolt_chain.go).
//   - Each spout task has a second, which calls Next and fills a ring (spout_reader.go).
//   - Two serve the dead letters: one writes those of all tasks, and one follows the checkpoints (deadletter_store.go).
//   - The caller of Worker.Run waits for the tasks, and reports those that are stuck (worker.go).
//   - The transport lends two for each peer: one takes frames from it and one hands frames to it (peer.go).
//
// A task waits in one place, on its wake channel. Whoever has something for it puts that in a mailbox or raises a
// flag, and then wakes it. Between two tuples it looks at one atomic word, to see whether a flag is up.
//
// # Markers
//
// Flows, barriers and watermarks travel behind their sender's data. A worker merges them once for each receiving
// component, and the bolts get only the merged ones (marker_junction.go).
//
// # Why it cannot deadlock
//
// No send blocks. A batch always goes into its receiver's inbox or its peer's queue, even past the receiver's credit;
// the sender then waits, between tuples, until the credit is back (send_credit.go). So a peer's reader never waits for a
// task, acks never wait for data, and tasks wait only for tasks further down a graph that has no cycles.
//
// # Why nothing is lost
//
// A spout keeps each root until its tree is complete or its dead letter is on disk. A tuple can vanish only with a
// stream between workers or with a bolt that is rebuilt. The first is announced to the spouts, which replay all that
// they have pending (peer.go); the second fails what it held (bolt_hold.go).
//
// A checkpointed topology replays no roots, and its trees only bound what is pending. A call that fails is undone
// (bolt_undo.go, send_journal.go), and its input is parked for another try (bolt_retry.go). At a barrier each earlier input is in the
// state, sent on, in the dead letters, or parked and in the checkpoint as such (checkpoint_parked.go). A bolt that cannot undo
// a call passes no barrier, and ends the worker (checkpoint_attempt.go). Watermarks wait for held and parked inputs (time_bolt.go).
//
// # Metrics
//
// A task counts in plain fields, and publishes them to its meter once a batch (metrics.go). It reads the clock when it
// starts and stops waiting, and around a run of calls (metrics_execute.go). What is pending is timed in runs too (metrics_ages.go).
//
// # Locks
//
// A Peer's lock may be held while a gate's, an inbox's or a mailbox's is taken, and a junction's while an inbox's is.
// Reports take an inbox's or a meter's under that of the Meters, and a Histogram's under its meter's. No other two are
// held together, a bolt's baton apart: senders only try for that, so nobody waits for it but the bolt's own goroutine,
// which then holds no other.
package engine
