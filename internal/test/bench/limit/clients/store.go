package main

import (
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/topo/topo/internal/test/bench/pipeline"
	"github.com/topo/topo/logs"
	"github.com/topo/topo/topology"
)

// writers is the number of batches in flight at a parallelism of 1.
const writers = 4

// runPipeline runs the log pipeline to the end of its topic.
func runPipeline() error {
	t, _, err := pipeline.Load(*config, (*logs.Source).ReadOnce)
	if err != nil {
		return err
	}
	return topology.Run(context.Background(), t)
}

// inTurn lists the first batch of each destination, then the second of each, and so on.
func inTurn[B any](destinations [][]B) (batches []B) {
	for i, more := 0, true; more; i++ {
		more = false
		for _, own := range destinations {
			if i < len(own) {
				batches, more = append(batches, own[i]), true
			}
		}
	}
	return batches
}

// replay is the timed loop. write returns how many records it has stored. Unless that fails, replay never returns.
func replay[B any](destinations [][]B, write func(context.Context, B) (int, error)) error {
	runtime.GC()
	report.Connect()
	writes, ctx := errgroup.WithContext(context.Background())
	writes.SetLimit(writers * *parallelism)
	for _, batch := range inTurn(destinations) {
		writes.Go(func() error {
			n, err := write(ctx, batch)
			if err == nil {
				report.Received.Add(int64(n))
			}
			return err
		})
	}
	if err := writes.Wait(); err != nil {
		return err
	}
	select {} // the probe exits when the driver hangs up
}
