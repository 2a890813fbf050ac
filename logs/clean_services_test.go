//go:build services

package logs

import (
	"fmt"
	"strings"
	"testing"

	"github.com/topo/topo/internal/testkit/testserver"
)

func TestNoPlantedSecretSurvivesOnAServer(t *testing.T) {
	rig, topic := newSearchRig(t, testserver.ElasticsearchURL), testserver.NewTopic(t, 1)
	cfg := storePlanted(t, fmt.Sprintf(`
  - {name: hbase, hbase: {zookeeper: %q, table: "%s_{system}", regions: 1}}
  - {name: search, %s}
  - {name: json, kafka: {brokers: %[4]q, topic: %[5]q}}
  - {name: raw, kafka: {brokers: %[4]q, topic: %[5]q, value: raw}}
  - {name: flume, kafka: {brokers: %[4]q, topic: %[5]q, value: flume}}`,
		testserver.ZooKeeperAddr, testserver.UniqueName(t), rig.settings("@-{system}", ""), testserver.KafkaAddr, topic.Name))

	rig.do("POST", "/@*/_refresh", "", nil)
	for _, sink := range cfg.Sinks[:2] {
		reader, err := sink.Open(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		defer reader.Close()
		wantNothingPlanted(t, query(t, reader, Query{}))
	}
	records := topic.Records()
	if len(records) != 3*plantedLines {
		t.Errorf("Kafka has %d records, want %d", len(records), 3*plantedLines)
	}
	for _, r := range records {
		if all := fmt.Sprintf("%s %s %s", r.Key, r.Value, r.Headers); strings.Contains(all, planted) {
			t.Errorf("a secret is left in %q", all)
		}
	}
}
