package engine

import (
	"fmt"
	"runtime/pprof"
	"strings"
	"sync"
	"time"

	"github.com/topo/topo/internal/metrics"
)

const (
	auditEvery = 5 * time.Second
	// stuckAfter is how long one call may take, or an input be held, before it is reported.
	stuckAfter = 30 * time.Second
	// abortGrace is how long tasks get to return once the run is cut short.
	abortGrace = 10 * time.Second
)

// watch waits for the tasks to exit, and meanwhile reports those that are stuck. It reports whether they drained.
func (w *Worker) watch(exits <-chan *Task) bool {
	running := map[*Task]bool{}
	for _, t := range w.local {
		running[t] = true
	}
	audits := time.NewTicker(auditEvery)
	defer audits.Stop()
	w.cfg.Meters.mark()
	var grace <-chan time.Time
	for aborted := w.ctx.Done(); len(running) > 0; {
		select {
		case t := <-exits:
			delete(running, t)
			t.SetProblem(subjectStuck, nil)
		case <-audits.C:
			w.cfg.Meters.mark()
			dump := sync.OnceValue(dumpGoroutines)
			for t := range running {
				t.audit(dump)
			}
		case <-aborted:
			aborted, grace = nil, time.After(abortGrace)
		case <-grace:
			for _, t := range w.local {
				if running[t] {
					w.keepError(fmt.Errorf("%s %w", t, ErrHung))
				}
			}
			return false
		}
	}
	return w.ctx.Err() == nil
}

const subjectStuck = metrics.SubjectStuck

// audit asks the task for a sign of life, and reports it if it has given none for a while. Only the task's own
// goroutine can answer, and only between two calls of the component.
func (t *Task) audit(dump func() string) {
	t.silent++
	if t.attention.Load()&flagAudit == 0 || t.excused.Load() {
		t.silent = 0
	}
	var err error
	if silence := time.Duration(t.silent) * auditEvery; silence >= stuckAfter {
		err = fmt.Errorf("one call of its factory or of a method has not returned for %s:\n%s", silence, t.stack(dump()))
	}
	t.SetProblem(subjectStuck, err)
	t.raise(flagAudit)
}

// dumpGoroutines returns every stack, each in a paragraph with its goroutine's labels.
func dumpGoroutines() string {
	var text strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&text, 1) // a Builder never fails
	return text.String()
}

// stack returns the calls that the task's goroutine is in, innermost first, down to the engine's own.
func (t *Task) stack(dump string) string {
	const engine = "/internal/engine."
	for goroutine := range strings.SplitSeq(dump, "\n\n") {
		// The goroutines that a task starts have its labels too. One that rests has left the task to a chained sender.
		if !strings.Contains(goroutine, fmt.Sprintf("%q", t.label())) || !strings.Contains(goroutine, ".runTask") ||
			strings.Contains(goroutine, engine+"(*Bolt).rest+") {
			continue
		}
		var calls []string
		for line := range strings.Lines(goroutine) {
			if f := strings.Fields(line); len(f) >= 4 && strings.HasPrefix(f[1], "0x") { // #, address, function, file
				function, _, _ := strings.Cut(f[2], "+0x")
				if strings.Contains(function, engine) && len(calls) > 0 {
					break
				}
				calls = append(calls, function+" at "+strings.Join(f[3:], " "))
			}
		}
		return strings.Join(calls, "\n")
	}
	return ""
}

// label names the task in profiles, apart from those of any other topology in the process.
func (t *Task) label() string { return t.Topology() + "/" + t.String() }
