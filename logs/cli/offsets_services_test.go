//go:build services

package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topo/topo/internal/testkit/testserver"
)

func TestCutOverFromStormAndRewind(t *testing.T) {
	t.Parallel()
	topic := testserver.UniqueName(t)
	p := &pipeline{T: t, dir: t.TempDir(), topic: topic, group: topic}
	client, err := kgo.NewClient(kgo.SeedBrokers(testserver.KafkaAddr), kgo.DefaultProduceTopic(topic),
		kgo.AllowAutoTopicCreation(), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	var records []*kgo.Record
	for i := range 40 {
		records = append(records, &kgo.Record{Partition: int32(i % 4), Value: fmt.Append(nil, "line ", i)})
	}
	const config = `
sources: [{name: bus, kafka: {brokers: "${KAFKA}", topics: ["${TOPIC}"], group: "${GROUP}"}, format: text, system: bus}]
sinks: [{name: local, sqlite: {path: logs.db}}]
`
	nodes := fmt.Sprintf(`{"topic":%[1]q,"partition":0,"offset":7} {"topic":%[1]q,"partition":1,"offset":10}`, topic)
	if err := errors.Join(client.ProduceSync(t.Context(), records...).FirstErr(),
		os.WriteFile(filepath.Join(p.dir, "logs.yaml"), []byte(config), 0o600),
		os.WriteFile(filepath.Join(p.dir, "storm.json"), []byte(nodes), 0o600)); err != nil {
		t.Fatal(err)
	}

	for _, step := range [][2]string{
		{"offsets set --to latest --dry-run", topic + " 3 - 10 0 10 0"},
		{"offsets show -o json", `{"committed":null,"earliest":0,"lag":null,"latest":10,"partition":3,`},
		{"offsets set --storm storm.json --offset 2=8,3=10 -o json", `"lag":3,"latest":10,"partition":0,"to":7`},
		{"offsets show", topic + " 2 8 0 10 2"},
		{"run --once", "read 5,"},
		{"offsets set --to 24h", topic + " 0 10 0 0 10 10"},
		{"run --once", "read 40,"},
		{"query --count", "40"},
	} {
		if out := p.logtopology(strings.Fields(step[0])...); !strings.Contains(strings.Join(strings.Fields(out), " "), step[1]) {
			t.Fatalf("%s printed:\n%s\nwant %q", step[0], out, step[1])
		}
	}
}
