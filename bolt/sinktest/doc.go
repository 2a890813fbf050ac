// Package sinktest is a conformance suite for sinks. Topo's own sinks pass it, and it can test yours, from any module.
//
// The suite checks one guarantee: a tuple is acked only after its record is in the store or in the dead-letter queue,
// and the record is then there exactly once. It runs real topologies against the real store, injects faults, and
// compares the spout's acks with the store's contents. The store may be a server, a database handle or a file.
//
// # Writing a sink
//
// [bolt.Batch] does the batching, acking and retrying. You supply a [bolt.Writer], which stores one batch and
// classifies each failure. This writer stores each note as a file:
//
//	type note struct{ Name, Text string }
//
//	type folderWriter struct{ dir string }
//
//	func (w folderWriter) Write(_ context.Context, notes []note) error {
//		for _, n := range notes {
//			if !filepath.IsLocal(n.Name) {
//				return topology.Permanent(fmt.Errorf("illegal name %q", n.Name))
//			}
//			if err := os.WriteFile(filepath.Join(w.dir, n.Name), []byte(n.Text), 0o600); err != nil {
//				return topology.Unavailable(err)
//			}
//		}
//		return nil
//	}
//
// After a [topology.Unavailable] error the batch waits and is written again. After a [topology.Permanent] error the
// batch is halved until the rejected record is alone, and only that record becomes a dead letter. Either way a note may
// be written twice, so the write must be idempotent. Here the second write replaces the same file.
//
// # Testing it
//
// Describe the sink and its store as a [Sink], and pass a constructor to [Run]:
//
//	func TestFolder(t *testing.T) {
//		sinktest.Run(t, func(t *testing.T) sinktest.Sink[note] {
//			dir := t.TempDir()
//			open := func(context.Context, topology.Task) (folderWriter, error) { return folderWriter{dir}, nil }
//			return sinktest.Sink[note]{
//				Value: func(r sinktest.Record) note { return note{Name: strconv.Itoa(r.ID)} },
//				Add: func(topo *topology.Topology, in topology.Input[note]) {
//					cfg := bolt.BatchConfig[note]{FlushAfter: sinktest.FlushAfter}
//					topology.AddBolt(topo, "sink", in, bolt.Batch(cfg, open))
//				},
//				Stored: func(int) []int { /* list the files, and return their numbers */ },
//				Outage: func() (end func()) { /* move the folder away; end moves it back */ },
//			}
//		})
//	}
//
// The complete test, with a rejected record, is folder_test.go in this package's source. For a store behind a TCP
// address, [Proxy] supplies the outage.
//
// # The cases
//
//   - Ack after write: an outage that begins at the moment of an ack finds the acked records in the store.
//   - Outage: records wait, the status shows a problem, nothing is acked early, and writing resumes by itself.
//   - Rejected record: it becomes one dead letter, and the rest of its batch is stored. This needs [Sink.RejectReason].
//   - Out-of-order acks: a blocked destination does not delay another. This needs [Sink.Block].
//   - Drain: everything that the sink holds is stored and acked before the topology ends.
//   - Drain in an outage: the drain fails at its deadline, and the next run stores the unacked records.
//
// A case stops at the sink's first mistake, and names it.
package sinktest
