package testserver

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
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
	fetch: mavenJars("kafka",
		"org.apache.kafka:kafka_2.13:"+kafkaVersion,
		"org.apache.kafka:kafka-tools:"+kafkaVersion,
		"org.slf4j:slf4j-simple:1.7.36"),
	setUp:   func(ctx context.Context, in *instance) error { return setUpKafka(ctx, in, nil) },
	command: func(in *instance) []string { return kafkaTool(in, "kafka.Kafka", "server.properties") },
	probe:   probeKafka,
}

// kafkaTool returns the command line that runs a Kafka class. It uses only the C1 compiler, to leave the CPU to the
// tests.
func kafkaTool(in *instance, args ...string) []string {
	return append(java("-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", jars(in.program)), args...)
}

// brokerSettings returns the settings that are common to all Kafka versions.
func brokerSettings(in *instance) []string {
	return []string{
		"advertised.listeners=PLAINTEXT://" + in.addr(),
		"log.dirs=data",
		"num.partitions=4",
		"offsets.topic.num.partitions=1",
		"offsets.topic.replication.factor=1",
		"transaction.state.log.num.partitions=1",
		"transaction.state.log.replication.factor=1",
		"transaction.state.log.min.isr=1",
		"group.initial.rebalance.delay.ms=0",
		"log.retention.ms=-1", // test records may have old timestamps
		"log.cleaner.backoff.ms=1000",
		"log.cleaner.dedupe.buffer.size=8388608",
	}
}

func writeSettings(in *instance, settings []string) error {
	return writeFile(in.dir, "server.properties", strings.Join(settings, "\n")+"\n")
}

// setUpKafka writes a broker's settings and formats its storage. The extra settings override the defaults.
func setUpKafka(ctx context.Context, in *instance, extra []string, formatArgs ...string) error {
	controller := loopback(in.ports[1])
	settings := append(brokerSettings(in),
		"process.roles=broker,controller",
		"node.id=1",
		fmt.Sprintf("listeners=PLAINTEXT://%s,CONTROLLER://%s", in.addr(), controller),
		"controller.listener.names=CONTROLLER",
		"controller.quorum.voters=1@"+controller)
	if err := writeSettings(in, append(settings, extra...)); err != nil {
		return err
	}
	const clusterID = "dG9wby10ZXN0LXNlcnZlcg"
	format := kafkaTool(in, "kafka.tools.StorageTool", "format", "-t", clusterID, "-c", "server.properties")
	return runIn(ctx, in.dir, append(format, formatArgs...)...)
}

// probeKafka relies on a broker answering no request until the controller has let it into the cluster.
func probeKafka(ctx context.Context, in *instance) error {
	_, err := metadataAt(ctx, in.addr())
	return err
}

// askBroker sends a request to the broker at addr and to no other, so the answer is that broker's own view.
func askBroker[R kmsg.Response](ctx context.Context, addr string, request kmsg.Request) (reply R, err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	client, err := kgo.NewClient(kgo.SeedBrokers(addr))
	if err != nil {
		return reply, err
	}
	defer client.Close()
	response, err := client.SeedBrokers()[0].Request(ctx, request)
	if err != nil {
		return reply, err
	}
	return response.(R), nil
}

// metadataAt returns what one broker knows of all brokers and topics.
func metadataAt(ctx context.Context, addr string) (*kmsg.MetadataResponse, error) {
	return askBroker[*kmsg.MetadataResponse](ctx, addr, kmsg.NewPtrMetadataRequest())
}

const (
	oldKafkaVersion = "1.1.1"
	// oldKafkaJava is the last long-term release on which that Kafka's ZooKeeper client can connect.
	oldKafkaJava = 11
)

// StartOldKafka starts a private Kafka 1.1 and its ZooKeeper. It has no static members, no topic ids, and no leader
// epochs for clients. It allows sessions of up to an hour.
func StartOldKafka(t testing.TB) *Server {
	t.Helper()
	zookeeper := startPrivate(t, &kind{
		name: "zookeeper", ports: make([]int, 1), fetch: fetchOldKafka, probe: probeZooKeeper,
		setUp: func(ctx context.Context, in *instance) error {
			return setUpOldKafka(ctx, in, "dataDir=data", "clientPortAddress=127.0.0.1",
				"clientPort="+strconv.Itoa(in.ports[0]), "maxSessionTimeout=120000", "forceSync=no")
		},
		command: oldKafkaCommand("org.apache.zookeeper.server.ZooKeeperServerMain"),
	})
	return startPrivate(t, &kind{
		name: "kafka1", ports: make([]int, 1), fetch: fetchOldKafka, probe: probeOldKafka,
		setUp: func(ctx context.Context, in *instance) error {
			return setUpOldKafka(ctx, in, append(brokerSettings(in), "broker.id=1", "listeners=PLAINTEXT://"+in.addr(),
				"zookeeper.connect="+zookeeper.Addr(), "zookeeper.session.timeout.ms=120000",
				"group.max.session.timeout.ms=3600000")...)
		},
		command: oldKafkaCommand("kafka.Kafka"),
	})
}

var fetchOldKafka = mavenJars("kafka1", "org.apache.kafka:kafka_2.12:"+oldKafkaVersion, "org.slf4j:slf4j-simple:1.7.36")

// setUpOldKafka writes the settings of the broker or of ZooKeeper, and links the Java that runs it.
func setUpOldKafka(ctx context.Context, in *instance, settings ...string) error {
	home, err := findJava(ctx, oldKafkaJava, oldKafkaJava)
	if err != nil {
		return err
	}
	if err := os.Symlink(home, filepath.Join(in.dir, "java")); err != nil {
		return err
	}
	return writeSettings(in, settings)
}

func oldKafkaCommand(class string) func(*instance) []string {
	return func(in *instance) []string {
		argv := kafkaTool(in, "-Dzookeeper.jmx.log4j.disable=true", class, "server.properties")
		argv[0] = filepath.Join(in.dir, "java", "bin", "java")
		return argv
	}
}

func probeZooKeeper(ctx context.Context, in *instance) error {
	conn, err := sendProbe(ctx, in.addr(), []byte("srvr"))
	if err != nil {
		return err
	}
	reply, err := io.ReadAll(conn)
	if err == nil && !strings.Contains(string(reply), "Mode: standalone") {
		return fmt.Errorf("ZooKeeper says %q", reply)
	}
	return err
}

// probeOldKafka waits for the broker to list itself, because it answers requests before it has any metadata from the
// controller.
func probeOldKafka(ctx context.Context, in *instance) error {
	reply, err := metadataAt(ctx, in.addr())
	if err == nil && (len(reply.Brokers) == 0 || reply.ControllerID < 0) {
		return fmt.Errorf("it lists %d brokers, and the controller %d", len(reply.Brokers), reply.ControllerID)
	}
	return err
}
