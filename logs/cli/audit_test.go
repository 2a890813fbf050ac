package cli

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

func produceTo(t *testing.T, cluster *kfake.Cluster, topic string, values ...string) {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.DefaultProduceTopic(topic))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	for _, value := range values {
		if err := client.ProduceSync(t.Context(), kgo.StringRecord(value)).FirstErr(); err != nil {
			t.Fatal(err)
		}
	}
}

func messages(from, to int) (values []string) {
	for i := from; i < to; i++ {
		values = append(values, fmt.Sprintf(`{"time":"2026-01-01T00:00:%02dZ","message":"m%d"}`, i, i))
	}
	return values
}

func TestAuditAccountsForEveryOffset(t *testing.T) {
	cluster, expect := onFakeKafka(t, `
sources:
  - name: bus
    kafka: {brokers: "%[1]s,%[2]s", topics: t, group: g}
    format: json
    clean: [{drop: {equals: m4}}, {mask: {fields: pin}}]
sinks: [{name: db, sqlite: {path: logs.db}}]
`)
	produceTo(t, cluster, "t", append(messages(0, 9), "not JSON")...)
	expect("audit", 0, "t[0] to db: offsets 0 to 9 (10 records): not yet read")
	expect("run --once", 0, "read 10, stored 8, dead-lettered 1, dropped 1")
	expect("audit", 0, "bus t[0] db 8 1 1 0 0 0 0", "stored 8, dead-lettered 1, dropped 1, missing 0")
	expect("audit --from 2026-01-01T00:00:02Z --to 2026-01-01T00:00:06Z", 0, "stored 3, dropped 1, missing 0")

	produceTo(t, cluster, "t", messages(10, 13)...)
	expect("offsets set --to latest", 0)
	produceTo(t, cluster, "t", messages(13, 20)...)
	expect("audit", 1, "offsets 10 to 12 (3 records): MISSING", "offsets 13 to 19 (7 records): not yet read")
	expect("audit -o json", 1, `"topic":"t","partition":0,"stored":8,`, `{"fate":"missing","first":10,"last":12,"records":3}`,
		`"total":{"stored":8,`)
	expect("audit --to 2026-01-01T00:00:09Z", 0, "missing 0")

	if err := cluster.DeleteRecords("t", 0, 15); err != nil {
		t.Fatal(err)
	}
	expect("run --once", 1, "lost 2")
	expect("audit", 1, "offsets 13 to 14 (2 records): lost before reading", "stored 13, dead-lettered 1, lost 2, unknown 4, missing 0")
	expect("audit --source buss", 1, `did you mean "bus"`)
}

func TestAuditLeavesOutWhatLiesBeforeTheStart(t *testing.T) {
	cluster, expect := onFakeKafka(t, `
sources: [{name: bus, kafka: {brokers: "%[1]s,%[2]s", topics: t, group: g, start: latest}}]
sinks: [{name: db, sqlite: {path: logs.db}}]
`)
	produceTo(t, cluster, "t", "a", "b")
	expect("run --once", 0, "read 0")
	produceTo(t, cluster, "t", "c")
	expect("run --once", 0, "read 1")
	expect("audit", 0, "offsets 0 to 1 (2 records): before where the pipeline began", "stored 1, skipped 2, missing 0")
}

func TestAuditTellsTwoSourcesOfOneTopicApart(t *testing.T) {
	cluster, expect := onFakeKafka(t, `
sources:
  - {name: a, kafka: {brokers: "%[1]s", topics: t, group: a}, system: first}
  - {name: b, kafka: {brokers: "%[2]s", topics: t, group: b}, system: second, format: json}
sinks:
  - {name: db, sqlite: {path: logs.db}}
  - {name: copy, from: a, sqlite: {path: logs.db, table: "log_copy_{system}"}}
`)
	produceTo(t, cluster, "t", append(messages(0, 2), "not JSON")...)
	expect("offsets set --source a --to earliest", 0)
	expect("offsets set --source a --to latest", 0)
	expect("run --once", 0, "read 3, stored 2, dead-lettered 1")
	expect("audit", 1, "a t[0] db 0 0 0 0 0 0 3", "b t[0] db 2 1 0 0 0 0 0")
}

func TestAuditCallsNothingExpiredBeforeItCanBe(t *testing.T) {
	cluster, expect := onFakeKafka(t, `
sources: [{name: bus, kafka: {brokers: "%[1]s,%[2]s", topics: t, group: g}}]
sinks: [{name: db, sqlite: {path: logs.db, ttl: 180d}}]
`)
	produceTo(t, cluster, "t", "a", "b")
	expect("offsets set --to earliest", 0)
	expect("offsets set --to latest", 0)
	if err := cluster.DeleteRecords("t", 0, 2); err != nil {
		t.Fatal(err)
	}
	expect("audit", 3, "stored 0, unknown 2, missing 0", "what became of 2 records")
}
