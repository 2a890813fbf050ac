package testserver

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
)

const flumeVersion = "1.11.0"

// Flume is a private Flume agent.
type Flume struct{ *Server }

// StartFlume starts the agent named a of a Flume configuration. It has the TAILDIR source and the Kafka source and sink.
// It listens on no port unless the configuration says so.
func StartFlume(t testing.TB, properties string) Flume {
	t.Helper()
	return Flume{startPrivate(t, &kind{
		name: "flume",
		fetch: mavenJars("flume",
			"org.apache.flume:flume-ng-node:"+flumeVersion,
			"org.apache.flume.flume-ng-sources:flume-taildir-source:"+flumeVersion,
			"org.apache.flume.flume-ng-sources:flume-kafka-source:"+flumeVersion,
			"org.apache.flume.flume-ng-sinks:flume-ng-kafka-sink:"+flumeVersion,
			"org.slf4j:slf4j-simple:1.7.36"),
		setUp: func(_ context.Context, in *instance) error { return writeFile(in.dir, "flume.conf", properties) },
		command: func(in *instance) []string {
			return java("-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Duser.home="+in.dir,
				"-Dorg.slf4j.simpleLogger.log.org.apache.kafka=warn", "-cp", jars(in.program),
				"org.apache.flume.node.Application", "--no-reload-conf", "-n", "a", "-f", "flume.conf")
		},
		probe: func(_ context.Context, in *instance) error {
			log, err := os.ReadFile(in.logPath())
			if err == nil && !strings.Contains(string(log), "Starting Source") {
				err = errors.New("it has started no source")
			}
			return err
		},
	})}
}

// Log returns all that the agent has logged.
func (f Flume) Log() string {
	f.t.Helper()
	log, err := os.ReadFile(f.instance.logPath())
	check(f.t, err)
	return string(log)
}
