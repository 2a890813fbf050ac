package cli

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/topo/topo/spout/kafka"
)

const (
	node0 = `{"topology":{"id":"logs-7-1500000000","name":"logs"},"offset":9007199254740993,"partition":0,` +
		`"broker":{"host":"kafka1","port":9092},"topic":"bus"}`
	node1 = `{"offset":0,"partition":1,"topic":"bus"}`
)

func stormFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "zookeeper.json")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestStormOffsetsAsPeopleSaveThem(t *testing.T) {
	want := []kafka.Offset{{Topic: "bus", Offset: 9007199254740993}, {Topic: "bus", Partition: 1}}
	for name, text := range map[string]string{
		"lines":    node0 + "\n" + node1 + "\n",
		"joined":   node0 + node1,
		"an array": "\ufeff[\r\n" + strings.ReplaceAll(node0, "{", "{\r\n  ") + ",\r\n" + node1 + "]",
		"ZooKeeper's shell": "WATCHER::\n[zk: localhost:2181(CONNECTED) 0] get /storm/logs/partition_0\n" + node0 +
			"\ncZxid = 0x1d\ndataLength = 151\n[zk: localhost:2181(CONNECTED) 1] get /storm/logs/partition_1\n" + node1,
	} {
		if got, err := readStormOffsets(stormFile(t, text)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestDamagedStormOffsets(t *testing.T) {
	for text, want := range map[string]string{
		"":                                "holds no offsets",
		node0 + "\n" + node1[:20]:         "line 2: the JSON that begins here is damaged",
		node0 + "\n" + node1[1:]:          "line 2: an offset stands outside",
		`{"topic":"bus","offset":1}`:      "lacks",
		`{"offset":1,"nextOffset":2}`:     "Trident",
		`{"topic":"bus","partition":1.5}`: "damaged",
	} {
		if _, err := readStormOffsets(stormFile(t, text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got the error %v, want one with %q", text, err, want)
		}
	}
}

func TestTypedOffsetsOverrideTheFile(t *testing.T) {
	typed, err := appendOffsets(nil, "0=5, bus:2=7")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := gatherOffsets(kafka.Config{Pattern: "b.*"}, typed, nil); err == nil {
		t.Error("an offset without a topic was taken for a pattern")
	}
	got, err := gatherOffsets(kafka.Config{Topics: []string{"bus"}}, typed, []string{stormFile(t, node0+node1)})
	want := []kafka.Offset{{Topic: "bus", Offset: 5}, {Topic: "bus", Partition: 2, Offset: 7}, {Topic: "bus", Partition: 1}}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, bad := range []string{"", "5", "0=-1", "0=1,", "0=1,000", "0=99999999999999999999"} {
		if _, err := appendOffsets(nil, bad); err == nil {
			t.Errorf("--offset %q was taken", bad)
		}
	}
}
