//go:build services

package cli

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/logs"
	"github.com/topo/topo/topology"
)

// A pipeline is a configuration from a topic of its own to tables of its own, and the folder to run it in.
type pipeline struct {
	*testing.T
	dir, topic, group string
}

const pipelineConfig = `
sources:
  - name: bus
    kafka: {brokers: "${KAFKA}", topics: ["${TOPIC}"], group: "${GROUP}"}
    tasks: 2
    format: json
    fields: {system: type, key: key, time: logTime, message: loginfo}
sinks:
  - {name: hbase, tasks: 2, hbase: {zookeeper: "${ZOOKEEPER}", table: "${TOPIC}_{system}", ttl: 1d, regions: 2}}
`

func (p *pipeline) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(p.Context(), name, append(args, "--config", "logs.yaml")...)
	cmd.Dir = p.dir
	cmd.Env = append(os.Environ(), "KAFKA="+testserver.KafkaAddr, "ZOOKEEPER="+testserver.ZooKeeperAddr,
		"TOPIC="+p.topic, "GROUP="+p.group)
	return cmd
}

func (p *pipeline) logtopology(args ...string) string {
	p.Helper()
	var stderr strings.Builder
	cmd := p.command(args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		p.Fatalf("%q: %v\n%s%s", args, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func (p *pipeline) expect(want string, args ...string) {
	p.Helper()
	if got, _, _ := strings.Cut(p.logtopology(args...), "\n"); got != want {
		p.Fatalf("%q printed %q, want %q", args, got, want)
	}
}

func (p *pipeline) produce(records ...*kgo.Record) {
	p.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(testserver.KafkaAddr), kgo.DefaultProduceTopic(p.topic),
		kgo.AllowAutoTopicCreation(), kgo.UnknownTopicRetries(50), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchMaxBytes(16<<20), kgo.ProducerBatchCompression(kgo.GzipCompression()))
	if err != nil {
		p.Fatal(err)
	}
	defer client.Close()
	if err := client.ProduceSync(p.Context(), records...).FirstErr(); err != nil {
		p.Fatal(err)
	}
}

func TestFromKafkaToHBase(t *testing.T) {
	t.Parallel()
	p := &pipeline{t, t.TempDir(), testserver.UniqueName(t), testserver.UniqueName(t)}
	if err := os.WriteFile(filepath.Join(p.dir, "logs.yaml"), []byte(pipelineConfig), 0o600); err != nil {
		t.Fatal(err)
	}
	var records []*kgo.Record
	for i := range 1000 { // each value occurs ten times
		records = append(records, &kgo.Record{Partition: int32(i % 4), Value: fmt.Appendf(nil,
			`{"type":"shop","key":%d,"logTime":%d,"loginfo":"n"}`, i%20, 1_000_000_000_000+i%100*1000)})
	}
	huge := `{"type":"shop","loginfo":"` + strings.Repeat("x", 11<<20) + `"}`
	p.produce(append(records,
		kgo.StringRecord("not \xffJSON"),
		kgo.StringRecord(huge),
		&kgo.Record{Value: []byte(`{"loginfo":"no time"}`), Timestamp: time.UnixMilli(-1)},
		&kgo.Record{Value: []byte(`{"loginfo":"bad time","logTime":"soon"}`)},
		&kgo.Record{Key: []byte("tombstone")},
	)...)

	p.logtopology("check")
	p.expect("read 1005, stored 1003, dead-lettered 2", "run", "--once")
	p.expect("1003", "query", "--count")
	p.expect("50", "query", "--system", "shop", "--key", "1", "--count")
	p.expect("20", "query", "--key", "1", "--from", "2001-09-09T01:47:01Z", "--to", "2001-09-09T01:47:41Z", "--count")

	type stored struct {
		Time, Message string
		Origin        struct{ Offset int64 }
	}
	read := func(args ...string) (records []stored) {
		for line := range strings.Lines(p.logtopology(append(args, "-o", "json")...)) {
			records = append(records, stored{})
			if err := json.Unmarshal([]byte(line), &records[len(records)-1]); err != nil {
				t.Fatal(err)
			}
		}
		return records
	}
	if got := read("query", "--system", "other"); len(got) != 3 || got[0].Message != "no time" || got[0].Time != "" {
		t.Errorf("the records with no system: %+v", got)
	}
	for i, r := range read("query", "--key", "1", "--limit", "10") { // these share a time and a partition
		if r.Time != "2001-09-09T01:46:41Z" || r.Origin.Offset != int64(i*25) {
			t.Errorf("record %d is %+v", i, r)
		}
	}

	reasons := map[string]string{}
	for letter, err := range topology.ReadDeadLetters(filepath.Join(p.dir, "topo-data", name)) {
		var r logs.Record
		if err != nil || letter.Decode(&r) != nil {
			t.Fatalf("a dead letter is unreadable: %v", err)
		}
		reasons[string(r.Raw)] = letter.Error
	}
	if !strings.Contains(reasons["not \xffJSON"], "not JSON") || !strings.Contains(reasons[huge], "too large") {
		t.Errorf("the dead letters' reasons: %q", slices.Collect(maps.Values(reasons)))
	}

	p.expect("read 0, stored 0, dead-lettered 0", "run", "--once")
	p.group += "again" // a replay from the start
	p.expect("read 1005, stored 1003, dead-lettered 2", "run", "--once")
	p.expect("1003", "query", "--count")
}
