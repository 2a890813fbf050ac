//go:build services

package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/topo/topo/internal/testkit/testserver"
)

const (
	recordWait = 200 * time.Millisecond

	agentConfig = `
data_dir: agent
sources:
  - name: java
    files: {paths: "logs/java_*.log*", multiline: java, wait: %v}
    system: "{file}"
    format: log4j
    pattern: "%%d [%%c]-[%%p] %%m%%n"
    on_error: raw
  - {name: plain, files: {paths: "logs/plain_*.log*"}, system: "{file}"}
sinks:
  - {name: out, kafka: {brokers: %q, topic: %s}}
`
	aggregatorConfig = `
sources:
  - {name: bus, kafka: {brokers: %q, topics: [%s], group: %[2]s}, tasks: 2, format: json}
sinks:
  - %s
`
	logrotateConfig = `
rotate 400
missingok
%[1]s/*_renamed.log {
	create
}
%[1]s/*_copied.log {
	copytruncate
}
`
)

func TestFilesReachHBaseExactlyOnceThroughRotationAndKills(t *testing.T) {
	length, leastAgentKills, leastWorkerKills := 5*time.Second, 4, 2
	if testserver.Long() {
		length, leastAgentKills, leastWorkerKills = time.Minute, 30, 8
	}
	bus, c := newTopic(t), startCluster(t)
	dir := filepath.Join(c.dir, "logs")
	check(t, os.Mkdir(dir, 0o755))
	c.write("agent.yaml", fmt.Sprintf(agentConfig, recordWait, testserver.KafkaAddr, bus.name))
	c.write("logrotate.conf", fmt.Sprintf(logrotateConfig, dir))
	c.write(configFile, fmt.Sprintf(aggregatorConfig, testserver.KafkaAddr, bus.name,
		hbaseSink(bus, testserver.ZooKeeperAddr, 1))) // with one sink task, half the records cross between the workers
	c.run("topo", "submit", filepath.Join(bin, "logtopology"), "--name", topologyName, "--workers", "2",
		"--file", configFile, "--", "run", "--config", configFile)

	apps := []*application{
		{system: "java_renamed", dir: dir, java: true, reopens: true}, {system: "java_copied", dir: dir, java: true},
		{system: "plain_renamed", dir: dir, reopens: true}, {system: "plain_copied", dir: dir},
	}
	ctx, stop := context.WithCancel(t.Context())
	var background errgroup.Group
	defer func() { stop(); _ = background.Wait() }() // its error is checked below, unless the test has failed by then
	for _, app := range apps {
		background.Go(func() error { return app.run(ctx, 2*recordWait) })
	}
	background.Go(func() error { return rotate(ctx, c.dir) })

	started, agentKills, workerKills := time.Now(), 0, 0
	for time.Since(started) < length || agentKills < leastAgentKills || workerKills < leastWorkerKills {
		agent, before := c.startAgent(), bus.length()
		if agentKills%4 != 3 { // mostly in full flow, and sometimes as it starts
			eventually(t, func() error { return unless(bus.length() > before, "the agent has sent nothing") })
		}
		time.Sleep(rand.N(time.Second))
		check(t, agent.Process.Kill())
		if err := agent.Wait(); !strings.Contains(fmt.Sprint(err), "killed") {
			t.Fatalf("the agent ended by itself: %v\n%s", err, agent.Stderr)
		}
		agentKills++
		if agentKills%2 == 0 { // several rotations pass meanwhile
			eventually(t, func() error { return unless(bus.committed() > 0, "the aggregator has stored nothing") })
			killWorker(t, c, workerKills%2)
			workerKills++
		}
	}
	agent := c.startAgent()
	stop()
	check(t, background.Wait())

	// Nothing may be missing while the agent runs on, and nothing may be doubled once all has come to rest.
	eventually(t, func() error { _, err := c.compare(apps); return err })
	check(t, agent.Process.Signal(syscall.SIGTERM))
	check(t, agent.Wait())
	bus.sent.Store(bus.length())
	bus.awaitNoLag()
	summary, err := c.compare(apps)
	check(t, err)
	t.Logf("%d kills of the agent and %d of workers in %v; %d records in Kafka became %d rows\n%s", agentKills, workerKills,
		time.Since(started).Round(time.Second), bus.length(), total(c.rowsBySystem()), summary)

	for record := range bytes.Lines(c.run("logtopology", "query", "-o", "json")) {
		message := gjson.GetBytes(record, "message").Str
		if first, _, _ := strings.Cut(message, "\n"); strings.Contains(first, "whole") || strings.HasSuffix(first, " more") {
			t.Fatalf("a stack trace that was written at once is several records: %s", record)
		}
	}
	c.kill()
}

func unless(ok bool, problem string) error {
	if ok {
		return nil
	}
	return errors.New(problem)
}

func (c *cluster) write(name, text string) {
	check(c.tb, os.WriteFile(filepath.Join(c.dir, name), []byte(text), 0o600))
}

// rotate runs logrotate again and again, but not so often that it would delete a file.
func rotate(ctx context.Context, dir string) error {
	for range 390 {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(200*time.Millisecond + rand.N(400*time.Millisecond)):
		}
		cmd := exec.Command("/usr/sbin/logrotate", "--force", "--state", "logrotate.state", "logrotate.conf")
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("logrotate: %w: %s", err, out)
		}
	}
	return nil
}

func (c *cluster) startAgent() *exec.Cmd {
	cmd := c.command("logtopology", "run", "--config", "agent.yaml")
	cmd.Stderr = &bytes.Buffer{}
	check(c.tb, cmd.Start())
	c.tb.Cleanup(func() {
		if cmd.ProcessState == nil {
			_ = cmd.Process.Kill() // it may have ended
			c.tb.Logf("the agent: %v\n%s", cmd.Wait(), cmd.Stderr)
		}
	})
	return cmd
}

// compare checks the lines of each application's rows against its files.
func (c *cluster) compare(apps []*application) (string, error) {
	var summaries []string
	var errs []error
	tables := c.rowsBySystem()
	for _, app := range apps {
		stored := map[string]int{}
		if tables[app.system] > 0 {
			for line := range bytes.Lines(c.run("logtopology", "query", "--system", app.system, "-o", "raw")) {
				stored[string(line)]++
			}
		}
		summary, err := app.compare(stored)
		summaries, errs = append(summaries, summary), append(errs, err)
	}
	errs = append(errs, unless(len(tables) <= len(apps), fmt.Sprint("there are other systems: ", tables)))
	return strings.Join(summaries, "\n"), errors.Join(errs...)
}

// length returns how many records the topic holds, whoever sent them.
func (t *topic) length() (sum int64) {
	client, err := rdkafka.NewProducer(&rdkafka.ConfigMap{"bootstrap.servers": testserver.KafkaAddr, "go.events.channel.size": 16})
	check(t.tb, err)
	defer client.Close()
	for partition := range int32(partitions) {
		eventually(t.tb, func() error {
			_, end, err := client.QueryWatermarkOffsets(t.name, partition, 10_000)
			if err == nil {
				sum += end
			}
			return err
		})
	}
	return sum
}
