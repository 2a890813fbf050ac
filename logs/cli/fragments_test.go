package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
)

const cardMask = ", clean: [mask: {fields: password, patterns: card}]"

func TestNoFragmentOfASecretIsStored(t *testing.T) {
	const lines, records = "files: {paths: a.log}", "files: {paths: a.log, multiline: java}"
	const log4j = ", format: log4j, pattern: '%d [%t] %m%n', time: {zone: UTC}"
	for kind, c := range map[string]struct {
		source, first, rest string
		rotate              bool
		hidden, stored      []string
	}{
		"half a card":     {lines, "one\r\npaid 41111111", "11111111\r\ntwo\r\n", false, []string{"1111"}, []string{"one", "two"}},
		"half a URL":      {lines, "one\r\nopen pg://kim:hunter", "2@db\r\n", false, []string{"hunter"}, []string{"one"}},
		"a harmless end":  {lines, "one\r\nserver started", "", false, []string{"part_of"}, []string{"server started"}},
		"rotated in line": {lines, "one\npassword=hun", "ter2\ntwo\n", true, []string{"ter2"}, []string{"password=***", "two"}},
		"rotated card":    {lines, "paid 41111111", "11111111\ntwo\n", true, []string{"1111"}, []string{"two"}},
		"rotated record":  {records, "password:\n", "  hunter2\ntwo\n", true, []string{"hunter2"}, []string{"two"}},
		"rotated trace":   {records, "failed\n", "  at a.B\n", true, []string{"part_of"}, []string{"at a.B"}},
		"a crashed log":   {lines, "one\nstopping", "started\n", true, []string{"part_of"}, []string{"stopping", "started"}},
		"a late secret":   {records, "password:\n", "  hunter2\ntwo\n", false, []string{"hunter2"}, []string{"two"}},
		"a late repeat":   {records, "password=hunter2\n", "  at a.hunter2\ntwo\n", false, []string{"hunter2"}, []string{"two"}},
		"a late trace":    {records, "failed\n", "  at a.B\n", false, nil, []string{"at a.B"}},
		"a late log4j trace": {
			lines + log4j, "2026-03-14 09:03:24,102 [main] failed\n", "  at a.B\n", false, nil, []string{"at a.B"},
		},
		"a late part's field": {
			lines + log4j, "2026-03-14 09:03:24,102 [hunter2] password=hunter2\n", "  at a.B\n", false, []string{"hunter2", "a.B"}, nil,
		},
		"an unknown past": {records, "  hunter2\ntwo\n", "", false, []string{"hunter2"}, []string{"two"}},
	} {
		t.Run(kind, func(t *testing.T) {
			r := newFilesRig(t, c.source+cardMask)
			r.append("a.log", c.first)
			r.expect("run --once", 0)
			if c.rotate {
				r.must(os.Rename(r.path("a.log"), r.path("a.log.1")))
			}
			r.append("a.log", c.rest)
			r.expect("run --once", 0)
			out := strings.ReplaceAll(r.expect("query", 0, c.stored...), r.dir, "")
			for _, text := range c.hidden {
				if strings.Contains(out, text) {
					t.Errorf("%q is stored:\n%s", text, out)
				}
			}
			r.expect("audit", 0, "missing 0")
		})
	}
}

func TestAnAgentMarksFragmentsForTheNextHopsMask(t *testing.T) {
	for _, value := range []string{"json", "raw"} {
		t.Run(value, func(t *testing.T) {
			t.Parallel()
			cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "t", "dead"))
			agent, aggregator := filesRig{t, t.TempDir(), name}, filesRig{t, t.TempDir(), name}
			agent.must(err)
			defer cluster.Close()
			brokers := `brokers: "` + cluster.ListenAddrs()[0] + `"`
			agent.append("logs.yaml", "sources: [{name: app, system: shop, files: {paths: '*.log'}}]\n"+
				"sinks: [{name: bus, kafka: {"+brokers+", topic: t, value: "+value+"}}]")
			aggregator.configure("kafka: {" + brokers + ", topics: t, group: g}" + cardMask)
			aggregator.append("logs.yaml", "dead_letters: {kafka: {"+brokers+", topic: dead}}")

			agent.append("a.log", "one\r\npaid 41111111")
			agent.append("b.log", "two\r\nstarted")
			agent.expect("run --once", 0, "stored 4")
			agent.must(os.Rename(agent.path("a.log"), agent.path("a.log.1")))
			agent.append("a.log", "11111111\r\n")
			agent.expect("run --once", 0, "stored 1")
			aggregator.expect("run --once", 0, "stored 3, dead-lettered 2")
			if out := aggregator.expect("query -o json", 0, "started"); strings.Contains(out, "11111111") || strings.Contains(out, "part_of") {
				t.Error(out)
			}
			if sent := cluster.PartitionInfo("dead", 0).HighWatermark; sent > 0 {
				t.Errorf("%d dead letters were sent to Kafka", sent)
			}
		})
	}
}
