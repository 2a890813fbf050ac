//go:build services

package kafka

import (
	"context"
	"fmt"
	"io"
	"syscall"
	"testing"
	"time"

	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

// BenchmarkWrite runs a topology that writes keyed records of 210 bytes with the default settings. Its cpu-ns/op
// includes librdkafka's threads, which Go's profiler does not see into.
func BenchmarkWrite(b *testing.B) {
	for name, headers := range map[string][]Header{
		"plain":   nil,
		"headers": {{Key: "id", Value: noise(32)}, {Key: "system", Value: []byte("shop")}},
	} {
		b.Run(name, func(b *testing.B) {
			cfg, p := Config{Brokers: testserver.KafkaAddr, Topic: testserver.UniqueName(b)}, peerOf(b, testserver.KafkaAddr)
			p.create(cfg.Topic)
			defer p.remove(cfg.Topic)
			records := make([]Record, 1000)
			for i := range records {
				records[i] = Record{Key: fmt.Append(nil, "user", i), Value: noise(210), Headers: headers}
			}
			t := topology.New("bench", topology.DataDir(b.TempDir()), topology.Logger(discard))
			sent := 0
			numbers := topology.AddSpout(t, "in", spout.Func(func(context.Context) (int, error) {
				sent++
				if sent > b.N {
					return 0, io.EOF
				}
				return sent, nil
			}))
			topology.AddBolt(t, "out", numbers.Shuffle(),
				Bolt(cfg, func(i int) (Record, error) { return records[i%len(records)], nil }))

			b.ReportAllocs()
			b.SetBytes(210)
			b.ResetTimer()
			before := cpuTime(b)
			if err := topology.Run(b.Context(), t); err != nil {
				b.Fatal(err)
			}
			b.StopTimer()
			b.ReportMetric(float64(cpuTime(b)-before)/float64(b.N), "cpu-ns/op")
			if n := p.size(cfg.Topic); n != b.N {
				b.Errorf("the topic has %d records, want %d", n, b.N)
			}
		})
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
