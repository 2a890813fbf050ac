package testserver

import (
	"os"
	"strings"
	"testing"
)

func TestManualHasTheTestedVersions(t *testing.T) {
	page, err := os.ReadFile("../../../docs/reference/limits.md")
	if err != nil {
		t.Fatal(err)
	}
	hbase, _, _ := strings.Cut(hbaseVersion, "-")
	for _, row := range [][2]string{
		{"Kafka", kafkaVersion}, {"Kafka", oldKafkaVersion}, {"librdkafka", librdkafkaVersion}, {"HBase", hbase},
		{"Elasticsearch", elasticsearch9.version}, {"Elasticsearch", elasticsearch7.version},
		{"OpenSearch", openSearch.version}, {"etcd", strings.TrimPrefix(etcdVersion, "v")},
		{"SeaweedFS, as S3", seaweedVersion}, {"Flume", flumeVersion},
	} {
		if want := "| " + row[0] + " | " + row[1] + " |"; !strings.Contains(string(page), want) {
			t.Errorf("docs/reference/limits.md has no row %s", want)
		}
	}
}

func TestEtcdIsTheVersionThatTheModuleRequires(t *testing.T) {
	goMod, err := os.ReadFile("../../../go.mod")
	if err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(string(goMod), etcdModule+" "+etcdVersion+"\n") {
		t.Errorf("go.mod does not require %s %s: change etcdVersion", etcdModule, etcdVersion)
	}
}
