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
)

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
