//go:build linux

package compare

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topo/topo/internal/bench/probe"
	"github.com/topo/topo/internal/testserver"
	"github.com/topo/topo/logs"
)

// servers has the broker and the topics that runs share. The broker is frozen while no run reads it.
type servers struct {
	tb     testing.TB
	kafka  *testserver.Server
	topics map[int64]*topic
}

// topic holds so many of probe's records, uncompressed, in four partitions.
type topic struct {
	brokers, name string
	records       int64
}

func (r *run) topic(records int64) *topic {
	s := r.servers
	if s.kafka == nil {
		s.kafka, s.topics = testserver.StartKafka(s.tb), map[int64]*topic{}
	}
	s.kafka.Resume()
	r.tb.Cleanup(s.kafka.Pause)
	if s.topics[records] == nil {
		t := &topic{brokers: s.kafka.Addr(), name: fmt.Sprint("records", records), records: records}
		t.fill(r.tb)
		s.topics[records] = t
	}
	return s.topics[records]
}

func (t *topic) fill(tb testing.TB) {
	client, err := kgo.NewClient(kgo.SeedBrokers(t.brokers), kgo.DefaultProduceTopic(t.name), kgo.AllowAutoTopicCreation(),
		kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerBatchMaxBytes(128<<10), kgo.UnknownTopicRetries(-1))
	check(tb, err)
	defer client.Close()
	var batch []*kgo.Record
	for n := range t.records {
		value := probe.Record(n)
		if batch = append(batch, &kgo.Record{Value: value}); len(batch) == 10_000 || n == t.records-1 {
			check(tb, client.ProduceSync(tb.Context(), batch...).FirstErr())
			batch = nil
		}
	}
}

func parseKafka(r *run) result {
	records := int64(6_000_000)
	if r.peer { // the untimed third must last until Java has compiled its code
		records *= 3
	}
	t := r.topic(records)
	figures, last := r.throughBacklog(t, "-group="+testserver.UniqueName(r.tb))
	last.Emitted = t.records
	check(r.tb, output{1, func(int64) int64 { return probe.RecordsDigest(0, t.records) }}.wrong(last))
	return figures
}

// Each run into a store has a new server, whose compilers the untimed part of the topic warms too.

func intoHBase(r *run) result {
	zookeeper := testserver.StartHBase(r.tb).Addr()
	return r.store(1_500_000, fmt.Sprintf(`hbase: {zookeeper: %q, table: "log_{system}", regions: 2}`, zookeeper),
		"-zookeeper="+zookeeper)
}

func intoElasticsearch(r *run) result {
	return r.store(600_000, fmt.Sprintf(`elasticsearch: {url: "http://%s", index: "log-{system}"}`,
		testserver.StartElasticsearch(r.tb).Addr()))
}

// store runs a log topology into a sink, and counts what is stored. The flags are for Storm.
func (r *run) store(records int64, sink string, flags ...string) result {
	t, group, path := r.topic(records), testserver.UniqueName(r.tb), filepath.Join(r.dir, "logs.yaml")
	check(r.tb, os.WriteFile(path, fmt.Appendf(nil, `
sources:
  - name: source
    kafka: {brokers: %q, topics: [%s], group: %s, start: earliest}
    format: json
    fields: {system: type, key: key, time: logTime, message: loginfo}
sinks:
  - {name: store, %s}
`, t.brokers, t.name, group, sink), 0o600))
	if !r.peer {
		flags = []string{"-config=" + path}
	}
	figures, last := r.throughBacklog(t, append(flags, "-group="+group)...)

	cfg, err := logs.Load(path)
	check(r.tb, err)
	reader, err := cfg.Sinks[0].Open(r.tb.Context())
	check(r.tb, err)
	defer reader.Close()
	testserver.Eventually(r.tb, func() error { // an index shows its documents after a refresh
		if stored, err := reader.Count(r.tb.Context(), logs.Query{}); err != nil || stored != records {
			return fmt.Errorf("%d of %d records are stored: %w", stored, records, err)
		}
		return nil
	})
	if last.Received != records || last.Failed > 0 {
		r.tb.Fatalf("of %d records, %d were written and %d failed", records, last.Received, last.Failed)
	}
	return figures
}
