//go:build services

package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/topology"
)

// stage returns a pipeline with the given configuration and a group and a folder of its own.
func stage(t *testing.T, topic, config string) *pipeline {
	p := &pipeline{t, t.TempDir(), topic, testserver.UniqueName(t)}
	p.write("logs.yaml", config)
	return p
}

func (p *pipeline) write(file, text string) {
	p.Helper()
	if err := os.WriteFile(filepath.Join(p.dir, file), []byte(text), 0o600); err != nil {
		p.Fatal(err)
	}
}

// consume returns the first n records of a topic.
func consume(t *testing.T, topic string, n int) (records []*kgo.Record) {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(testserver.KafkaAddr), kgo.ConsumeTopics(topic))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for len(records) < n {
		records = append(records, client.PollFetches(ctx).Records()...)
		if ctx.Err() != nil {
			t.Fatalf("read %d of %d records of %s", len(records), n, topic)
		}
	}
	return records
}

func TestTwoHopsGiveOneRowForEachRecord(t *testing.T) {
	t.Parallel()
	const n, keys = 6000, 12
	middle := stage(t, testserver.UniqueName(t), `
sources:
  - {name: bus, kafka: {brokers: "${KAFKA}", topics: "${TOPIC}", group: "${GROUP}"}, tasks: 3, format: json}
sinks:
  - {name: out, tasks: 3, kafka: {brokers: "${KAFKA}", topic: "${TOPIC}.{system}", max_topics: 1}}
`)
	last := stage(t, middle.topic, `
sources:
  - {name: bus, kafka: {brokers: "${KAFKA}", topics: "${TOPIC}.shop", group: "${GROUP}"}, format: json}
sinks:
  - {name: hbase, hbase: {zookeeper: "${ZOOKEEPER}", table: "${TOPIC}_{system}", regions: 1}}
`)
	var records []*kgo.Record
	for i := range n { // each value occurs twice, and has no time of its own
		records = append(records, &kgo.Record{Partition: int32(i % 4), Timestamp: time.UnixMilli(1e12),
			Value: fmt.Appendf(nil, `{"system":"shop","key":"%d","n":%d}`, i%keys, i/keys/2)})
	}
	middle.produce(records...)
	middle.expect("read 6000, stored 6000, dead-lettered 0", "run", "--once")

	seen := map[string]int{}
	for _, r := range consume(t, middle.topic+".shop", n) {
		var got struct{ Fields struct{ N int } }
		if err := json.Unmarshal(r.Value, &got); err != nil || got.Fields.N != seen[string(r.Key)]/2 {
			t.Fatalf("record %d of key %s is %s: %v", seen[string(r.Key)], r.Key, r.Value, err)
		}
		seen[string(r.Key)]++
	}

	middle.produce(kgo.StringRecord(`{"system":"one too many"}`))
	middle.group += "again" // a replay from the start
	middle.expect("read 6001, stored 6000, dead-lettered 1", "run", "--once")
	last.expect("read 12000, stored 12000, dead-lettered 0", "run", "--once")
	last.expect("6000", "query", "--count")
	last.expect(string(records[5].Value), "query", "--key", "5", "--limit", "1", "-o", "raw")
	got := last.logtopology("query", "--key", "5", "--limit", "1", "-o", "json")
	if want := `"time":"2001-09-09T01:46:40Z",`; !strings.Contains(got, want) || !strings.HasSuffix(got,
		`"fields":{"n":0},"origin":{"topic":"`+middle.topic+`","partition":1,"offset":1}}`) {
		t.Errorf("the row is %s", got)
	}
}

const lettersConfig = `
sources:
  - {name: app, files: {paths: app.log}, format: regex, pattern: '^(%s) '}
sinks:
  - {name: db, sqlite: {path: logs.db}}
dead_letters:
  kafka: {brokers: "${KAFKA}", topic: "${TOPIC}"}
`

func TestDeadLettersInKafka(t *testing.T) {
	t.Parallel()
	p := stage(t, testserver.UniqueName(t), fmt.Sprintf(lettersConfig, "?P<key>good"))
	p.write("app.log", "good 1\nodd 2\nodd 3\nbad 4\n"+strings.Repeat("x", 1<<20)+"\n")
	p.logtopology("check")
	out := p.logtopology("run", "--once")
	for _, want := range []string{
		"read 5, stored 1, dead-lettered 4\n",
		"in the Kafka topic " + p.topic + " (3) and in topo-data/logtopology/dead-letters (1)\n",
		"max.message.bytes",
	} {
		if !strings.Contains(out, want) {
			t.Errorf("the summary lacks %q:\n%s", want, out)
		}
	}
	for _, r := range consume(t, p.topic, 3) {
		var l topology.DeadLetter
		if err := json.Unmarshal(r.Value, &l); err != nil || l.Component != "app.parse" || l.ID != string(r.Key) {
			t.Errorf("the topic holds %s: %v", r.Value, err)
		}
	}
	listed := func(want int, args ...string) {
		t.Helper()
		out := p.logtopology(append([]string{"dead-letters", "list", "-o", "json"}, args...)...)
		if got := strings.Count(out, `"component":"app.parse"`); got != want {
			t.Fatalf("list %q gives %d letters, want %d", args, got, want)
		}
	}
	listed(3, "--component", "app.parse", "--reason", "PATTERN", "--from", "1h")
	listed(0, "--to", "1h")

	// The cause is fixed for two of the three, and neither a stray record nor a new line gets in.
	p.produce(kgo.StringRecord("no letter"))
	p.write("logs.yaml", fmt.Sprintf(lettersConfig, "?P<key>good|odd"))
	p.write("app.log", "good 5\n")
	failsAgain := func(want string) {
		t.Helper()
		cmd := p.command("dead-letters", "replay")
		out, err := cmd.Output()
		if got, _, _ := strings.Cut(string(out), "\n"); got != want || cmd.ProcessState.ExitCode() != 1 {
			t.Fatalf("replay printed %q and ended with %v, want %q and exit status 1", got, err, want)
		}
	}
	failsAgain("replayed 3, stored 2, dead-lettered 1")
	p.expect("3", "query", "--count")
	listed(1)
	listed(4, "--all")
	failsAgain("replayed 1, stored 0, dead-lettered 1")
	p.write("logs.yaml", fmt.Sprintf(lettersConfig, "?P<key>[a-z]+"))
	p.expect("replayed 1, stored 1, dead-lettered 0", "dead-letters", "replay")
}

func TestPropertiesFilesAreReadAndWarnedOf(t *testing.T) {
	t.Parallel()
	topic := testserver.UniqueName(t)
	p := stage(t, topic, fmt.Sprintf(`
sources:
  - {name: bus, kafka: {brokers: "%s", topics: %s, group: %[2]s, properties_file: consumer.properties}}
sinks:
  - name: out
    kafka: {brokers: "%[1]s", topic: %[2]s.out, properties_file: producer.properties, properties: {acks: 1}}
`, testserver.KafkaAddr, topic))
	p.produce(kgo.StringRecord(strings.Repeat("a", 1000)))
	output := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), name, append(args, "--config", "logs.yaml")...)
		cmd.Dir = p.dir
		out, err := cmd.CombinedOutput()
		return fmt.Sprint(string(out), err)
	}
	if out := output("check"); !strings.Contains(out, "logs.yaml:3: sources[0].kafka.properties_file: ") {
		t.Errorf("without the files, check prints %s", out)
	}
	p.write("consumer.properties", "of.the.consumer=1\n")
	p.write("producer.properties", "acks=all\ncompression.type=gzip\nof.the.producer=1\n")
	for _, out := range []string{output("check"), output("run", "--once")} {
		if strings.Count(out, "of.the.consumer") != 1 || strings.Count(out, "of.the.producer") != 1 ||
			!strings.HasSuffix(out, "<nil>") {
			t.Errorf("got %s", out)
		}
	}
	if r := consume(t, topic+".out", 1)[0]; r.Attrs.CompressionType() != 1 || r.ProducerID >= 0 {
		t.Errorf("the codec is %d, and the producer id %d", r.Attrs.CompressionType(), r.ProducerID)
	}
}
