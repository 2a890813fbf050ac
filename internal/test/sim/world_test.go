package sim

import (
	"fmt"
	"sync"
	"time"

	"github.com/topo/topo/internal/deadletter"
)

// world is what lies outside the workers, and outlives them: the sources' offsets, the sinks' contents, and the course
// of the faults. A process that has been killed changes none of it.
type world struct {
	*scenario
	began time.Time
	log   *logBuffer

	mu       sync.Mutex
	acked    map[int]bool              // by event
	written  map[string]map[string]int // by sink, how often it has written each line
	tries    map[visit]int
	lastCall time.Duration
	fixed    bool // poison no longer strikes
	// struck has the events that an outage of unmarked errors has failed in each task.
	struck map[taskID]map[int]bool
	// replayed has the events whose dead letters have been queued.
	replayed map[int]bool
	// emittedAgain has the events whose calls have emitted, failed, and been made again in place. Without state, each of
	// those emits stands as a value of its own.
	emittedAgain map[int]bool
	// routed has, by id, the dead letters that have been sent to a bolt.
	routed map[string]deadletter.Letter

	// preparedUntil is how long the present worker 0 keeps each stage prepared for failures that cannot be undone.
	preparedUntil map[preparation]time.Duration
	// serial has the stages that may have been made to take one input at a time.
	serial map[*stage]bool

	restores, allowedRestores int
	findings                  []finding
}

// preparation is a stage's, against one kind of failure. Copying values for timers does not prepare it for inputs.
type preparation struct {
	stage     *stage
	forTimers bool
}

// visit is an event in a component.
type visit struct {
	component string
	id        int
}

// taskID names a task of one process.
type taskID struct {
	process *process
	stage   *stage
	index   int
}

// finding is one way in which a run was wrong.
type finding struct{ kind, detail string }

func newWorld(s *scenario) *world {
	began := time.Now()
	return &world{
		scenario: s, began: began, log: &logBuffer{began: began},
		acked: map[int]bool{}, written: map[string]map[string]int{}, tries: map[visit]int{},
		struck: map[taskID]map[int]bool{}, replayed: map[int]bool{}, routed: map[string]deadletter.Letter{},
		emittedAgain: map[int]bool{}, preparedUntil: map[preparation]time.Duration{}, serial: map[*stage]bool{},
	}
}

func (w *world) now() time.Duration { return time.Since(w.began) }

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *world) report(kind, format string, args ...any) {
	w.locked(func() { w.findings = append(w.findings, finding{kind, fmt.Sprintf(format, args...)}) })
}

// try notes a call for an event, and returns the fault that is to strike it.
func (t taskID) try(id int, deferred bool) fault {
	w, st := t.process.world, t.stage
	w.mu.Lock()
	defer w.mu.Unlock()
	if t.process.isKilled() {
		return fault{}
	}
	w.lastCall = w.now()
	f := t.outage(id, deferred)
	if f.failure == noFailure {
		f = t.ownFault(id, deferred)
	}
	if f.failure != noFailure {
		w.log.printf("%s[%d] fails event %d: %s", st.name, t.index, id, f)
		w.allowRestore(st, f)
		emitted := f.point == afterEmit && (st.kind == kindPass || st.kind == kindHold && deferred)
		if emitted && (f.failure == netError || f.failure == unavailable) {
			w.emittedAgain[id] = true
		}
	}
	return f
}

// allowRestore allows one for a failure that cannot be undone, unless the stage should still be prepared for it.
func (w *world) allowRestore(st *stage, f fault) {
	var remembered time.Duration
	prepared := preparation{stage: st}
	switch {
	case f.changesInPlace(st):
		remembered, prepared.forTimers = 10*time.Minute, f.deferred && st.kind == kindWindow
	case f.overlaps(st):
		remembered, w.serial[st] = 30*time.Second, true
	default:
		return
	}
	if w.now() >= w.preparedUntil[prepared] {
		w.preparedUntil[prepared] = w.now() + remembered
		w.allowedRestores++
	}
}

func (t taskID) outage(id int, deferred bool) fault {
	w, st := t.process.world, t.stage
	outage, ok := st.outages.at(w.now())
	if !ok {
		return fault{}
	}
	f := w.placeFault(st, outage)
	switch {
	case f.deferred != deferred:
		return fault{}
	case st.unmarked:
		f.failure = netError
		if w.struck[t] == nil {
			w.struck[t] = map[int]bool{}
		}
		w.struck[t][id] = true
	default:
		f.failure = unavailable
	}
	return f
}

func (t taskID) ownFault(id int, deferred bool) fault {
	w := t.process.world
	f, v := w.faultOf(t.stage, id), visit{t.stage.name, id}
	if f.failure == noFailure || f.deferred != deferred {
		return fault{}
	}
	w.tries[v]++
	if f.isPoison() && !w.fixed || w.tries[v] <= f.tries {
		return f
	}
	return fault{}
}

// write is a sink's write to the outside.
func (p *process) write(sink, line string) {
	w := p.world
	w.mu.Lock()
	defer w.mu.Unlock()
	if p.isKilled() {
		return
	}
	if w.written[sink] == nil {
		w.written[sink] = map[string]int{}
	}
	w.written[sink][line]++
	w.lastCall = w.now()
}

// commit tells a source that it need not give these records again.
func (p *process) commit(records []record) {
	p.world.locked(func() {
		for _, r := range records {
			p.world.acked[r.ID] = p.world.acked[r.ID] || !p.isKilled()
		}
	})
}
