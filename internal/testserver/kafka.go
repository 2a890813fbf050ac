package testserver

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// KafkaAddr is the address of the shared Kafka broker. It creates topics on first use, with four partitions.
const KafkaAddr = "127.0.0.1:19092"

const kafkaVersion = "4.4.0"

// StartKafka starts a private Kafka broker, set up like the shared one.
func StartKafka(t testing.TB) *Server {
	t.Helper()
	return startPrivate(t, kafkaKind)
}

var kafkaKind = &kind{
	name:  "kafka",
	ports: []int{19092, 19093}, // broker, controller
	fetch: func(ctx context.Context) (string, error) {
		return fetchJars(ctx, "kafka",
			"org.apache.kafka:kafka_2.13:"+kafkaVersion,
			"org.apache.kafka:kafka-tools:"+kafkaVersion,
			"org.slf4j:slf4j-simple:1.7.36")
	},
	setUp:   func(ctx context.Context, in *instance) error { return setUpKafka(ctx, in, nil) },
	command: func(in *instance) []string { return kafkaTool(in, "kafka.Kafka", "server.properties") },
	probe:   probeKafka,
}

// kafkaTool runs a class with the quick compiler alone: a broker mostly moves bytes, and the cores are for the tests.
func kafkaTool(in *instance, args ...string) []string {
	return append(java("-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", jars(in.program)), args...)
}

// setUpKafka formats a broker's storage. Of two settings with one key, the extra one counts.
func setUpKafka(ctx context.Context, in *instance, extra []string, formatArgs ...string) error {
	broker, controller := loopback(in.ports[0]), loopback(in.ports[1])
	settings := []string{
		"process.roles=broker,controller",
		"node.id=1",
		fmt.Sprintf("listeners=PLAINTEXT://%s,CONTROLLER://%s", broker, controller),
		"advertised.listeners=PLAINTEXT://" + broker,
		"controller.listener.names=CONTROLLER",
		"controller.quorum.voters=1@" + controller,
		"log.dirs=data",
		"num.partitions=4",
		"offsets.topic.num.partitions=1",
		"offsets.topic.replication.factor=1",
		"transaction.state.log.num.partitions=1",
		"transaction.state.log.replication.factor=1",
		"transaction.state.log.min.isr=1",
		"group.initial.rebalance.delay.ms=0",
		"log.retention.ms=-1", // test records may carry times long past
		"log.cleaner.backoff.ms=1000",
		"log.cleaner.dedupe.buffer.size=8388608",
	}
	if err := writeFile(in.dir, "server.properties", strings.Join(append(settings, extra...), "\n")+"\n"); err != nil {
		return err
	}
	const clusterID = "dG9wby10ZXN0LXNlcnZlcg"
	format := kafkaTool(in, "kafka.tools.StorageTool", "format", "-t", clusterID, "-c", "server.properties")
	return runIn(ctx, in.dir, append(format, formatArgs...)...)
}

// probeKafka relies on a broker answering no request until the controller has let it into the cluster.
func probeKafka(ctx context.Context, in *instance) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(in.addr()))
	if err != nil {
		return err
	}
	defer client.Close()
	return client.Ping(ctx)
}
