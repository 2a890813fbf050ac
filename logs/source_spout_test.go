package logs

import (
	"context"
	"io"
	"slices"
	"strconv"
	"testing"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/source"
	"github.com/topo/topo/topology"
)

// numbers gives those below end, only in batches. The last batch comes with io.EOF.
type numbers struct {
	topology.Spout[int, int] // nil, so that Next and Ack panic
	next, end                int
	acked                    []int
}

func (s *numbers) NextBatch(_ context.Context, values, ids []int) (n int, err error) {
	for ; n < len(values) && s.next < s.end; n, s.next = n+1, s.next+1 {
		values[n], ids[n] = s.next, s.next
	}
	if s.next == s.end {
		err = io.EOF
	}
	return n, err
}

func (s *numbers) AckBatch(ids []int) { s.acked = append(s.acked, ids...) }

func TestASourcePassesOnItsConnectorsBatches(t *testing.T) {
	connector, topo := &numbers{end: 1000}, newTopology(t.TempDir())
	records := topology.AddSpout(topo, "in", asRecords(
		func(*source.Source, topology.Task, bool) (c source.Connection[int, int], _ error) {
			c.Spout = func(context.Context, topology.Task) (topology.Spout[int, int], error) { return connector, nil }
			c.ToRecord = func(n int) record.Record { return record.Record{ID: strconv.Itoa(n)} }
			return c, nil
		}, nil, false))
	var got []string
	topology.AddBolt(topo, "out", records.Shuffle(), bolt.Sink(func(_ *topology.Context, r Record) error {
		got = append(got, r.ID)
		return nil
	}))
	run(t, topo)
	slices.Sort(connector.acked)
	if len(got) != connector.end || len(connector.acked) != connector.end {
		t.Fatalf("%d records and %d acks", len(got), len(connector.acked))
	}
	for n := range connector.end {
		if got[n] != strconv.Itoa(n) || connector.acked[n] != n {
			t.Fatalf("record %d is %q, and that ack is of %d", n, got[n], connector.acked[n])
		}
	}
}

// partitioned is a connector that is caught up on the first of its two partitions.
type partitioned struct{ topology.Spout[int, int] }

func (partitioned) TaskPartitions() []string       { return []string{"a", "b"} }
func (partitioned) CaughtUp(partition string) bool { return partition == "a" }

func TestASourcePassesOnWhatItsConnectorKnowsOfPartitions(t *testing.T) {
	s := &recordSpout[int, int]{spout: partitioned{}}
	if names := s.TaskPartitions(); !slices.Equal(names, []string{"a", "b"}) || !s.CaughtUp("a") || s.CaughtUp("b") {
		t.Errorf("it has the partitions %q, and is caught up on a: %v, on b: %v", names, s.CaughtUp("a"), s.CaughtUp("b"))
	}
}
