//go:build services

package logs

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/topo/topo/internal/testkit/testserver"
)

func TestHBaseSink(t *testing.T) {
	testSink(t, func(t *testing.T) (func(string) string, string) {
		prefix := testserver.UniqueName(t) + "_"
		return func(more string) string {
			return fmt.Sprintf(`hbase: {zookeeper: %q, table: "%s{system}", regions: 2, compression: gz, %s}`,
				testserver.ZooKeeperAddr, prefix, more)
		}, prefix
	})
}

func TestJavaFindsAKeysRows(t *testing.T) {
	prefix := testserver.UniqueName(t) + "_"
	store(t, fmt.Sprintf(`hbase: {zookeeper: %q, table: "%s{system}"}`, testserver.ZooKeeperAddr, prefix),
		Record{ID: "a", System: "shop", Key: "用|1%", Time: brokerTime, Message: "登陆", Raw: []byte("the line")},
		Record{ID: "b", System: "shop", Key: "用|1%2"})

	var stderr strings.Builder
	java := exec.CommandContext(t.Context(), "java", "-XX:TieredStopAtLevel=1", "-cp", testserver.HBaseClassPath(t),
		"--add-opens", "java.base/java.nio=ALL-UNNAMED", "testdata/ReadKey.java", testserver.ZooKeeperAddr, prefix+"shop")
	java.Stderr = &stderr
	got, err := java.Output()
	want := `{"id":"a","system":"shop","key":"用|1%","time":"2020-01-05T00:00:00Z","message":"登陆","fields":{},` +
		`"origin":{"host":"","file":"","offset":0}}` + "\nthe line\n"
	if err != nil || string(got) != want {
		t.Errorf("Java printed %q, want %q: %v\n%s", got, want, err, &stderr)
	}
}
