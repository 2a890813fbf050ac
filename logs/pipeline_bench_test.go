//go:build services

package logs

import (
	"context"
	"fmt"
	"io"
	"testing"

	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

// BenchmarkPipeline takes Kafka's records from memory, through the engine, to a real store. The server is another
// process, so cpu-ns/op and a profile show the pipeline's own work:
//
//	go test -tags services ./logs -run '^$' -bench Pipeline/hbase/flat -benchtime 1000000x
func BenchmarkPipeline(b *testing.B) {
	for _, sink := range [][2]string{
		{"hbase", fmt.Sprintf(`{zookeeper: %q, table: "%%s_{system}", regions: 2}`, testserver.ZooKeeperAddr)},
		{"elasticsearch", fmt.Sprintf(`{url: %q, index: "%%s-{system}"}`, testserver.ElasticsearchURL)},
	} {
		for _, shape := range recordShapes {
			b.Run(sink[0]+"/"+shape.name, func(b *testing.B) {
				cfg := mustConfig(b, fmt.Sprintf("sources: [{name: in, kafka: {brokers: b, topics: t, group: g}, %s}]\n"+
					"sinks: [{name: out, %s: %s}]", shape.settings, sink[0], fmt.Sprintf(sink[1], testserver.UniqueName(b))))
				values := shape.values(100_000)
				t, source := newTopology(b.TempDir()), cfg.Sources[0]
				records := topology.AddSpout(t, "in", func(context.Context, topology.Task) (*backlog, error) {
					return &backlog{values: values, end: b.N}, nil
				})
				cfg.Sinks[0].Write(t, cfg.Sinks[0].Group(source.Parse(t, source.Group(records))))
				b.ReportAllocs()
				b.ResetTimer()
				before, _ := usage(b)
				if err := topology.Run(b.Context(), t); err != nil {
					b.Fatal(err)
				}
				after, _ := usage(b)
				b.ReportMetric(float64(after-before)/float64(b.N), "cpu-ns/op")
				for _, task := range t.Status() {
					if task.GetFailed()+task.GetDeadLettered() > 0 {
						b.Error(task)
					}
				}
			})
		}
	}
}

// A backlog is a spout of so many of Kafka's records. Like the real one, it copies their values into shared chunks.
type backlog struct {
	values    [][]byte
	chunk     []byte
	next, end int
}

func (s *backlog) Next(context.Context) (Record, int, error) {
	if s.next == s.end {
		return Record{}, 0, io.EOF
	}
	value := s.values[s.next%len(s.values)]
	s.next++
	if cap(s.chunk) < len(value) {
		s.chunk = make([]byte, max(16<<10, len(value)))
	}
	n := copy(s.chunk, value)
	value, s.chunk = s.chunk[:n:n], s.chunk[n:]
	return recordOfKafka(kafka.Record{Topic: "bus", Offset: int64(s.next), Time: sentAt, Value: value}), s.next, nil
}

func (*backlog) Ack(int) {}
