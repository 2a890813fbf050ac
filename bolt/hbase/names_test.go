package hbase

import (
	"strings"
	"testing"
)

func TestTableNames(t *testing.T) {
	for _, name := range []string{"t", "_t", "Log-shop.2", "audit:payments", "default:t", "航班"} {
		if err := checkTableName(name); err != nil {
			t.Error(err)
		}
	}
	for _, name := range []string{
		"", ":t", "ns:", "a:b:c", "a,b", "a/b", "..", "-t", "n-s:t", "航班:t", "t\xff", "t\n", "𠀀",
		"hbase:meta", "zookeeper", strings.Repeat("t", 256),
	} {
		if err := checkTableName(name); err == nil || !strings.Contains(err.Error(), "is illegal") {
			t.Errorf("%q: got %v, want a refusal", name, err)
		}
	}
}
