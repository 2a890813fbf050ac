//go:build services

package nimbus_test

import (
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/nimbus"
)

// cost is what one operation takes. The CPU time is that of nimbus, the simulated supervisors and the CLI, but not etcd's.
// The allocations are those of the first two.
type cost struct {
	wall, cpu     time.Duration
	allocs, bytes float64
}

func spent() (c cost) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		must(0, syscall.Getrusage(who, &usage))
		c.cpu += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	c.allocs, c.bytes = float64(memory.Mallocs), float64(memory.TotalAlloc)
	return c
}

// measure returns the mean cost of so many runs.
func measure(runs int, do func()) cost {
	runtime.GC()
	before, start := spent(), time.Now()
	for range runs {
		do()
	}
	wall, after := time.Since(start), spent()
	n, d := float64(runs), time.Duration(runs)
	return cost{wall / d, (after.cpu - before.cpu) / d, (after.allocs - before.allocs) / n, (after.bytes - before.bytes) / n}
}

func (c cost) String() string {
	return fmt.Sprintf("%7.1f ms %7.1f ms of CPU %8.0f allocations %6.1f MiB",
		c.wall.Seconds()*1000, c.cpu.Seconds()*1000, c.allocs, c.bytes/(1<<20))
}

// BenchmarkScale runs a real etcd and a real nimbus with 1,000 topologies on 200 simulated supervisors, and with a tenth of
// both. Each topology has 8 tasks on 3 workers, whose reports are those of a real run. It fails unless `topo list`, `topo
// status` and a scrape each take under a second, and cost at most twelve times as much as in the small cluster.
//
//	go test -tags services -run '^$' -bench Scale -benchtime 1x -v ./nimbus
func BenchmarkScale(b *testing.B) {
	dir := b.TempDir()
	must(0, testserver.Build(dir, "../cmd/topo"))
	operations := []string{"list", "status", "scrape"}
	costs := map[int]map[string]cost{} // by the number of hosts
	for _, hosts := range []int{20, 200} {
		b.Run(fmt.Sprintf("%d topologies on %d hosts", 5*hosts, hosts), func(b *testing.B) {
			costs[hosts] = measureCluster(b, filepath.Join(dir, "topo"), hosts, 5*hosts)
			b.ReportMetric(0, "ns/op")
			for _, name := range operations {
				b.ReportMetric(costs[hosts][name].wall.Seconds()*1000, "ms/"+name)
			}
		})
	}
	if costs[20] == nil || costs[200] == nil {
		return
	}
	for _, name := range operations {
		small, large := costs[20][name], costs[200][name]
		cpu, allocs := large.cpu.Seconds()/small.cpu.Seconds(), large.allocs/small.allocs
		b.Logf("%-6s costs %.1f times the CPU, and %.1f times the allocations", name, cpu, allocs)
		if large.wall >= time.Second || max(cpu, allocs) > 12 {
			b.Errorf("%s must take under a second, and cost at most twelve times as much: it takes %v", name, large.wall)
		}
	}
}

func measureCluster(b *testing.B, topo string, hosts, topologies int) map[string]cost {
	etcd := testserver.StartEtcd(b).Addr()
	f := startFleet(b, etcd, hosts)
	d := startNimbus(b, nimbus.Config{Etcd: []string{etcd}})
	b.Logf("%-8s %v", "submit all", measure(1, func() { f.submit(d, topologies) }))

	healthy := func(want int, args ...string) {
		out, err := exec.CommandContext(b.Context(), topo, append(args, "--nimbus", d.addr)...).CombinedOutput()
		if got := bytes.Count(out, []byte(" healthy")); err != nil || got < want {
			b.Fatalf("topo %v: %v; %d of %d are healthy:\n%.2000s", args, err, got, want, out)
		}
	}
	var size int64
	costs := map[string]cost{}
	for _, op := range []struct {
		name string
		runs int
		do   func()
	}{
		{"list", 2000 / hosts, func() { healthy(topologies, "list") }},
		{"status", 20, func() { healthy(1, "status", "pipeline-0042") }},
		{"scrape", 2000 / hosts, func() { size = d.scrape(b, io.Discard) }},
	} {
		op.do() // which makes the connections
		costs[op.name] = measure(op.runs, op.do)
		b.Logf("%-10s %v", op.name, costs[op.name])
	}
	b.Logf("a scrape has %.1f MiB", float64(size)/(1<<20))

	lost := f.hosts[0]
	b.Logf("%-10s %v, nearly all of it a wait for the host", "lose one", measure(1, func() {
		lost.leave()
		f.await(func(snap *etcdstate.Snapshot) bool {
			for _, a := range snap.Assignments {
				if slices.Contains(a.GetHosts(), lost.id) {
					return false
				}
			}
			return true
		})
	}))
	return costs
}
