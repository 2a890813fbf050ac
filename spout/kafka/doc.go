// Package kafka is a spout that reads Kafka topics as a consumer group. It needs cgo: the client is librdkafka.
//
// A partition's offset is committed only up to its oldest record that is not yet acked, so a crash repeats records and
// never skips one. The spout stays in its group under back-pressure of any length, in bounded memory. It rides out
// absent brokers, missing topics and refused credentials, and shows each as a problem in the task's status. It notices
// a topic that was deleted and created again, and reads the new one from its beginning.
//
// Each task sets the gauge "lag": how many offsets of its partitions the group has not committed. If retention removes
// records before they are read, it logs a warning and counts their offsets in the counter "lost_records".
//
// See [Spout] and [Config]. [ReadProperties] takes the settings from a Java client's file. [Offsets] shows a group's
// offsets, and [SetOffsets] moves them.
package kafka

// A task has two Kafka clients, so that neither job ever waits for the other:
//
//   - The member (member.go) has its own goroutine and fetches nothing. It stays in the group, watches the topics
//     (topics.go), decides where each partition starts (position.go, baseline.go) and commits (commit.go).
//   - The reader (reader.go) runs inside Next and belongs to no group. Under back-pressure it is simply not polled, and
//     librdkafka stops fetching once its queue is full.
//
// The member tells the reader what to read in a plan, which is a set of leases (lease.go). A lease is one tenure of one
// partition, and tracks which of its records are in flight (tracker.go). Ack touches only the lease.
//
// In a topology with state the member is resumed (resume.go): it stays out of the group, and starts a fixed share of
// the partitions from the checkpoint.
