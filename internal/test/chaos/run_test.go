//go:build services && linux

package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/topo/topo/internal/test/chaos/audit"
)

// A workload is a topology, a load that keeps coming whatever is broken, and a checker of the result.
type workload interface {
	// program returns what to submit.
	program() (binary string, args []string)
	// components names those whose number of tasks a rebalance may change.
	components() []string
	// mark returns a probe that succeeds once all the load up to now, and some that is yet to come, is safely done.
	mark() (reached func() error)
	// verify ends the load, waits for the topology to finish it, and judges the result. It may give no effects.
	verify(faults []audit.Fault) ([]audit.Effect, error)
}

// A run is one workload on one cluster, and the faults that it has been put through.
type run struct {
	*cluster
	load workload
	// dice makes every choice of the run. It is rolled equally often whatever the cluster does, so that a seed gives
	// the same faults, worker indexes, sizes and pauses again.
	dice *rand.Rand

	// before holds the workers as they were when the cluster was last whole.
	before []worker
	// breaks is how often the present fault breaks the streams between workers. It starts at one.
	breaks int
	// joins is how many members the present fault adds to the consumer group. Each takes partitions from the others,
	// and repeats what they have not finished in time, which on a quiet machine is nothing.
	joins    int
	releases int
	history  []audit.Fault
}

// startRun submits the workload to a new cluster, and waits until it flows.
func startRun(tb testing.TB, seed uint64, load workload) *run {
	return startRunOn(startCluster(tb, bin), seed, load)
}

func startRunOn(c *cluster, seed uint64, load workload) *run {
	r := &run{cluster: c, load: load, dice: rand.New(rand.NewPCG(seed, 0))}
	binary, args := load.program()
	submit := []string{"submit", binary, "--name", topologyName, "--workers=3", "--timeout=" + patience.String(), "--"}
	r.change(func() bool {
		_, err := r.try("status", topologyName)
		return err == nil
	}, append(submit, args...)...)
	r.settle()
	r.history = []audit.Fault{{Name: "submit", End: time.Now(), Repeats: len(spout(r.status()).Tasks)}} // the first joins
	return r
}

// suffer inflicts the faults one after another, and returns the verdict.
func (r *run) suffer(faults []fault) error {
	r.tb.Helper()
	for _, f := range faults {
		r.inflict(f)
	}
	_, verdict := r.finish()
	return verdict
}

// inflict puts the cluster through a fault, and waits until it is whole again.
func (r *run) inflict(f fault) {
	r.tb.Helper()
	r.pause(0, time.Second) // to meet the commits and the leases' renewals at any point of their beat
	r.logf("%s", f.name)
	begin, before, failovers := time.Now(), r.before, r.failovers()
	r.breaks, r.joins = 1, 0
	f.do(r)
	r.settle()
	if f.promise == undisturbed && !slices.Equal(r.before, before) {
		r.tb.Errorf("%s changed the workers from %v to %v", f.name, before, r.before)
	}
	allowed := 0
	if f.promise == failsOver {
		allowed = 1
	}
	if n := r.failovers() - failovers; n > allowed {
		r.tb.Errorf("%s caused %d failovers, and may cause %d", f.name, n, allowed)
	}
	repeats := r.joins
	if f.promise >= recovers {
		repeats += r.breaks * mostRepeats(max(len(before), len(r.before)))
	}
	r.history = append(r.history, audit.Fault{Name: f.name, Begin: begin, End: time.Now(), Repeats: repeats})
}

// mostRepeats bounds how often a break may repeat one record. Its spout replays it whenever an end of a stream reports
// that broken, and a failover, which stops the workers one by one, breaks them all. Then its partition's next owner
// reads it again.
func mostRepeats(workers int) int { return workers*(workers-1) + 1 }

// settle waits until the cluster is whole, and has stayed so while the load flowed.
func (r *run) settle() {
	r.tb.Helper()
	var seen []worker
	var flowed func() error
	await(r.tb, "the cluster to be whole", func() (err error) {
		if flowed != nil {
			if err := flowed(); err != nil {
				return fmt.Errorf("it looked whole, but %w", err)
			}
		}
		if err = r.controlHealth(); err == nil {
			r.before, err = r.workers()
		}
		switch {
		case err != nil:
			seen, flowed = nil, nil
		case !slices.Equal(r.before, seen):
			seen, flowed, err = r.before, r.load.mark(), fmt.Errorf("the workers have just become %v", r.before)
		}
		return err
	})
}

// awaitFlow waits until the topology has done all that it has been sent, with nothing fixed.
func (r *run) awaitFlow() {
	r.tb.Helper()
	await(r.tb, "the load to flow during the fault", r.load.mark())
}

// finish has the workload judged, and then drains the topology.
func (r *run) finish() ([]audit.Effect, error) {
	r.tb.Helper()
	effects, verdict := r.load.verify(r.history)
	effects = slices.DeleteFunc(effects, func(e audit.Effect) bool { return e.Begin.IsZero() })
	if len(effects) > 0 {
		r.tb.Log("\n" + table(effects))
	}
	outcome, err := ask[struct{ Drained bool }](r.cluster, "kill", topologyName)
	if err != nil || !outcome.Drained {
		r.tb.Errorf("the last drain did not finish: %v", err)
	}
	return effects, verdict
}

func table(effects []audit.Effect) string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "FAULT\tLASTED\tSTALL\tRECORDS\tREPEATED\tMOST REPEATS")
	for _, e := range effects {
		fmt.Fprintf(w, "%s\t%.1fs\t%.2fs\t%d\t%d\t%d of %d\n",
			e.Name, e.End.Sub(e.Begin).Seconds(), e.Stall.Seconds(), e.Exposed, e.Repeated, e.MostRepeats, e.Repeats)
	}
	_ = w.Flush() // a Builder takes everything
	return text.String()
}

func (r *run) logf(format string, args ...any) {
	r.tb.Helper()
	logTimed(r.tb, format, args...)
}

// between rolls a number from least to most. Unlike the dice's own methods, it always takes one roll.
func (r *run) between(least, most int) int {
	return least + int(r.dice.Float64()*float64(most-least+1))
}

func (r *run) pause(least, most time.Duration) {
	time.Sleep(time.Duration(r.between(int(least), int(most))))
}

// victim chooses a worker that has a spout's task.
func (r *run) victim() worker {
	r.tb.Helper()
	readers := slices.DeleteFunc(slices.Clone(r.before), func(w worker) bool { return !w.reads })
	w := readers[r.between(0, len(readers)-1)]
	r.logf("  the victim is worker %d, %v", slices.Index(r.before, w), w)
	return w
}
