//go:build services

package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/topo/topo/internal/testkit/testserver"
)

// The samples run as they are shipped, but for their folders and for names that others on the servers must not share.
func TestTheSampleAgentAndAggregator(t *testing.T) {
	bus, c := newTopic(t), &cluster{tb: t, dir: t.TempDir()}
	prefix := bus.name
	t.Setenv("KAFKA_BROKERS", testserver.KafkaAddr)
	t.Setenv("ZOOKEEPER", testserver.ZooKeeperAddr)
	t.Setenv("ELASTICSEARCH_URL", testserver.ElasticsearchURL)
	t.Cleanup(func() { deleteIndices(t, prefix) })
	replacer := strings.NewReplacer(`"/var/log/`, `"logs/`, "data_dir: /var/lib/", "data_dir: ",
		`"log.{system}"`, bus.name, `'log\..*'`, bus.name, "group: aggregator", "group: "+bus.name,
		`"log_{`, `"`+prefix+`_{`, `"log-{`, `"`+prefix+`-{`, "alias: log,", "alias: "+prefix+",",
		"delete_after: 180d", "delete_after: 36500d") // the lines below do not get any younger
	for sample, name := range map[string]string{"agent.yaml": "agent.yaml", "aggregator.yaml": configFile} {
		text, err := os.ReadFile("../../../examples/logtopology/configs/" + sample)
		check(t, err)
		c.write(name, replacer.Replace(string(text)))
	}
	for name, text := range map[string]string{
		"shop/app.log.1":    "2026-03-14 09:00:01,000 [a.Shop]-[ERROR] failed\njava.io.IOException\n\tat a.Shop.buy()\n",
		"shop/app.log.2.gz": "\x1f\x8b\x08\x00",
		"payments/pay.log":  "2026-03-14 09:00:02,000 [a.Pay]-[INFO] paid\n",
		"nginx/access.log":  `192.0.2.1 - - [14/Mar/2026:09:00:03 +0000] "GET / HTTP/1.1" 200 5 "-" "curl"` + "\n",
	} {
		check(t, os.MkdirAll(filepath.Join(c.dir, "logs", filepath.Dir(name)), 0o700))
		c.write("logs/"+name, text)
	}

	c.run("logtopology", "check", "--config", "agent.yaml")
	c.run("logtopology", "run", "--once", "--config", "agent.yaml")
	c.run("logtopology", "run", "--once")
	want := []string{
		`["shop","2026-03-14T09:00:01Z","web","ERROR"]`, `["payments","2026-03-14T09:00:02Z","billing","INFO"]`,
		`["nginx","2026-03-14T09:00:03Z","200"]`,
	}
	for _, sink := range []string{"store", "search"} {
		eventually(t, func() error { // an index shows its documents a little later
			var got []string
			for record := range bytes.Lines(c.run("logtopology", "query", "--sink", sink, "-o", "json")) {
				got = append(got, gjson.GetBytes(record, "[system,time,fields.team,fields.level,fields.status]").Raw)
			}
			return unless(slices.Equal(got, want), fmt.Sprintf("%s has %v, want %v", sink, got, want))
		})
	}
}

func deleteIndices(t *testing.T, prefix string) {
	for _, system := range []string{"shop", "payments", "nginx"} {
		for _, path := range []string{"/%s-%s-2026.03", "/_index_template/topo-%s-%s"} {
			request, err := http.NewRequest(http.MethodDelete, testserver.ElasticsearchURL+fmt.Sprintf(path, prefix, system), nil)
			check(t, err)
			response, err := http.DefaultClient.Do(request)
			check(t, err)
			check(t, response.Body.Close())
		}
	}
}
