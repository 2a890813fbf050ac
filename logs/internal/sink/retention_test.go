package sink

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/retention"
	"github.com/topo/topo/logs/internal/search"
)

const (
	filesPipeline = "sources: [{name: in, files: {paths: [/logs/a]}}]\nsinks: [{name: out, sqlite: {path: db}}]"
	kafkaPipeline = "sources: [{name: in, kafka: {brokers: 'a,b', topics: [x], group: g}}]\nsinks: [{name: out, sqlite: {path: db}}]"
)

func TestASinkChangesOnlyItsOwnFilesClaims(t *testing.T) {
	const own, former, foreign = retention.Own, retention.Former, retention.Foreign
	for _, c := range []struct {
		name, text, from, to string
		here, copied, moved  retention.Relation // after an edit in place, in a copy, and in the file at a new path
	}{
		{"a ttl", filesPipeline, "db}", "db, ttl: 1d}", own, former, own},
		{"another path too", filesPipeline, "/logs/a", "/logs/a, /logs/b", own, former, former},
		{"another source too", filesPipeline, "}}]\n", "}}, {name: more, http: {}}]\n", own, former, former},
		{"a renamed source", filesPipeline, "name: in", "name: app", own, former, own},
		{"another path", filesPipeline, "/logs/a", "/logs/b", former, foreign, foreign},
		{"an exclusion", filesPipeline, "/logs/a]", "/logs/a], exclude: pay*", former, foreign, foreign},
		{"another data_dir", filesPipeline, "sinks:", "data_dir: d\nsinks:", own, former, own},
		{"a renamed sink", filesPipeline, "name: out", "name: db", own, foreign, foreign},
		{"another sink's tables", filesPipeline, "out, sqlite: {", "db, sqlite: {table: 'x_{system}', ", foreign, foreign, foreign},
		{"a second sink", filesPipeline, "sinks: [", "sinks: [{name: db, sqlite: {path: db}}, ", foreign, foreign, foreign},
		{"a replaced broker", kafkaPipeline, "a,b", "b,c", own, former, own},
		{"another cluster", kafkaPipeline, "a,b", "c", former, foreign, foreign},
		{"another group", kafkaPipeline, "group: g", "group: h", own, former, former},
		{"another topic", kafkaPipeline, "[x]", "[y]", former, foreign, foreign},
	} {
		a, b := filepath.Join(t.TempDir(), "c.yaml"), filepath.Join(t.TempDir(), "c.yaml")
		stored := fileAt(t, a, c.text).Sinks[0].owner("").Claims()
		judge := func(path string) retention.Verdict {
			return fileAt(t, path, strings.Replace(c.text, c.from, c.to, 1)).Sinks[0].owner("").Review(stored)[0]
		}
		here, copied := judge(a), judge(b)
		if err := os.Remove(a); err != nil {
			t.Fatal(err)
		}
		moved := judge(b)
		if here.Relation != c.here || copied.Relation != c.copied || moved.Relation != c.moved || copied.Claim != stored[0] {
			t.Errorf("%s: in place %v, in a copy %v, and moved %v", c.name, here.Relation, copied, moved.Relation)
		}
	}
}

func TestTwoSourcesOfOneTopicKeepTheirOwnClaims(t *testing.T) {
	const text = `sources: [{name: all, kafka: {brokers: b, topics: x, group: g}}, {name: errors, kafka: {brokers: b, topics: x, group: h}}]
sinks: [{name: out, sqlite: {path: db}}]`
	path := filepath.Join(t.TempDir(), "c.yaml")
	stored := fileAt(t, path, text).Sinks[0].owner("").Claims()
	got := fileAt(t, path, strings.Replace(text, "name: out", "name: db", 1)).Sinks[0].owner("").Review(stored)
	if len(retention.Unclaimed(got, []int{0, 1})) > 0 {
		t.Errorf("after the sink was renamed: %+v", got)
	}
}

func TestWhichHostsAndTopologiesAreOnePipeline(t *testing.T) {
	for text, want := range map[string]retention.Relation{filesPipeline: retention.Former, kafkaPipeline: retention.Own} {
		sink := fileAt(t, filepath.Join(t.TempDir(), "c.yaml"), text).Sinks[0]
		there := sink.presentClaims("")[0]
		there.Host += "-2"
		stored := retention.Claim{Signature: there.encode()}
		if got := sink.owner("").Review([]retention.Claim{stored})[0]; got.Relation != want || got.Claim != stored {
			t.Errorf("another host's claim is %+v", got)
		}
		deployed := sink.owner("audit").Claims()
		if sink.owner("audit").Review(deployed)[0].Relation != retention.Own ||
			sink.owner("debug").Review(deployed)[0].Relation != retention.Former {
			t.Errorf("topologies are not told apart by %v", deployed)
		}
	}
}

func TestARecordCountsForEachInputThatMayHaveGivenIt(t *testing.T) {
	a := newAttribution(mustFile(t, `
sources:
  - {name: disk, files: {paths: [/logs/pay.log, /logs/pay.log, /logs/t*.log, /logs/*e.log]}}
  - {name: direct, kafka: {brokers: b, group: g, topics: raw, trust_headers: false}}
  - {name: agents, kafka: {brokers: b, group: g, pattern: "agent.*"}}
  - {name: web, http: {}, system: web}
sinks: [{name: out, sqlite: {path: db}}]`).Sinks[0])
	for _, c := range []struct {
		id, system string
		record.Origin
		want string
	}{
		{"1", "a", record.Origin{Host: a.host, File: "/logs/pay.log"}, "[0]"},
		{"1", "a", record.Origin{Host: a.host, File: "/logs/pay.log-2026.gz"}, "[0]"},
		{"1", "a", record.Origin{Host: a.host, File: "/logs/trace.log"}, "[1 2]"},
		{"1", "a", record.Origin{Host: a.host, File: "/old/pay.log"}, "[0 1 2 4]"},
		{"1.f", "a", record.Origin{Host: a.host, File: "/logs/pay.log"}, "[0 4]"},
		{"1", "a", record.Origin{Topic: "raw"}, "[3]"},
		{"1.f", "a", record.Origin{Topic: "raw"}, "[3 4]"},
		{"1", "a", record.Origin{Topic: "agent7"}, "[4]"},
		{"1", "web", record.Origin{Host: "10.0.0.1", File: "/"}, "[4 5]"},
	} {
		if got := fmt.Sprint(a.inputsOf(&record.Record{ID: c.id, System: c.system, Origin: c.Origin})); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestWhichOriginsAreASinksOwn(t *testing.T) {
	cfg := mustFile(t, `sources:
  - {name: disk, files: {paths: ["/var/log/shop/**/*.log", "/srv/a [1].txt"]}}
  - {name: bus, kafka: {brokers: b, group: g, pattern: "pay.*"}}
sinks:
  - {name: agent, from: disk, elasticsearch: {url: "http://127.0.0.1:1"}}
  - {name: aggregator, from: bus, elasticsearch: {url: "http://127.0.0.1:1"}}`)
	for _, c := range []struct {
		topic, file       string
		agent, aggregator search.Evidence
	}{
		{"", "/var/log/shop/eu/app.log", search.Own, search.Possible},
		{"", "/srv/a [1].txt", search.Own, search.Possible},
		{"", "/var/log/audit/app.log", search.Foreign, search.Possible},
		{"payments", "", search.Foreign, search.Own},
		{"repay", "", search.Foreign, search.Foreign},
	} {
		for i, want := range []search.Evidence{c.agent, c.aggregator} {
			if got, _ := cfg.Sinks[i].indexOwner("").Reads("shop", c.topic, c.file); got != want {
				t.Errorf("%+v: %s gives %v", c, cfg.Sinks[i].Name, got)
			}
		}
	}
}
