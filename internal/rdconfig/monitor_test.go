package rdconfig

import (
	"log/slog"
	"testing"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

func TestAClientGetsAPropertyUnderOneName(t *testing.T) {
	config := rdkafka.ConfigMap{"security.protocol": "SASL_SSL", "sasl.mechanism": "GSSAPI", "sasl.mechanisms": "PLAIN"}
	given, monitor, err := Open(config, slog.New(slog.DiscardHandler),
		func(c *rdkafka.ConfigMap) (rdkafka.ConfigMap, error) { return *c, nil })
	if err != nil {
		t.Fatal(err)
	}
	defer monitor.Close()
	if _, both := given["sasl.mechanism"]; both || given["sasl.mechanisms"] != "PLAIN" {
		t.Errorf("the client got %v", given)
	}
}
