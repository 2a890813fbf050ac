// Package kafka is a spout that reads Kafka topics as a consumer group. It needs cgo: librdkafka keeps the group and the
// offsets. The records are fetched with franz-go, unless a property needs librdkafka for that too.
//
// A partition's offset is committed only up to its oldest record that is not yet acked, so a crash repeats records and
// never skips one. The spout stays in its group under back-pressure of any length, in bounded memory. It rides out
// absent brokers, missing topics and refused credentials, and shows each as a problem in the task's status. It notices
// a topic that was deleted and created again, and reads the new one from its beginning. After an unclean election it
// goes on from where the logs diverge.
//
// Each task sets the gauge "lag": how many offsets of its partitions the group has not committed. The gauge
// "unread" has those of them that Next has not returned yet. If retention or a
// truncation removes records, it logs a warning and counts their offsets in the counter "lost_records".
//
// See [Spout] and [Config]. [ReadProperties] takes the settings from a Java client's file. [Offsets] shows a group's
// offsets, and [SetOffsets] moves them.
package kafka

// A task has two halves, each with a client of its own, so that neither ever waits for the other:
//
//   - The member (member.go) has its own goroutine and fetches nothing. It stays in the group (group.go), watches the
//     topics and their leaders (topics.go, identity.go, leaders.go), gives each partition a position (position.go, by
//     the one rule in start.go) and commits (commit.go, metadata.go).
//   - The reader (reader.go) runs inside Next and belongs to no group. It takes batches from a fetcher (fetcher.go),
//     which is franz-go's (franz.go) or librdkafka's (poll.go). Under back-pressure the fetcher's queue fills, and it stops.
//
// The member tells the reader what to read in a plan, which is a set of leases (lease.go). A lease is one tenure of one
// partition, and tracks which of its records are in flight (tracker.go). When a fetch from its position fails, the
// reader leaves a fault on the lease, and the member moves the position if it must and clears the fault.
//
// In a topology with state the member is resumed (resume.go): it stays out of the group, and starts a fixed share of
// the partitions from the checkpoint (marks.go). Event time asks which of them are caught up (caughtup.go).
