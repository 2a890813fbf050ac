package kafkaconf

import (
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/twmb/franz-go/pkg/kfake"
)

func TestAClientGetsAPropertyUnderOneName(t *testing.T) {
	config := rdkafka.ConfigMap{"security.protocol": "SASL_SSL", "sasl.mechanism": "GSSAPI", "sasl.mechanisms": "PLAIN"}
	given, monitor, err := Open(config, slog.New(slog.DiscardHandler), Trace{},
		func(c *rdkafka.ConfigMap) (rdkafka.ConfigMap, error) { return *c, nil })
	if err != nil {
		t.Fatal(err)
	}
	defer monitor.Close()
	if _, both := given["sasl.mechanism"]; both || given["sasl.mechanisms"] != "PLAIN" {
		t.Errorf("the client got %v", given)
	}
}

func TestAClientBacksOffFromABrokerThatIsAway(t *testing.T) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	var attempts atomic.Int32
	trace := Trace{"broker", func(line rdkafka.LogEvent) {
		if strings.Contains(line.Message, "Connecting to") {
			attempts.Add(1)
		}
	}}
	var logged strings.Builder
	log := slog.New(slog.NewTextHandler(&logged, &slog.HandlerOptions{Level: slog.LevelDebug}))
	config := rdkafka.ConfigMap{"bootstrap.servers": cluster.ListenAddrs()[0]}
	producer, monitor, err := Open(config, log, trace, rdkafka.NewProducer)
	if err != nil {
		t.Fatal(err)
	}
	admin, err := rdkafka.NewAdminClientFromProducer(producer)
	if err != nil {
		t.Fatal(err)
	}
	askController := func(timeout time.Duration) error {
		_, err := admin.DescribeConfigs(t.Context(), []rdkafka.ConfigResource{{Type: rdkafka.ResourceTopic, Name: "t"}},
			rdkafka.SetAdminRequestTimeout(timeout))
		return err
	}
	if err := askController(time.Minute); err != nil {
		t.Error(err)
	}
	cluster.Close()
	began := time.Now()
	for range 20 {
		if askController(50*time.Millisecond) == nil {
			t.Error("a closed broker has answered")
		}
	}
	producer.Close()
	monitor.Close()
	// A slow machine only raises the limit.
	if n, most := int(attempts.Load()), 10+int(3*time.Since(began).Seconds()); n == 0 || n > most {
		t.Errorf("the client tried to connect %d times, want up to %d", n, most)
	}
	if strings.Contains(logged.String(), "DEBUG") {
		t.Errorf("the trace is in the log:\n%.500s", &logged)
	}
}
