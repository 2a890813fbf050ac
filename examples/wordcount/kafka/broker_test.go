//go:build services

package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

// A screen keeps the last total that is printed for each word. It refuses one line, which restores a checkpoint.
type screen struct {
	totals  map[string]int
	refused bool
}

func (s *screen) Write(line []byte) (int, error) {
	if !s.refused {
		s.refused = true
		return 0, errors.New("a passing failure")
	}
	var c Count
	_, err := fmt.Sscanf(string(line), "%q %d", &c.Word, &c.N)
	s.totals[c.Word] = c.N
	return len(line), err
}

func TestTotalsOutlastRestoresAndRestartsOnTheBroker(t *testing.T) {
	t.Chdir(t.TempDir())
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	topic := testserver.UniqueName(t)
	client, err := kgo.NewClient(kgo.SeedBrokers(testserver.KafkaAddr), kgo.DefaultProduceTopic(topic),
		kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.MetadataMinAge(100*time.Millisecond), kgo.UnknownTopicRetries(-1))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	create := kmsg.NewPtrCreateTopicsRequest()
	create.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: topic, NumPartitions: 3, ReplicationFactor: 1}}
	if reply, err := create.RequestWith(ctx, client); err != nil || reply.Topics[0].ErrorCode != 0 {
		t.Fatalf("creating the topic: %+v, %v", reply, err)
	}

	source := kafka.Config{Brokers: testserver.KafkaAddr, Topics: []string{topic}, Group: topic, StopAtEnd: true}
	want := map[string]int{}
	for run := range 2 {
		var records []*kgo.Record
		for i := range 2000 {
			line := fmt.Sprintf("all w%d w%d", i%7, i%100)
			for word := range strings.FieldsSeq(line) {
				want[word]++
			}
			records = append(records, kgo.StringRecord(line))
		}
		if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
			t.Fatal(err)
		}
		printed := &screen{totals: map[string]int{}}
		if err := topology.Run(ctx, wordCount(source, printed)); err != nil {
			t.Fatal(err)
		}
		if !maps.Equal(printed.totals, want) {
			t.Fatalf("run %d printed %v, want %v", run, printed.totals, want)
		}
	}
}
