//go:build linux

package compare

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/topo/topo/internal/testkit/testserver"
)

// subject is one system, set up for one workload.
type subject struct {
	system  string
	flags   []string
	workers int
	acks    bool
	peer    bool // Storm or Flink
	serial  bool // it has no parallelism to choose
	warmUp  time.Duration
	launch  func(r *run, flags []string)
}

func (s subject) isStorm() bool { return strings.HasPrefix(s.system, "storm") }

// fixed returns the subject without a choice of parallelism.
func (s subject) fixed() subject {
	s.serial = true
	return s
}

// named returns the subject under another name, with further flags, which override its own.
func (s subject) named(system string, flags ...string) subject {
	s.system, s.flags = system, slices.Concat(s.flags, flags)
	return s
}

const goWarmUp, javaWarmUp = 500 * time.Millisecond, 15 * time.Second

// program is a subject in Go that runs as one process.
func program(system, name, job string, flags ...string) subject {
	launch := func(r *run, flags []string) {
		r.spawn(syscall.SIGKILL, slices.Concat([]string{filepath.Join(*bin, name)}, r.profileFlag(), flags)...)
	}
	return subject{system: system, flags: append(flags, "-job="+job), workers: 1, acks: true, warmUp: goWarmUp, launch: launch}
}

func (r *run) profileFlag() []string {
	if *profiles == "" {
		return nil
	}
	return []string{"-profile=" + filepath.Join(*profiles, fmt.Sprintf("%s-%s-p%d", r.workload, r.system, r.parallelism))}
}

func topo(job string, flags ...string) subject { return program("topo", "subject", job, flags...) }
func limit(job string) subject                 { return program("limit", "limit", job).fixed() }

// topoCluster submits to `topo dev`, whose own CPU and memory are not counted, as Storm's daemons' are not.
func topoCluster(job string, flags ...string) subject {
	s := topo(job, flags...)
	s.workers, s.launch = 2, func(r *run, flags []string) {
		cli, nimbus := filepath.Join(*bin, "topo"), testserver.FreeAddr(r.tb)
		r.spawn(syscall.SIGTERM, cli, "dev", "--listen", nimbus)
		r.retry(slices.Concat([]string{cli, "submit", "--nimbus", nimbus, filepath.Join(*bin, "subject"), "--workers=2", "--"},
			r.profileFlag(), flags)...)
	}
	return s
}

func javaOptions(heapMB int) []string {
	return []string{fmt.Sprintf("-Xmx%dm", heapMB), "-XX:+UseParallelGC", "-Djava.net.preferIPv4Stack=true"}
}

// stormTuned has the settings under which Storm was fastest.
var stormTuned = []string{
	"-topology.message.timeout.secs=120",
	"-topology.max.spout.pending=10000",
	"-topology.producer.batch.size=1000",
	"-topology.transfer.batch.size=1000",
	"-topology.transfer.buffer.size=32768",
	"-topology.stats.sample.rate=0.0005",
	"-topology.disable.loadaware.messaging=true",
	"-topology.bolt.wait.progressive.level2.count=0",
	"-topology.backpressure.wait.progressive.level2.count=0",
}

// stormUnbatched has both batch sizes, since Storm's flush timer runs unless both are 1.
var stormUnbatched = []string{"-topology.producer.batch.size=1", "-topology.transfer.batch.size=1"}

// stormPrompt trades Storm's throughput for its lowest latency: no batches, and no sleep of a millisecond.
var stormPrompt = append([]string{
	"-topology.bolt.wait.strategy=org.apache.storm.policy.WaitStrategyPark",
	"-topology.bolt.wait.park.microsec=20",
}, stormUnbatched...)

// storm runs one worker, in a LocalCluster.
func storm(job string, heap int, flags ...string) subject {
	all := slices.Concat(stormTuned, flags, []string{"-job=" + job})
	launch := func(r *run, flags []string) {
		jars := classPath("storm")
		if job == "logs" {
			jars = classPath("storm", "hbase-client")
		}
		r.spawn(syscall.SIGKILL, slices.Concat([]string{"java"}, javaOptions(cmp.Or(*heapMB, heap)),
			[]string{"-Djava.io.tmpdir=" + r.dir, "-cp", jars, "StormJobs"}, flags)...)
	}
	return subject{system: "storm", flags: all, workers: 1, acks: true, peer: true, warmUp: javaWarmUp, launch: launch}
}

const stormSettings = `storm.local.hostname: localhost
storm.local.dir: %q
worker.childopts: %q
`

const stormWorkerLog = `<configuration>
<appenders><Console name="out"/></appenders><loggers><root level="warn"><appender-ref ref="out"/></root></loggers>
</configuration>
`

// stormCluster runs two workers under Storm's own daemons, on their usual ports.
func stormCluster(job string, heap int, flags ...string) subject {
	s := storm(job, heap, append(flags, "-topology.workers=2")...)
	s.warmUp *= 2 // two workers' compilers share the cores
	s.workers, s.launch = 2, func(r *run, flags []string) {
		in := func(path ...string) string { return filepath.Join(r.dir, filepath.Join(path...)) }
		options := strings.Join(javaOptions(cmp.Or(*heapMB, heap)), " ")
		check(r.tb, errors.Join(
			os.Symlink(filepath.Join(*peers, "storm"), in("lib")), os.Symlink(in("lib"), in("lib-worker")),
			os.Mkdir(in("conf"), 0o700), os.Mkdir(in("log4j2"), 0o700),
			os.WriteFile(in("conf", "storm.yaml"), fmt.Appendf(nil, stormSettings, in("data"), options), 0o600),
			os.WriteFile(in("log4j2", "worker.xml"), []byte(stormWorkerLog), 0o600)))
		daemon := func(args ...string) []string {
			return append([]string{
				"java", "-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true",
				"-Dstorm.home=" + r.dir, "-Dstorm.log.dir=" + in("logs"), "-cp", in("conf") + ":" + classPath("storm"),
			}, args...)
		}
		r.spawn(syscall.SIGKILL, daemon("-Dzookeeper.admin.enableServer=false",
			"org.apache.storm.shade.org.apache.zookeeper.server.ZooKeeperServerMain", "2181", in("zookeeper"))...)
		r.spawn(syscall.SIGKILL, daemon("org.apache.storm.daemon.nimbus.Nimbus")...)
		r.spawn(syscall.SIGKILL, daemon("org.apache.storm.daemon.supervisor.Supervisor")...)
		r.retry(append(daemon("-Dstorm.jar="+classPath(), "StormJobs"), flags...)...)
	}
	return s
}

// flink runs in a local environment, with object reuse and a checkpoint each second.
func flink(job string) subject {
	all := []string{"-job=" + job, "-pipeline.object-reuse=true", "-execution.checkpointing.interval=1s"}
	launch := func(r *run, flags []string) {
		r.spawn(syscall.SIGKILL, slices.Concat([]string{"java"}, javaOptions(2048), []string{
			"-Djava.io.tmpdir=" + r.dir, "-cp", classPath("flink"), "FlinkJobs",
			"-execution.checkpointing.dir=file://" + r.dir,
		}, flags)...)
	}
	return subject{system: "flink", flags: all, workers: 1, peer: true, warmUp: javaWarmUp, launch: launch}
}
