//go:build services

package logs

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/topology"
)

// BenchmarkAudit loads b.N records through real Kafka into a store, and times two audits of them. The first runs while
// the store is still flushing and compacting that load.
//
//	go test -tags services ./logs -run '^$' -bench Audit/hbase -benchtime 1000000x
func BenchmarkAudit(b *testing.B) {
	for _, sink := range [][2]string{
		{"hbase", fmt.Sprintf(`{zookeeper: %q, table: "%%s_{system}", regions: 2}`, testserver.ZooKeeperAddr)},
		{"elasticsearch", fmt.Sprintf(`{url: %q, index: "%%s-{system}"}`, testserver.ElasticsearchURL)},
		{"sqlite", fmt.Sprintf(`{path: "%s/%%s.db"}`, b.TempDir())},
	} {
		b.Run(sink[0], func(b *testing.B) {
			name, shape := testserver.UniqueName(b), recordShapes[0]
			client, err := kgo.NewClient(kgo.SeedBrokers(testserver.KafkaAddr), kgo.DefaultProduceTopic(name),
				kgo.AllowAutoTopicCreation(), kgo.UnknownTopicRetries(50))
			if err != nil {
				b.Fatal(err)
			}
			defer client.Close()
			for i := range b.N {
				client.Produce(b.Context(), kgo.SliceRecord(fmt.Appendf(nil, shape.text, i%8, i*7919%100_000, i)), nil)
			}
			cfg := mustConfig(b, fmt.Sprintf("sources: [{name: in, kafka: {brokers: %q, topics: %s, group: %[2]s}, %s}]\n"+
				"sinks: [{name: out, %s: %s}]", testserver.KafkaAddr, name, shape.settings, sink[0], fmt.Sprintf(sink[1], name)))
			if err := client.Flush(b.Context()); err != nil {
				b.Fatal(err)
			}
			if err := topology.Run(b.Context(), wire(cfg, b.TempDir())); err != nil {
				b.Fatal(err)
			}

			rates := map[string]float64{}
			audit := func(unit string) {
				b.ResetTimer()
				var total AuditCounts
				err := cfg.Audit(b.Context(), Audit{}, func(a Account) error { total.Add(a.AuditCounts); return nil })
				if err != nil || total != (AuditCounts{Stored: int64(b.N)}) {
					b.Fatalf("%+v, %v", total, err)
				}
				rates[unit] = float64(b.N) / b.Elapsed().Seconds()
			}
			audit("first-records/s")
			audit("records/s")
			for unit, rate := range rates {
				b.ReportMetric(rate, unit)
			}
		})
	}
}
