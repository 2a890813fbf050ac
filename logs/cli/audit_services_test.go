//go:build services

package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/logs"
)

type auditOutput struct {
	Accounts []logs.Account
	Total    logs.AuditCounts
}

// audit returns the audit's output and its exit status.
func (p *pipeline) audit(args ...string) (out auditOutput, status int) {
	p.Helper()
	var stderr strings.Builder
	cmd := p.command(append([]string{"audit", "-o", "json"}, args...)...)
	cmd.Stderr = &stderr
	text, _ := cmd.Output()
	if err := json.Unmarshal(text, &out); err != nil {
		p.Fatalf("audit printed %q, and %s", text, &stderr)
	}
	return out, cmd.ProcessState.ExitCode()
}

func (p *pipeline) expectAudit(want logs.AuditCounts, args ...string) {
	p.Helper()
	if out, status := p.audit(args...); out.Total != want || status != 0 {
		p.Fatalf("audit exits with %d and finds %+v, want %+v", status, out.Total, want)
	}
}

func (p *pipeline) rows(table string) (client *hbase.Client, rows []hbase.Row) {
	p.Helper()
	client, err := hbase.Open(hbase.Config{ZooKeeper: testserver.ZooKeeperAddr}, nil)
	if err != nil {
		p.Fatal(err)
	}
	p.Cleanup(func() { client.Close() })
	for row, err := range client.Scan(p.Context(), hbase.ScanSpec{Table: table}) {
		if err != nil {
			p.Fatal(err)
		}
		rows = append(rows, row)
	}
	return client, rows
}

func TestAuditAfterKillsAndADeletedRow(t *testing.T) {
	t.Parallel()
	const n = 6000
	p := stage(t, testserver.UniqueName(t), `
sources:
  - name: bus
    kafka: {brokers: "${KAFKA}", topics: "${TOPIC}", group: "${GROUP}", properties: {session.timeout.ms: 6000}}
    format: json
    system: shop
    clean: [{drop: {equals: noise}}]
sinks: [{name: hbase, hbase: {zookeeper: "${ZOOKEEPER}", table: "${TOPIC}_{system}", regions: 1, ttl: 1d}}]
`)
	var records []*kgo.Record
	for i := range n {
		value := fmt.Sprintf(`{"key":"k%d","message":"m%d"}`, i%50, i)
		switch i % 100 {
		case 7:
			value = `{"message":"noise"}`
		case 8:
			value = "not JSON"
		}
		records = append(records, &kgo.Record{Partition: int32(i % 2), Value: []byte(value)})
	}
	for part := range slices.Chunk(records, n/3) {
		p.produce(part...)
		before, _ := p.audit()
		run := p.command("run")
		if err := run.Start(); err != nil {
			t.Fatal(err)
		}
		poll.Until(t, "more rows", func() bool {
			now, status := p.audit()
			if status != 0 {
				t.Errorf("beside the pipeline, audit finds %+v", now.Total)
			}
			return now.Total.Stored > before.Total.Stored
		})
		_, _ = run.Process.Kill(), run.Wait()
		if after, status := p.audit(); status != 0 {
			t.Fatalf("after a kill, audit finds %+v", after.Total)
		}
	}
	p.logtopology("run", "--once")
	p.expectAudit(logs.AuditCounts{Stored: n * 98 / 100, DeadLettered: n / 100, Dropped: n / 100})

	client, rows := p.rows(p.topic + "_shop")
	i := slices.IndexFunc(rows, func(r hbase.Row) bool { return strings.Contains(string(r.Cells[0].Value), `"m4321"`) })
	if err := client.Delete(t.Context(), rows[i:i+1]); err != nil {
		t.Fatal(err)
	}
	out, status := p.audit()
	want := []logs.Gap{{Fate: "missing", First: 2160, Last: 2160, Records: 1}}
	if status != 1 || out.Total.Missing != 1 || !slices.Equal(out.Accounts[1].Gaps, want) {
		t.Errorf("audit exits with %d and finds %+v", status, out)
	}
}

const twoStores = `
sinks:
  - {name: hbase, hbase: {zookeeper: "${ZOOKEEPER}", table: "${TOPIC}_{system}", regions: 1}}
  - {name: search, elasticsearch: {url: "` + testserver.ElasticsearchURL + `", index: "${TOPIC}-{system}"}}
`

func TestRemaskLeavesOneRowAndNoSecret(t *testing.T) {
	t.Parallel()
	const source = `
sources:
  - {name: bus, kafka: {brokers: "${KAFKA}", topics: "${TOPIC}", group: "${GROUP}"}, format: json, system: shop%s}`
	p := stage(t, testserver.UniqueName(t), fmt.Sprintf(source, "")+twoStores)
	p.produce(kgo.StringRecord(`{"key":"13800138000","message":"password=plum-41"}`), kgo.StringRecord(`{"message":"plain"}`))
	p.logtopology("run", "--once")
	before := p.logtopology("query", "-o", "json")

	p.write("logs.yaml", fmt.Sprintf(source, ", clean: [{mask: {fields: password, patterns: phone}}]")+twoStores)
	p.expectAudit(logs.AuditCounts{Stored: 4})
	p.expect("hbase: changed 2", "remask")
	masked := p.logtopology("query", "-o", "json")
	p.group += "again"
	p.expect("read 2, stored 4, dead-lettered 0", "run", "--once")
	p.expectAudit(logs.AuditCounts{Stored: 4})

	for _, sink := range []string{"hbase", "search"} {
		if got := p.logtopology("query", "--sink", sink, "-o", "json"); got != masked || strings.Count(got, `"id"`) != 2 {
			t.Errorf("%s has %s, and after remask HBase had %s", sink, got, masked)
		}
	}
	_, rows := p.rows(p.topic + "_shop")
	stored := fmt.Sprintf("%s%s", rows[0].Key, rows[1].Key)
	for _, cell := range slices.Concat(rows[0].Cells, rows[1].Cells) {
		stored += string(cell.Value)
	}
	reply, err := http.Get(testserver.ElasticsearchURL + "/" + p.topic + "-*/_search")
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	documents, _ := io.ReadAll(reply.Body)
	stored += string(documents)
	if !strings.Contains(string(documents), "password=***") {
		t.Errorf("the documents are %s", documents)
	}
	const hashAt = len(`{"id":"`) + 34
	for _, secret := range []string{"plum-41", "13800138000", before[hashAt : hashAt+12]} {
		if strings.Contains(stored, secret) {
			t.Errorf("%s is in %s", secret, stored)
		}
	}
}

func TestRemaskMovesARecordWhoseSystemIsHidden(t *testing.T) {
	t.Parallel()
	const source = "sources: [{name: app, files: {paths: app.log}, format: json%s}]"
	p := stage(t, testserver.UniqueName(t), fmt.Sprintf(source, "")+twoStores)
	p.write("app.log", `{"system":"13800138000","message":"x"}`+"\n")
	p.logtopology("run", "--once")

	p.write("logs.yaml", fmt.Sprintf(source, ", clean: [{mask: {patterns: phone}}]")+twoStores)
	remask := p.command("remask")
	out, _ := remask.CombinedOutput()
	if remask.ProcessState.ExitCode() != 3 || strings.Count(string(out), "so delete them") != 2 {
		t.Errorf("remask exits with %d and prints %s", remask.ProcessState.ExitCode(), out)
	}
	for _, sink := range []string{"hbase", "search"} {
		p.expect("1", "query", "--sink", sink, "--count")
		p.expect("1", "query", "--sink", sink, "--system", "other", "--count")
	}
}

func TestAuditFollowsALineThroughAnAgentAndAnAggregator(t *testing.T) {
	t.Parallel()
	agent := stage(t, testserver.UniqueName(t), `
sources: [{name: app, files: {paths: app.log}, system: shop}]
sinks: [{name: out, kafka: {brokers: "${KAFKA}", topic: "${TOPIC}.{system}"}}]
`)
	agent.write("app.log", "same\nsame\nother\n")
	agent.logtopology("run", "--once")
	agent.expectAudit(logs.AuditCounts{Stored: 3})

	store := stage(t, agent.topic, `
sources: [{name: bus, kafka: {brokers: "${KAFKA}", topics: "${TOPIC}.shop", group: "${GROUP}"}}]`+twoStores)
	store.logtopology("run", "--once")
	store.expectAudit(logs.AuditCounts{Stored: 6})

	client, rows := store.rows(store.topic + "_shop")
	if err := client.Delete(t.Context(), rows[:1]); err != nil {
		t.Fatal(err)
	}
	if out, status := store.audit(); status != 1 || out.Total != (logs.AuditCounts{Stored: 5, Missing: 1}) {
		t.Errorf("audit exits with %d and finds %+v", status, out.Total)
	}
}
