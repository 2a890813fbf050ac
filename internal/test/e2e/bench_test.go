//go:build services

package e2e

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/internal/testkit/testserver"
)

// BenchmarkKafkaToHBase times two workers on a backlog of b.N JSON records of about 210 bytes, for eight systems,
// from `topo activate` until the group has committed them all. Run it with -benchtime 2000000x.
func BenchmarkKafkaToHBase(b *testing.B) {
	if b.N == 1 {
		return // the testing package's trial run
	}
	const warmUp = 200_000 // creates the tables, and lets the servers' compilers settle
	bus, c := newTopic(b), startCluster(b)
	send := func(from, to int) {
		for ; from < to; from += 2000 {
			var values [][]byte
			for n := from; n < min(from+2000, to); n++ {
				values = append(values, fmt.Appendf(nil,
					`{"type":"system%d","key":"user%06d","logTime":%d,"level":"INFO","loginfo":"order %09d was accepted `+
						`for delivery after its payment had been confirmed by the bank, and a receipt was sent by mail"}`,
					n%7+n/7%2, n*7919%100_000, 1_700_000_000_000+n, n))
			}
			check(b, bus.send(time.Time{}, values...))
		}
	}
	c.submit(bus, 2, hbaseSink(bus, testserver.ZooKeeperAddr, 2))
	send(0, warmUp)
	bus.awaitNoLag()
	c.run("topo", "deactivate", topologyName)
	send(warmUp, warmUp+b.N)
	workers := c.status().Workers
	cpu := cpuTime(b, workers[0].Pid) + cpuTime(b, workers[1].Pid)

	b.ResetTimer()
	c.run("topo", "activate", topologyName)
	bus.awaitNoLag()
	b.StopTimer()

	cpu = cpuTime(b, workers[0].Pid) + cpuTime(b, workers[1].Pid) - cpu
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "records/s")
	b.ReportMetric(float64(cpu.Microseconds())/float64(b.N), "worker-cpu-µs/record")
	b.ReportMetric(max(megabytes(b, workers[0].Pid, "VmHWM"), megabytes(b, workers[1].Pid, "VmHWM")), "peak-MB/worker")
	c.kill()
	if rows := strings.TrimSpace(string(c.run("logtopology", "query", "--count"))); rows != strconv.Itoa(warmUp+b.N) {
		b.Errorf("%s rows, want %d", rows, warmUp+b.N)
	}
}

func cpuTime(tb testing.TB, pid int) (total time.Duration) {
	const tick = 10 * time.Millisecond // Linux's USER_HZ
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	check(tb, err)
	_, fields, _ := strings.Cut(string(stat), ") ")
	for _, userOrSystem := range strings.Fields(fields)[11:13] {
		ticks, err := strconv.Atoi(userOrSystem)
		check(tb, err)
		total += time.Duration(ticks) * tick
	}
	return total
}
