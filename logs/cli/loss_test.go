package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// onFakeKafka starts three brokers with a topic "t" of one partition, and writes a configuration in which %[1]s and
// %[2]s are two of their addresses. expect runs a command, and checks its status and what it prints.
func onFakeKafka(t *testing.T, config string) (_ *kfake.Cluster, expect func(command string, status int, words ...string)) {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(3), kfake.SeedTopics(1, "t"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	dir, addrs := t.TempDir(), cluster.ListenAddrs()
	if err := os.WriteFile(filepath.Join(dir, "logs.yaml"), fmt.Appendf(nil, config, addrs[0], addrs[1]), 0o600); err != nil {
		t.Fatal(err)
	}
	return cluster, func(command string, status int, words ...string) {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), name, strings.Fields(command+" --config logs.yaml")...)
		cmd.Dir = dir
		out, err := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != status {
			t.Fatalf("%s ended with %v, want status %d:\n%s", command, err, status, out)
		}
		for _, w := range words {
			if !strings.Contains(strings.Join(strings.Fields(string(out)), " ")+"$", w) {
				t.Fatalf("%s does not print %q:\n%s", command, w, out)
			}
		}
	}
}

func TestRecordsThatExpireUnreadAreReported(t *testing.T) {
	cluster, expect := onFakeKafka(t, `
sources: [{name: bus, kafka: {brokers: "%[1]s,%[2]s", topics: t, group: g}}]
sinks: [{name: db, sqlite: {path: logs.db}}]
`)
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.DefaultProduceTopic("t"))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	grow := func(records int, earliest int64) {
		for i := range records {
			if err := client.ProduceSync(t.Context(), kgo.StringRecord(fmt.Sprint("line ", i))).FirstErr(); err != nil {
				t.Fatal(err)
			}
		}
		if err := cluster.DeleteRecords("t", 0, earliest); err != nil {
			t.Fatal(err)
		}
	}

	grow(7, 2) // a new group has lost nothing
	expect("check", 0, "source bus ok")
	expect("run --once", 0, "read 5, stored 5, dead-lettered 0$")
	expect("offsets show", 0, "LAG t 0 7 2 7 0$")

	grow(15, 17)
	const gap = "t[0]: the committed offset, 7, is before the earliest, 17: 10 records expired"
	expect("offsets show", 0, "LAG LOST t 0 7 17 22 15 10", gap)
	expect("check", 0, "source bus has lost records", gap)
	expect("run --once -o json", 1, `"read":5,`, `"lost_records":10,`, "error: 10 records were gone from Kafka")
	expect("run --once", 0, "read 0, stored 0, dead-lettered 0$")
	expect("offsets show -o json", 0, `"lag":0,"latest":22,"lost":10,`, "t[0]: 10 records were gone")
	expect("check", 0, "source bus has lost records")

	grow(4, 25)
	expect("offsets show", 0, "t 0 22 25 26 4 13")
	expect("run --once", 1, "read 1, stored 1, dead-lettered 0, lost 3")
	expect("offsets set --offset 0=26", 0)
	expect("offsets show", 0, "LAG t 0 26 25 26 0$")
}

func TestTwoSourcesInOneGroupAreRefused(t *testing.T) {
	_, expect := onFakeKafka(t, `
sources:
  - {name: a, kafka: {brokers: "%[1]s", topics: t, group: g}}
  - {name: b, kafka: {brokers: "%[2]s", pattern: "t.*", group: g}}
sinks: [{name: db, sqlite: {path: logs.db}}]
`)
	for _, command := range []string{"check", "run --once"} {
		expect(command, 1, `the sources "a" and "b" have the same group, "g", and both read the topic "t"`)
	}
}
