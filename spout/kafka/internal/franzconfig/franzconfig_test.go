package franzconfig

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestEachPropertyOnTheListHasItsEffect(t *testing.T) {
	got, err := Translate("SSL://127.0.0.1:1, 127.0.0.1:2", map[string]string{
		"client.id": "mine", "client.rack": "east", "isolation.level": "READ_UNCOMMITTED", "check.crcs": "False",
		"fetch.wait.max.ms": "70", "fetch.min.bytes": "0x10", "fetch.max.bytes": "3000", "message.max.bytes": "2000",
		"max.partition.fetch.bytes": "1", "fetch.message.max.bytes": "900", "receive.message.max.bytes": "5000",
		"queued.max.messages.kbytes": "2", "queued.min.messages": "7", "topic.metadata.refresh.interval.ms": "1500",
		"socket.timeout.ms": "4000", "session.timeout.ms": "6000",
	})
	if err != nil {
		t.Fatal(err)
	}
	client, err := kgo.NewClient(got.Options...)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	options := fmt.Sprintln(client.OptValue(kgo.ClientID), client.OptValue(kgo.SeedBrokers), client.OptValue(kgo.RequestTimeoutOverhead))
	if options != "mine [127.0.0.1:1 127.0.0.1:2] 4s\n" {
		t.Errorf("the client has %s", options)
	}
	got.Options = nil
	if want := (Settings{
		Rack: "east", MaxWait: 70 * time.Millisecond, MinBytes: 16, MaxBytes: 3000, MaxPartitionBytes: 900, MaxReceiveBytes: 5000,
		QueueBytes: 2048, QueueRecords: 7, RefreshEvery: 1500 * time.Millisecond,
	}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestNothingIsApproximated(t *testing.T) {
	const secret = "a secret"
	for want, properties := range map[string]map[string]string{
		"GSSAPI":                {"security.protocol": "SASL_PLAINTEXT"},
		"OAUTHBEARER":           {"security.protocol": "sasl_ssl", "sasl.mechanism": "OAUTHBEARER"},
		"ssl.crl.location":      {"security.protocol": "ssl", "ssl.crl.location": "revoked.pem"},
		"ssl.cipher.suites":     {"security.protocol": "ssl", "ssl.cipher.suites": "AES256-SHA"},
		"ssl.ca.location":       {"security.protocol": "ssl", "ssl.ca.location": t.TempDir()},
		"ssl.key.location":      {"security.protocol": "ssl", "ssl.key.pem": secret, "ssl.key.password": secret},
		"ssl.keystore.location": {"security.protocol": "ssl", "ssl.keystore.location": "none.p12", "ssl.keystore.password": secret},
		"broker.address.family": {"broker.address.family": "v4"},
	} {
		if _, err := Translate("127.0.0.1:1", properties); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("%v gives %v, want a refusal that names %s", properties, err, want)
		}
	}
}
