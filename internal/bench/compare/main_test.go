//go:build linux

package compare

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/topo/topo/internal/testserver"
)

var (
	full     = flag.Bool("full", false, "run the peers and the servers too, in a network namespace that has only loopback")
	rounds   = flag.Int("rounds", 3, "how often each subject runs")
	timed    = flag.Duration("timed", 5*time.Second, "how long each run is timed")
	outDir   = flag.String("out", "", "the folder for bench.json and bench.svg")
	profiles = flag.String("profiles", "", "the folder for a CPU profile of each of Topo's runs")
	heapMB   = flag.Int("heap", 0, "Storm's heap in MB, in place of each workload's own")

	// bin holds the subjects' programs. Only the process that has entered the namespace is given it.
	bin = flag.String("bin", "", "")
)

func TestMain(m *testing.M) {
	if flag.Parse(); *bin != "" {
		os.Exit(m.Run())
	}
	if err := prepareAndRun(m); err != nil {
		log.Fatal(err)
	}
}

func prepareAndRun(m *testing.M) (err error) {
	if *bin, err = os.MkdirTemp("", "topo-bench"); err != nil {
		return err
	}
	defer os.RemoveAll(*bin)
	programs := []string{"../subject", "../limit"}
	if flag.Lookup("test.bench").Value.String() != "" {
		programs = append(programs, "../../../cmd/topo")
	}
	if !*full {
		if err = testserver.Build(*bin, programs...); err == nil && m.Run() != 0 {
			err = errors.New("a run has failed")
		}
		return err
	}
	ctx := context.Background()
	if err := errors.Join(testserver.Build(*bin, append(programs, "../subject/kafka", "../limit/clients")...),
		testserver.Fetch(ctx), buildPeers(ctx)); err != nil {
		return err
	}
	return runConfined()
}

// runConfined runs this program again where there is no network but loopback, since Storm listens on every interface.
// Whatever it starts there ends with it.
func runConfined() error {
	args := []string{"--net", "--uts", "--pid", "--kill-child", "--mount-proc"}
	if os.Getuid() != 0 {
		args = append(args, "--map-current-user", "--keep-caps")
	}
	args = append(args, "sh", "-c", `ip link set lo up && hostname localhost && "$@"; exit`, "sh")
	cmd := exec.Command("unshare", slices.Concat(args, os.Args, []string{"-bin", *bin})...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

// BenchmarkCompare needs -benchtime 1x. Select runs with -bench Compare/WORKLOAD/SYSTEM.
func BenchmarkCompare(b *testing.B) {
	var all results
	servers := &servers{tb: b}
	for range *rounds {
		for _, w := range workloads() {
			if w.needsFull && !*full {
				continue
			}
			for _, s := range w.subjects {
				if s.peer && !*full {
					continue
				}
				b.Run(w.name+"/"+s.system, func(b *testing.B) {
					r := w.measure(newRun(b, servers, w.name, s))
					all.add(w.name, s.system, r)
					b.ReportMetric(0, "ns/op")
					for _, f := range r.shown() {
						b.ReportMetric(r[f], string(f))
					}
				})
			}
		}
	}
	fmt.Print("\n", all.table(), "\n", all.verdicts())
	if *outDir != "" {
		check(b, os.MkdirAll(*outDir, 0o750))
		check(b, os.WriteFile(filepath.Join(*outDir, "bench.json"), all.json(), 0o600))
		check(b, os.WriteFile(filepath.Join(*outDir, "bench.svg"), all.chart(), 0o600))
	}
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
