//go:build linux

package compare

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/topo/topo/internal/testkit/testserver"
)

var (
	full     = flag.Bool("full", false, "run the peers and the servers too, in a network namespace that has only loopback")
	rounds   = flag.Int("rounds", 3, "how often each subject runs")
	timed    = flag.Duration("timed", 5*time.Second, "how long each run is timed")
	outDir   = flag.String("out", "", "the folder for the report, the chart and the runs' figures")
	merge    = flag.Bool("merge", false, "keep the figures in -out of the subjects that do not run now")
	extend   = flag.Bool("append", false, "keep all figures in -out, and add rounds at the parallelism that won there")
	scale    = flag.Float64("scale", 1, "the factor for backlogs and warm-ups; below 1 it is only for a trial of the driver")
	profiles = flag.String("profiles", "", "the folder for a CPU profile of each of Topo's runs")
	heapMB   = flag.Int("heap", 0, "Storm's heap in MB, in place of each workload's own")

	// bin holds the subjects' programs. Only the process that has entered the namespace is given it.
	bin = flag.String("bin", "", "")
	// peers holds the jars of Storm and Flink, and their jobs.
	peers = flag.String("peers", "", "")
)

func TestMain(m *testing.M) {
	flag.Parse()
	if *bin != "" {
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
		programs = append(programs, "../../../../cmd/topo")
	}
	if !*full {
		if err = testserver.Build(*bin, programs...); err == nil && m.Run() != 0 {
			err = errors.New("a run has failed")
		}
		return err
	}
	ctx := context.Background()
	if *peers, err = buildPeers(ctx); err != nil {
		return err
	}
	programs = append(programs, "../subject/kafka", "../limit/clients")
	if err := errors.Join(testserver.Build(*bin, programs...), testserver.Fetch(ctx)); err != nil {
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
	cmd := exec.Command("unshare", slices.Concat(args, os.Args, []string{"-bin", *bin, "-peers", *peers})...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
