// Package kafka is a spout that reads Kafka topics as a consumer group. It needs cgo, because librdkafka manages the
// group and the offsets. Records are fetched with franz-go, unless a property requires librdkafka for that too.
//
// A partition's offset is committed only up to its oldest unacked record, so a crash repeats records and never skips
// one. The spout stays in its group under back-pressure of any length, in bounded memory. It waits out unreachable
// brokers, missing topics and refused credentials, and shows each as a problem in the task's status. If a topic is
// deleted and created again, the spout reads the new topic from its beginning. After an unclean election it continues
// from the offset at which the logs diverge.
//
// Each task sets two gauges for its partitions: "lag" is the number of offsets that the group has not committed, and
// "unread" is the number that Next has not returned yet. If retention or a truncation removes records, the task logs a
// warning and adds their offsets to the counter "lost_records".
//
// See [Spout] and [Config]. [ReadProperties] takes the settings from a Java client's file. [Offsets] shows a group's
// offsets, and [SetOffsets] moves them.
package kafka

// A task has two halves, each with a client of its own, so that neither ever waits for the other:
//
//   - The member (member.go) has its own goroutine and fetches nothing. It stays in the group (group.go), watches the
//     topics and their leaders (topics.go, leaders.go), gives each partition a position (position.go, by
//     the one rule in start.go) and commits (commit.go, commit_metadata.go).
//   - The reader (reader.go) runs inside Next and belongs to no group. It takes batches from a fetcher (fetcher.go),
//     which is franz-go's (fetcher_franz.go) or librdkafka's (fetcher_poll.go). Under back-pressure the
//     fetcher's queue fills, and it stops.
//
// The member tells the reader what to read by publishing a plan, which is a set of leases (lease.go). A lease is one
// period of ownership of one partition, and tracks its records in flight (tracker.go). When a fetch fails at the
// lease's position, the reader sets a fault on the lease. The member then moves the position if necessary, and clears
// the fault.
//
// A member has one of three modes. By default the group assigns its partitions, and they start at its offsets. With
// StopAtEnd the task reads a fixed share of the partitions, and joins the group only to commit. In a topology with
// state the member is resumed (resume.go): it stays out of the group, and starts its fixed share from the checkpoint
// (checkpoint.go). For event time, the runtime asks which of those partitions are caught up (caughtup.go).
