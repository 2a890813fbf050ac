package logs

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/topo/topo/topology"
)

func twoKafkaSources(a, b string) (*Config, error) {
	return parseConfig("f", fmt.Appendf(nil, `sources:
  - {name: a, kafka: {%s}}
  - {name: b, kafka: {%s}}
sinks: [{name: db, sqlite: {path: logs.db}}]
`, a, b))
}

func TestTwoSourcesMayNotShareAGroupAndATopic(t *testing.T) {
	const on = `brokers: "k:9092", group: g, `
	for _, c := range []struct{ a, b, want string }{
		{on + `topics: t`, on + `topics: t`, `the topic "t"`},
		{on + `topics: [s, t]`, on + `topics: [t, u]`, `the topic "t"`},
		{`brokers: "${K}", group: "${G}", topics: "${T}"`, `brokers: "${K}", group: "${G}", topics: "${T}"`, `"${T}"`},
		{on + `topics: t`, `brokers: ["j:9092", "PLAINTEXT://K"], group: g, topics: t`, `the topic "t"`},
		{on + `topics: t`, `brokers: "j:9092, k:9092", group: g, topics: t`, `the topic "t"`},
		{on + `pattern: 'log\..*'`, on + `topics: log.shop`, `the topic "log.shop"`},
		{on + `topics: log.shop`, on + `pattern: 'log|log\..*'`, `the topic "log.shop"`},
		{on + `pattern: '${P}'`, on + `pattern: '${P}'`, "the topics that match"},
		{on + `pattern: 'log\..*'`, on + `pattern: '.*\.shop'`, `a topic such as "log.shop"`},
		{on + `pattern: '(?i)LOG'`, on + `pattern: '^lo[f-h]$'`, `a topic such as "log"`},

		{on + `topics: t`, on + `topics: u`, ""},
		{on + `topics: t`, `brokers: "k:9092", group: h, topics: t`, ""},
		{on + `topics: t`, `brokers: "k:9093", group: g, topics: t`, ""},
		{`brokers: "${K}", group: g, topics: t`, `brokers: "${k}", group: g, topics: t`, ""},
		{on + `pattern: log`, on + `topics: log.shop`, ""},
		{on + `pattern: '.*'`, on + `topics: __own`, ""},
		{on + `pattern: '.*\.eu'`, on + `pattern: '.*\.us'`, ""},
		{on + `pattern: 'a*'`, on + `pattern: 'b*'`, ""},
		{on + `pattern: '[^.]*'`, on + `topics: "${T}"`, ""},
	} {
		_, err := twoKafkaSources(c.a, c.b)
		refused := err != nil && strings.HasPrefix(err.Error(), `f:3: sources[1]: the sources "a" and "b" have the same group`)
		if c.want == "" && err != nil || c.want != "" && (!refused || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("{%s} and {%s}: got %v, want %q", c.a, c.b, err, c.want)
		}
	}
}

func TestCheckGroupsSeesThroughVariablesAndAddresses(t *testing.T) {
	addresses := func(id string) []string {
		cluster, err := kfake.NewCluster(kfake.NumBrokers(2), kfake.ClusterID(id))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(cluster.Close)
		return cluster.ListenAddrs()
	}
	east, west := addresses("east"), addresses("west")
	cfg, err := twoKafkaSources(`brokers: "${A}", group: g, topics: t, properties: {isolation.level: read_committed}`,
		`brokers: "${B}", group: "${GROUP}", pattern: "${PATTERN}"`)
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("A", east[0])
	for _, c := range []struct {
		brokers, group, pattern string
		refused                 bool
	}{
		{east[0], "g", "t.*", true},
		{east[1], "g", "t.*", true},
		{west[0], "g", "t.*", false},
		{east[1], "h", "t.*", false},
		{east[1], "g", "u.*", false},
	} {
		t.Setenv("B", c.brokers)
		t.Setenv("GROUP", c.group)
		t.Setenv("PATTERN", c.pattern)
		if err := cfg.CheckGroups(t.Context()); (err != nil) != c.refused || topology.IsUnavailable(err) {
			t.Errorf("%+v: got %v", c, err)
		}
	}

	t.Setenv("A", "127.0.0.1:1")
	t.Setenv("B", "127.0.0.1:2")
	t.Setenv("PATTERN", "t")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := cfg.CheckGroups(ctx); !topology.IsUnavailable(err) {
		t.Errorf("with both clusters away: got %v", err)
	}
}

func TestTwoSourcesMayNotOverwriteEachOthersDocuments(t *testing.T) {
	for index, refused := range map[string]bool{"log": true, "log-{system}": false} {
		_, err := parseConfig("f", []byte(`
sources:
  - {name: a, kafka: {brokers: b, topics: t, group: a}, system: first}
  - {name: b, kafka: {brokers: b, topics: t, group: b}, system: second}
sinks: [{name: out, elasticsearch: {url: "http://e", index: "`+index+`"}}]`))
		if refused != (err != nil) || refused && !strings.Contains(err.Error(), "would overwrite each other") {
			t.Errorf("index: %s gives %v", index, err)
		}
	}
}
