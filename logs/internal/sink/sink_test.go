package sink

import "testing"

// Files sources store these hashes with their positions.
func TestDestinationsKeepTheirHashes(t *testing.T) {
	file := mustFile(t, `
sources: [{name: in, files: {paths: x}}]
sinks:
  - {name: a, sqlite: {path: /data/logs.db}}
  - {name: b, kafka: {brokers: ["127.0.0.2:1", "127.0.0.1:1"], topic: logs}}
  - {name: c, hbase: {zookeeper: ["127.0.0.2:1", "127.0.0.1:1"]}}
  - {name: d, elasticsearch: {url: ["http://127.0.0.2:1", "http://127.0.0.1:1"]}}
`)
	for i, want := range []string{"05bfc2dc0b77d427", "741e6bc0e13b139d", "5ca8b8a6ffd34b96", "157fa58b8d5d08af"} {
		if got := file.Sinks[i].Destination(); got != want {
			t.Errorf("%s: got %s, want %s", file.Sinks[i].Kind, got, want)
		}
	}
}
