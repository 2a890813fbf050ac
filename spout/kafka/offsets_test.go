//go:build services

package kafka_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topo/topo/spout/kafka"
)

func TestSpoutStartsAtTheOffsetsThatWereSet(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f := onSharedBroker(t, 2)
		noon := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
		client := f.producer()
		for i, v := range numbered("v", 6) {
			f.send(client, &kgo.Record{Partition: int32(i % 2), Value: []byte(v), Timestamp: noon.Add(time.Duration(i) * time.Hour)})
		}
		cfg := f.config()
		cfg.Start = kafka.Latest // which a group with offsets takes no notice of
		for _, c := range []struct {
			seek kafka.Seek
			want []string
		}{
			{kafka.Seek{To: kafka.At(noon.Add(5 * time.Hour))}, []string{"v5"}},
			{kafka.Seek{To: kafka.Earliest}, numbered("v", 6)},
			{kafka.Seek{Offsets: []kafka.Offset{{Topic: f.topic, Partition: 0, Offset: 1}}}, []string{"v2", "v4"}},
			{kafka.Seek{To: kafka.Earliest, DryRun: true}, nil},
		} {
			must(kafka.SetOffsets(t.Context(), cfg, c.seek))
			f.once(cfg, setup{}).wantExactly(c.want...)
		}
	})
}

func TestSetOffsetsChecksAllBeforeItMovesAny(t *testing.T) {
	f := onSharedBroker(t, 3)
	f.produce(3, numbered("v", 30)...)
	f.expire(4)
	must(kafka.SetOffsets(t.Context(), f.config(), kafka.Seek{To: kafka.Latest}))
	at := func(partition int32, offset int64) kafka.Offset {
		return kafka.Offset{Topic: f.topic, Partition: partition, Offset: offset}
	}
	_, err := kafka.SetOffsets(t.Context(), f.config(), kafka.Seek{Offsets: []kafka.Offset{
		at(0, 3), at(1, 11), at(2, 5), at(2, 6), at(3, 0), {Topic: "other"},
	}})
	wantError(t, err, "no longer has offset 3: give 4", "ends at offset 10, before 11", "both offset 5 and offset 6",
		"partitions are 0 to 2", `"other" is not among`)
	want := []kafka.GroupOffset{
		{Topic: f.topic, Partition: 0, Committed: 10, Earliest: 4, Latest: 10},
		{Topic: f.topic, Partition: 1, Committed: 10, Latest: 10},
		{Topic: f.topic, Partition: 2, Committed: 10, Latest: 10},
	}
	if got := must(kafka.Offsets(t.Context(), f.config())); !slices.Equal(got, want) {
		t.Errorf("the positions are %v, want %v", got, want)
	}
}

func TestSetOffsetsRefusesAnIdleLiveGroup(t *testing.T) {
	f := onSharedBroker(t, 1)
	cfg := longSession(f.config())
	r := f.start(cfg, setup{})
	r.await(f.produce(1, "a", "b")...)
	f.awaitOffsets(2)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, err := kafka.SetOffsets(ctx, cfg, kafka.Seek{To: kafka.Earliest})
	wantError(t, err, "has live members", "stop the topology")
	f.awaitOffsets(2)
	r.drain()
	must(kafka.SetOffsets(ctx, cfg, kafka.Seek{To: kafka.Earliest}))
	f.awaitOffsets(0)
}

func TestSetOffsetsOutwaitsAKilledMember(t *testing.T) {
	f := onSharedBroker(t, 1)
	cfg := f.config()
	cfg.Properties["session.timeout.ms"] = "8000"
	f.produce(1, "before the start")
	f.crash(cfg)
	members := 0
	must(kafka.SetOffsets(t.Context(), cfg, kafka.Seek{OnMembers: func(n int, _ time.Duration) { members = n }}))
	if members != 1 {
		t.Errorf("it waited for %d members, want the killed one", members)
	}
	f.awaitOffsets(0)
}

func TestSetOffsetsSeesTheMembersOfTheConsumerProtocol(t *testing.T) {
	onBothFetchers(t, func(t *testing.T) {
		f := onSharedBroker(t, 1)
		cfg := f.config()
		cfg.Properties["group.protocol"] = "consumer"
		f.start(cfg, setup{}).await(f.produce(1, "a")...)
		seen := 0
		must(kafka.SetOffsets(t.Context(), cfg, kafka.Seek{DryRun: true, OnMembers: func(n int, _ time.Duration) { seen = n }}))
		if seen != 1 {
			t.Errorf("%d members are seen, want 1", seen)
		}
	})
}
