package main

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/topo/topo/internal/test/bench/probe"
)

// readKafka divides the partitions among its loops. They join no group, and track and commit nothing.
func readKafka() error {
	report.Connect()
	loops, ctx := errgroup.WithContext(context.Background())
	for first := range *parallelism {
		share := map[int32]kgo.Offset{}
		for p := first; p < *partitions; p += *parallelism {
			share[int32(p)] = kgo.NewOffset().At(*offset)
		}
		loops.Go(func() error { return poll(ctx, share) })
	}
	return loops.Wait()
}

func poll(ctx context.Context, share map[int32]kgo.Offset) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(*brokers), kgo.FetchMaxBytes(4<<20),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{*topic: share}))
	if err != nil {
		return err
	}
	defer client.Close()
	var event probe.Event
	var tally probe.Tally
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for r := range fetches.RecordsAll() {
			if err := event.Parse(r.Value); err != nil {
				return err
			}
			tally.Count(report, event.Digest())
		}
		tally.Publish(report)
	}
}
