//go:build services

package main

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

func TestEachRecordIsOneRowOfItsSystemsTableOrADeadLetter(t *testing.T) {
	t.Chdir(t.TempDir())
	ctx, cancel := context.WithTimeout(t.Context(), testserver.Patience)
	defer cancel()
	topic := testserver.NewTopic(t, 3)

	want := map[string][]string{}
	var records []*kgo.Record
	for i := range 3000 {
		system, message := fmt.Sprint(topic.Name, i%2), fmt.Sprintf("订单 %04d", i/4) // each message comes twice
		want["log_"+system] = append(want["log_"+system], "INFO "+message)
		records = append(records, kgo.StringRecord(fmt.Sprintf(`{"system": %q, "level": "INFO", "message": %q}`, system, message)))
	}
	bad := []string{`{"system": "cut`, `{"message": "no system"}`, `{"system": "hbase:meta"}`, ""}
	for _, text := range bad {
		records = append(records, kgo.StringRecord(text))
	}
	if err := topic.Send(records...); err != nil {
		t.Fatal(err)
	}

	store := hbase.Config{ZooKeeper: testserver.ZooKeeperAddr}
	for _, group := range []string{topic.Name, topic.Name + "-again"} { // the second run replays everything
		job := build(kafka.Config{Brokers: testserver.KafkaAddr, Topics: []string{topic.Name}, Group: group, StopAtEnd: true}, store)
		if err := topology.Run(ctx, job); err != nil {
			t.Fatal(err)
		}
		var dead uint64
		for _, task := range job.Status() {
			dead += task.GetDeadLettered()
		}
		if dead != uint64(len(bad)) {
			t.Errorf("%d dead letters, want %d", dead, len(bad))
		}
		if committed, err := topic.CommittedBy(group); err != nil || !slices.Equal(committed, topic.Ends()) {
			t.Errorf("committed %v (%v), want %v", committed, err, topic.Ends())
		}
		for table, rows := range want {
			if diff := cmp.Diff(rows, scan(t, store, table)); diff != "" {
				t.Errorf("%s (-want +got):\n%s", table, diff)
			}
		}
	}
}

// scan returns each row's level and message, sorted.
func scan(t *testing.T, store hbase.Config, table string) (rows []string) {
	client, err := hbase.Open(store, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	for row, err := range client.Scan(t.Context(), hbase.ScanSpec{Table: table}) {
		if err != nil {
			t.Fatal(err)
		}
		rows = append(rows, fmt.Sprintf("%s %s", row.Cells[0].Value, row.Cells[1].Value))
	}
	slices.Sort(rows)
	return rows
}
