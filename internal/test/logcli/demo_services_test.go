//go:build services

package logcli

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/internal/testkit/testserver"
)

func TestDemoThroughKafkaAndHBase(t *testing.T) {
	t.Parallel()
	out := demo(t, "", []string{"hbase"}, samplePatterns...)

	client, err := hbase.Open(hbase.Config{ZooKeeper: testserver.ZooKeeperAddr}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	tables, err := client.Tables(t.Context())
	prefix := regexp.MustCompile(`demo\d+x\d+_`).FindString(out)
	if err != nil || slices.ContainsFunc(tables, func(table string) bool { return strings.HasPrefix(table, prefix) }) {
		t.Errorf("tables %s* were left behind: %v", prefix, err)
	}
}
