//go:build services && linux

package chaos

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/topo/topo/internal/testkit/testserver"
)

// An absence is how a reader spends the moment at which a leader dies.
type absence string

const (
	present absence = "running"
	frozen  absence = "frozen"  // by SIGSTOP, so that it keeps its position in memory and sees only the outcome
	drained absence = "drained" // by SIGTERM, and started again
	killed  absence = "killed"  // by SIGKILL, and started again
)

// A reader is a standalone run of testdata/reader. Its name is also that of its group.
type reader struct {
	tb      testing.TB
	name    string
	job     string
	fetcher string
	absence absence
	topics  []*testserver.Topic
	args    []string
	dir     string
	metrics string

	process *os.Process
	exited  chan struct{}
	exit    error // how the process ended, once exited is closed
	// lostBefore is the sum of lost_records over the reader's earlier processes.
	lostBefore int64
}

// open gives the reader a folder, and starts it.
func (r *reader) open() {
	r.dir, r.metrics = r.tb.TempDir(), testserver.FreeAddr(r.tb)
	r.start()
	r.tb.Cleanup(func() {
		_ = r.process.Kill() // it may have ended
		<-r.exited
		if r.tb.Failed() {
			text, _ := os.ReadFile(filepath.Join(r.dir, "log"))
			r.tb.Logf("the log of %s ends:\n%s", r.name, text[max(0, len(text)-3000):])
		}
	})
}

func (r *reader) start() {
	r.tb.Helper()
	log, err := os.OpenFile(filepath.Join(r.dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	check(r.tb, err)
	defer log.Close()
	cmd := exec.Command(filepath.Join(bin, "reader"), append([]string{"-job", r.job, "-fetcher", r.fetcher, "-group", r.name}, r.args...)...)
	cmd.Dir, cmd.Stderr, cmd.Env = r.dir, log, append(os.Environ(), "TOPO_METRICS="+r.metrics)
	check(r.tb, cmd.Start())
	r.process, r.exited = cmd.Process, make(chan struct{})
	go func() {
		r.exit = cmd.Wait()
		close(r.exited)
	}()
}

// end ends the process by a signal. After SIGTERM its drain must succeed.
func (r *reader) end(sig syscall.Signal) {
	r.tb.Helper()
	r.lostBefore = r.lost()
	check(r.tb, r.process.Signal(sig))
	<-r.exited // a drain has a deadline
	if sig == syscall.SIGTERM && r.exit != nil {
		r.tb.Fatalf("the drain of %s failed: %v", r.name, r.exit)
	}
}

// leave begins the reader's absence, and comeBack ends it.
func (r *reader) leave() {
	r.tb.Helper()
	switch r.absence {
	case frozen:
		check(r.tb, r.process.Signal(syscall.SIGSTOP))
	case drained:
		r.end(syscall.SIGTERM)
	case killed:
		r.end(syscall.SIGKILL)
	}
}

func (r *reader) comeBack() {
	r.tb.Helper()
	switch r.absence {
	case frozen:
		check(r.tb, r.process.Signal(syscall.SIGCONT))
	case drained, killed:
		r.start()
	}
}

// await is the package's, but gives up at once if the process has ended.
func (r *reader) await(what string, probe func() error) {
	r.tb.Helper()
	await(r.tb, r.name+" "+what, func() error {
		select {
		case <-r.exited:
			r.tb.Fatalf("%s has ended by itself: %v", r.name, r.exit)
		default:
		}
		return probe()
	})
}

// lost returns how many records the reader has ever reported as lost. It also checks that the reader has the fetcher
// that it is meant to try.
func (r *reader) lost() (n int64) {
	r.tb.Helper()
	r.await("to give its metrics", func() error {
		metrics, err := r.customMetrics()
		if gauge := "fetcher_" + strings.ReplaceAll(r.fetcher, "-", "_"); err == nil && metrics[gauge] != 1 {
			err = fmt.Errorf("%s is not set among %v", gauge, metrics)
		}
		n = int64(metrics["lost_records"])
		return err
	})
	return r.lostBefore + n
}

// customMetrics returns the gauges and counters of the components' own, by name.
func (r *reader) customMetrics() (map[string]float64, error) {
	reply, err := (&http.Client{Timeout: patience}).Get("http://" + r.metrics + "/metrics")
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(reply.Body)
	metrics := map[string]float64{}
	for _, series := range slices.Concat(families["topo_custom_total"].GetMetric(), families["topo_custom_value"].GetMetric()) {
		for _, label := range series.GetLabel() {
			if label.GetName() == "name" {
				metrics[label.GetValue()] += series.GetCounter().GetValue() + series.GetGauge().GetValue()
			}
		}
	}
	return metrics, err
}

// awaitOffsets waits until each offset of the reader's group stands in a relation to the one that is given.
func (r *reader) awaitOffsets(offsets map[*testserver.Topic][]int64, holds func(committed, given int64) bool) {
	r.tb.Helper()
	for _, topic := range r.topics {
		r.await("to read on", func() error {
			committed, err := topic.CommittedBy(r.name)
			for p := range committed {
				if err == nil && !holds(committed[p], offsets[topic][p]) {
					err = fmt.Errorf("its offsets in %s are %v, and the ends were %v", topic.Name, committed, offsets[topic])
				}
			}
			return err
		})
	}
}

// checkpointed restarts a reader of counts, and returns the counts that it has restored.
func (r *reader) checkpointed() (counts map[string]int) {
	r.tb.Helper()
	r.end(syscall.SIGKILL)
	check(r.tb, os.WriteFile(filepath.Join(r.dir, "ask"), nil, 0o600))
	r.start()
	r.await("to give its counts", func() error {
		text, err := os.ReadFile(filepath.Join(r.dir, "answer"))
		if err != nil {
			return err
		}
		return json.Unmarshal(text, &counts)
	})
	return counts
}
