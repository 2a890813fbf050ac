//go:build services

package cli

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/logs"
	"github.com/topo/topo/topology"
)

func TestNoSecretReachesKafkaAsARecordOrALetter(t *testing.T) {
	t.Parallel()
	p := stage(t, testserver.UniqueName(t), `
sources:
  - {name: app, files: {paths: app.log}, format: json, clean: [mask: {fields: password}]}
sinks:
  - {name: json, kafka: {brokers: "${KAFKA}", topic: "${TOPIC}"}}
  - {name: raw, kafka: {brokers: "${KAFKA}", topic: "${TOPIC}", value: raw}}
  - {name: flume, kafka: {brokers: "${KAFKA}", topic: "${TOPIC}", value: flume}}
  - {name: db, sqlite: {path: logs.db, max_tables: 1}}
dead_letters:
  kafka: {brokers: "${KAFKA}", topic: "${TOPIC}"}
`)
	p.write("app.log", `{"password":"unparsed secret"`+"\n"+
		`{"system":"a","key":"a secret","password":"a secret"}`+"\n"+`{"system":"b","password":"refused secret"}`+"\n")
	if got := p.logtopology("run", "--once"); !strings.HasPrefix(got, "read 3, stored 7, dead-lettered 2") ||
		!strings.Contains(got, p.topic+" (1) and in ") {
		t.Errorf("the summary is:\n%s", got)
	}

	letters := 0
	for _, r := range consume(t, p.topic, 7) {
		all := string(r.Key) + string(r.Value)
		for _, h := range r.Headers {
			all += string(h.Value)
		}
		var letter topology.DeadLetter
		if letter.UnmarshalJSON(r.Value) == nil && letter.Component == "db" {
			letters, all = letters+1, all+string(letter.Value)
		}
		if strings.Contains(all, "secret") || !strings.Contains(all, "***") {
			t.Errorf("Kafka has %q", all)
		}
	}
	var local []string
	for letter, err := range topology.ReadDeadLetters(filepath.Join(p.dir, "topo-data", name)) {
		var r logs.Record
		if err != nil || letter.Decode(&r) != nil {
			t.Fatalf("a local letter cannot be read: %v", err)
		}
		local = append(local, string(r.Raw))
	}
	if letters != 1 || len(local) != 1 || local[0] != `{"password":"unparsed secret"` {
		t.Errorf("Kafka has %d of the sink's letters, and the local store has %q", letters, local)
	}
}
