package main

import (
	"context"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/topology"
)

var counts = topology.NewState[int64, int]("counts")

// tally is a journal with state. It counts the numbers by their remainder of 7, and enters each with its count, which
// is n/7+1 unless the mode is "double". The file STARTS has each number at which the spout was resumed.
func tally(mode string) *topology.Topology {
	settings := []topology.Setting{topology.CheckpointEvery(200 * time.Millisecond), topology.DrainTimeout(2 * time.Minute)}
	if mode == "relative" {
		settings = append(settings, topology.Checkpoints("state"))
	}
	if mode == "converted" {
		settings = append(settings, topology.Convert(func(n int) float64 { return float64(n) }))
	}
	t := topology.New("tally", settings...)
	numbers := topology.AddSpout(t, "numbers", func(context.Context, topology.Task) (*naturals, error) {
		return new(naturals), nil
	})
	byRest := topology.Fields(numbers, func(n int64) int64 { return n % 7 })
	switch mode {
	case "float", "converted":
		addCounter(t, byRest, "sink", topology.NewState[int64, float64]("counts"), mode)
	case "stateless":
		topology.AddBolt(t, "sink", byRest, bolt.Sink(func(*topology.Context, int64) error { return nil }))
	case "twice":
		addCounter(t, byRest, "again", counts, mode)
		fallthrough
	default:
		addCounter(t, byRest, "sink", counts, mode)
	}
	return t
}

func addCounter[N int | float64](
	t *topology.Topology, in topology.Input[int64], name string, counts topology.State[int64, N], mode string,
) {
	topology.AddBolt(t, name, in, bolt.Sink(func(c *topology.Context, n int64) error {
		for mode == "hang" && n == 20 {
			time.Sleep(time.Hour)
		}
		count := counts.Update(c, n%7)
		*count++
		if mode == "double" {
			*count++
		}
		if name != "sink" {
			return nil
		}
		return enter("JOURNAL", n, *count, mode)
	}), topology.Keep(counts), topology.Tasks(2))
}

type naturals struct{ next int64 }

func (s *naturals) Resume(_ context.Context, saved map[string]int64) (map[string]int64, error) {
	s.next = saved["all"]
	return map[string]int64{"all": s.next}, enter("STARTS", s.next)
}

func (s *naturals) Next(ctx context.Context) (int64, topology.Position, error) {
	select {
	case <-time.After(10 * time.Millisecond):
		s.next++
		return s.next - 1, topology.Position{Partition: "all", Next: s.next}, nil
	case <-ctx.Done():
		return 0, topology.Position{}, ctx.Err()
	}
}

func (*naturals) Ack(topology.Position) {}
