package engine

import (
	"fmt"
	"reflect"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/topo/topo/internal/dataplane/keyed"
	"github.com/topo/topo/internal/encoding/stored"
	"github.com/topo/topo/internal/observe/metrics"
)

const (
	auditEvery = 5 * time.Second
	// answerWithin is how long a task that is in no call may take to answer an audit.
	answerWithin = 200 * time.Millisecond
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
			t.SetProblem(metrics.SubjectStuck, nil)
		case <-audits.C:
			w.cfg.Meters.mark()
			goroutines := sync.OnceValue(goroutinesByTask)
			for t := range running {
				t.audit(goroutines)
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

// audit raises flagAudit, and reports the task as stuck if it has left the flag raised for stuckAfter. Only the task's
// own goroutine clears the flag, and only between two calls of the component.
func (t *Task) audit(goroutines func() map[string]string) {
	t.missedAudits++
	if t.flags.Load()&flagAudit == 0 || t.inRuntime.Load() {
		t.missedAudits = 0
		t.askedAt.Store(int64(t.worker.now()))
	}
	var err error
	if silence := time.Duration(t.missedAudits) * auditEvery; silence >= stuckAfter {
		calls := callsOf(goroutines()[strconv.Quote(t.label())])
		err = fmt.Errorf("%s has not returned for %s:\n%s", t.describeCall(), silence, calls)
	}
	t.SetProblem(metrics.SubjectStuck, err)
	t.raise(flagAudit)
}

// enginePath is the prefix of this package's function names in a goroutine profile.
var enginePath = reflect.TypeFor[Task]().PkgPath() + "."

// goroutinesByTask returns the goroutine profile's entry for the goroutine that runs each task, by the task's quoted
// label.
func goroutinesByTask() map[string]string {
	var text strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&text, 1) // a Builder never fails
	byTask := map[string]string{}
	for goroutine := range strings.SplitSeq(text.String(), "\n\n") {
		_, rest, _ := strings.Cut(goroutine, `"task":`)
		label, err := strconv.QuotedPrefix(rest)
		// Goroutines that a task starts inherit its labels, so only runTask's count. A goroutine in awaitWork is skipped,
		// because a chained sender is running its task.
		if err == nil && strings.Contains(goroutine, ".runTask") && !strings.Contains(goroutine, enginePath+"(*Bolt).awaitWork+") {
			byTask[label] = goroutine
		}
	}
	return byTask
}

// callsOf returns a goroutine's stack, innermost call first, down to the first frame of the engine.
func callsOf(goroutine string) string {
	var calls []string
	for line := range strings.Lines(goroutine) {
		if f := strings.Fields(line); len(f) >= 4 && strings.HasPrefix(f[1], "0x") { // the fields are #, address, function and file
			function, _, _ := strings.Cut(f[2], "+0x")
			if strings.Contains(function, enginePath) && len(calls) > 0 {
				break
			}
			calls = append(calls, function+" at "+strings.Join(f[3:], " "))
		}
	}
	return strings.Join(calls, "\n")
}

// label names the task in profiles. It includes the topology, since a process may run several.
func (t *Task) label() string { return t.Topology() + "/" + t.String() }

// maxShownInput is how many characters of its input the report of a stuck call shows.
const maxShownInput = 200

// inputSource lets the watchdog name the input of a call that does not return. The bolt takes the meter's lock to
// change Bolt.exposed, and the watchdog holds that lock while it copies the input. Emitted values are immutable, so the
// copy stays valid.
type inputSource interface {
	// inputAt returns a description of the input, and its value.
	inputAt(cursor int) (string, any)
}

func (b *Bolt) exposeInput(source inputSource) {
	b.mu.Lock()
	b.exposed = source
	b.mu.Unlock()
}

func (in *batch[T]) inputAt(cursor int) (string, any) {
	return "the input", in.tuples[min(cursor, len(in.tuples)-1)].value
}

type firing[K comparable] struct {
	description string
	key         K
}

func (f *firing[K]) inputAt(int) (string, any) { return f.description, f.key }

// exposeTimers wraps a bolt's timer method, so that the watchdog can name the key of a stuck timer.
func exposeTimers[K comparable](b *Bolt, spec *keyed.Spec, fire func(K, time.Time) error) func(K, time.Time) error {
	f := &firing[K]{description: fmt.Sprintf("the timer %q of the key", spec.Name)}
	return func(key K, at time.Time) error {
		f.key = key
		b.exposeInput(f)
		defer b.exposeInput(nil)
		return fire(key, at)
	}
}

// peekCursor reads the cursor from another goroutine, so that the hot loop needs no atomic store for each tuple. The
// cursor of a stuck call was written long ago. If the call ends just now, a neighbour of its input may be named.
//
//go:norace
//go:noinline
func (b *Bolt) peekCursor() int { return b.cursor }

// describeCall names the call that the task is in. It runs on the watchdog's goroutine.
func (t *Task) describeCall() string {
	var description string
	var value any
	if b, ok := t.executor.(*Bolt); ok && !t.component.KeepsLetters { // such a component's values may hold secrets
		b.mu.Lock()
		if b.exposed != nil {
			description, value = b.exposed.inputAt(b.peekCursor())
		}
		b.mu.Unlock()
	}
	if description != "" {
		if text, err := inputText(value); err == nil {
			return fmt.Sprintf("the call for %s %s", description, text)
		}
	}
	return "one call of its factory or of a method"
}

// inputText returns the start of a value's JSON, which is safe for a terminal.
func inputText(value any) (string, error) {
	data, err := stored.Marshal(value)
	if err != nil {
		return "", err
	}
	whole, err := stored.JSON(data)
	text := fmt.Sprintf("%.*s", maxShownInput, whole)
	if len(text) < len(whole) {
		text += "…"
	}
	return text, err
}
