package intaketest

import (
	"context"
	"log/slog"
	"net"
	"testing"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/spout/listen"
	"github.com/topo/topo/topology"
)

// Benchmark measures a spout and a sink that discards, under one sender that waits for each answer. The function that
// sender returns sends one batch, of so many values.
func Benchmark[T, ID any](b *testing.B, spout func(listen.Config) topology.SpoutFactory[T, ID], addr string, values int,
	sender func(net.Conn) func() Answer,
) {
	t := topology.New("bench", topology.DataDir(b.TempDir()), topology.Logger(slog.New(slog.DiscardHandler)))
	discard := bolt.Sink(func(*topology.Context, T) error { return nil })
	topology.AddBolt(t, "sink", topology.AddSpout(t, "in", spout(listen.Config{Addr: addr})).Shuffle(), discard)
	ctx, drain := context.WithCancel(b.Context())
	ended := make(chan error)
	go func() { ended <- topology.Run(ctx, t) }()
	defer func() {
		drain()
		if err := <-ended; err != nil {
			b.Error(err)
		}
	}()

	var conn net.Conn
	poll.Until(b, "the spout listens", func() bool {
		conn, _ = net.Dial("tcp", addr)
		return conn != nil
	})
	defer conn.Close()
	send := sender(conn)
	b.ReportAllocs()
	for b.Loop() {
		if answer := send(); answer != Stored {
			b.Fatal(answer)
		}
	}
	b.ReportMetric(float64(b.N*values)/b.Elapsed().Seconds(), "values/s")
}
