package kafka_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/topo/topo/spout/kafka"
)

func (f *fixture) scan(logs []kafka.Log) (values []string) {
	f.t.Helper()
	err := kafka.Scan(f.t.Context(), f.config(), logs, func(i int, records []kafka.Record) error {
		for _, r := range records {
			if r.Partition != logs[i].Partition {
				return fmt.Errorf("a record of partition %d comes as one of %d", r.Partition, logs[i].Partition)
			}
			values = append(values, string(r.Value))
		}
		return nil
	})
	if err != nil {
		f.t.Fatal(err)
	}
	return values
}

func TestScanReadsWhatTheLogsHeldAndMovesNoGroup(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		c := onThreeBrokers(t)
		want := c.produce(2, numbered("v", 3000)...)
		logs := must(kafka.Logs(t.Context(), c.config()))
		c.produce(2, "later", "later")
		if err := c.cluster.DeleteRecords(c.topic, 0, 1); err != nil {
			t.Fatal(err)
		}

		got := c.scan(logs)
		if want = want[1:]; !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			t.Errorf("got %d records, want %d", len(got), len(want))
		}
		if now := must(kafka.Logs(t.Context(), c.config())); logs[0].Earliest != 1 || now[0].Committed != -1 {
			t.Errorf("the logs were %+v and are %+v", logs, now)
		}
	})
}

func TestCommitsKeepWhereTheGroupBeganAndWhatItLost(t *testing.T) {
	c := onThreeBrokers(t)
	grow := func(earliest int64) {
		c.produce(1, numbered("v", 10)...)
		if err := c.cluster.DeleteRecords(c.topic, 0, earliest); err != nil {
			t.Fatal(err)
		}
	}
	want := func(first int64, removed ...kafka.Range) {
		t.Helper()
		if log := must(kafka.Logs(t.Context(), c.config()))[0]; log.First != first || !slices.Equal(log.Removed, removed) {
			t.Fatalf("got %+v, want the first offset %d and %v removed", log, first, removed)
		}
	}
	grow(3)
	want(-1)
	c.once(c.config(), setup{})
	want(3)
	grow(14)
	want(3, kafka.Range{From: 10, To: 14})
	c.once(c.config(), setup{})
	grow(25)
	must(kafka.SetOffsets(t.Context(), c.config(), kafka.Seek{To: kafka.Latest}))
	c.once(c.config(), setup{})
	want(3, kafka.Range{From: 10, To: 14}, kafka.Range{From: 20, To: 25})
}
