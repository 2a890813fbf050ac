// Package deadletter stores, on the local disk, the tuples that a topology gave up on, and lets them be replayed.
// docs/reference/stored-formats.md has the bytes.
//
// # The store
//
// A store is a folder of append-only segment files, which any number of processes share. A Writer appends only to
// segments that it has created. To remove letters, a process replaces their segment with a filtered copy (rewrite.go);
// the segment's Writer notices at its next Append, and starts a new one. A process holds a lock on the folder while it
// appends or replaces. Readers take no lock.
//
// A letter moves through up to three folders:
//
//	Dir          stored: it waits for an operator
//	QueueDir     queued by Enqueue: it waits for a worker to replay it
//	ReplayedDir  replayed: it is kept for as long as a restore could undo the replay
//
// # Records and letters
//
// One letter can have several records, and readers count it once. If the same input fails again, the new record has
// the same id, because the id is derived from the input (id.go). Every move between folders or hosts writes before it
// deletes, so a crash can leave two copies of one record. A random nonce in each record tells the two cases apart: a
// second copy is dropped, but a letter that has failed again after its replay is kept.
//
// # Claims
//
// A worker replays the queue one segment at a time. It claims a segment by locking the file, so the claim ends if the
// worker dies. The letters stay in the segment until the worker releases the claim, and only those that are done are
// then removed (claim.go). Purges and hand-overs take the same claims, so they never touch a segment that is being
// replayed.
//
// # Stamps and restores
//
// A topology with state goes back to a checkpoint when it restores, and reads its sources again from there. Its dead
// letters must go back too, or an input would count both in the state and as a letter, or in neither. So a letter is
// stamped when it is written and when it is replayed. A Stamp is a Moment, the time between two barriers, on a
// Timeline, the history of one state. Each restore adds a Gap to the timeline, which covers the moments from the
// restored checkpoint up to the restore (timeline.go). Settle then applies two rules (restore.go):
//
//   - A letter that was written in a gap is void, because its input will be read again. It is deleted.
//   - A letter that was replayed in a gap has lost its effect on the state. It returns to the queue.
//
// For example, a restore of checkpoint 5 deletes the letters written after barrier 5, and queues again those replayed
// after it. ForgetReplayed deletes a replayed letter once the oldest kept checkpoint has its effect. A letter without
// stamps, from a topology without state, is never undone.
//
// # The backup
//
// A topology with a checkpoint store keeps a copy of each host's folder there. The folder is the original: Backup.Sync
// uploads the bytes that were appended, as objects called pieces, and deletes the pieces of replaced segments
// (backup.go, piece.go). The copy has three uses:
//
//   - When a host is lost, another host adopts its letters, and leaves a list of them. If the lost host returns, it
//     deletes the listed letters from its own folder (adopt.go).
//   - A restore publishes its timeline there, so hosts that have letters but no worker can settle too.
//   - A savepoint reads the letters of all hosts from it (savepoint.go).
//
// Hosts that are both up also pass whole segments to each other directly (move.go).
package deadletter
