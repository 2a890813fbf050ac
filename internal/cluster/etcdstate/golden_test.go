package etcdstate

import (
	"encoding/base64"
	"os"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
)

func TestGoldenValuesAreRead(t *testing.T) {
	golden, err := os.ReadFile("testdata/v1.txtar")
	if err != nil {
		t.Fatal(err)
	}
	snap, texts := NewSnapshot(), map[string]string{}
	for _, section := range strings.Split("\n"+string(golden), "\n-- ")[1:] {
		key, data, _ := strings.Cut(section, " --\n")
		encoded, text, _ := strings.Cut(data, "\n")
		value, err := base64.StdEncoding.DecodeString(encoded)
		if err == nil {
			snap.apply(entry{key: key, value: value})
			err = snap.Unreadable[key]
		}
		texts[key] = text
		if err != nil {
			t.Fatalf("%s: %v", key, err)
		}
	}
	for key, got := range map[string]proto.Message{
		"cluster": snap.Cluster, "leader": snap.Leader, "nimbuses/n2": snap.Nimbuses["n2"],
		"hosts/web1": snap.Hosts["web1"], "cordons/web2": snap.Cordons["web2"],
		"topologies/shop": snap.Topologies["shop"], "histories/shop": snap.Histories["shop"],
		"assignments/shop": snap.Assignment("shop"), "pins/shop": snap.Pins["shop"],
		"workers/shop/7/1": snap.Notice("shop", 1), "kills/old": snap.Kills["old"],
	} {
		want := got.ProtoReflect().New().Interface()
		if err := prototext.Unmarshal([]byte(texts[key]), want); err != nil || !proto.Equal(got, want) {
			t.Errorf("%s is read as {%v}, want {%v}: %v", key, got, want, err)
		}
	}
}
