package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
)

// scenario is all that a seed decides. Its durations count from the start of the run.
type scenario struct {
	seed     uint64
	stateful bool
	// endless sources block after their last record, as Kafka does. The others end.
	endless bool
	// standalone has one worker, which exits when its sources have ended.
	standalone bool
	// routesLetters gives the dead letters to a bolt, and not to the hosts' disks.
	routesLetters bool

	checkpointEvery, idleAfter time.Duration
	// busyFor is about how long input arrives and incidents happen.
	busyFor time.Duration

	events int // in all partitions, with ids from 1
	// wrongTime is the event with a wrong time, or zero. It is never poison: the end of the input closes its window without
	// moving event time there, so a replay would open that window again.
	wrongTime int
	sources   []*source
	stages    []*stage // each follows its inputs
	first     layout
	script    []incident

	linkLatency, storeLatency time.Duration // the most that a message or a call takes
	storeFailsOneIn           int           // zero for never
	storeOutages              periods
}

// event is the value of every stream but those of results.
type event struct {
	ID  int
	Key string
	At  time.Time
}

// record is an event in its partition.
type record struct {
	event
	arrives time.Duration
	// mayBeLate is set if it is further out of order than the watermarks allow, or follows a time of true idleness.
	mayBeLate bool
	// closing is set if no watermark will pass its time. An endless partition ends with such records, which close the
	// windows of all the others.
	closing bool
	// sorted is set, in the calculation, once it has waited for a timer of event time.
	sorted bool
}

type partition struct {
	name    string
	records []record
	outages periods
}

// source is a spout.
type source struct {
	name       string
	partitions []*partition
	delay      time.Duration // of the watermarks
	pause      time.Duration // before each record
	maxPending int           // zero for the default
	// greedy tasks read one partition for as long as it has records, while the others wait.
	greedy bool
	// In an outage, Next blocks if this is set, and returns Unavailable if not.
	blocks bool
	// tellsCaughtUp gives the spout the method CaughtUp.
	tellsCaughtUp bool
	hasIdleSpell  bool
}

type stageKind string

// These kinds pass each event on.
const (
	kindPass      stageKind = "pass"      // has no state
	kindCount     stageKind = "count"     // has flat state
	kindList      stageKind = "list"      // has a slice in its state
	kindSet       stageKind = "set"       // has a map in its state
	kindHold      stageKind = "hold"      // holds its input, and emits it later
	kindHoldCount stageKind = "holdcount" // also writes state
	kindSort      stageKind = "sort"      // keeps an event in state until a timer of event time
	kindDelay     stageKind = "delay"     // likewise, in processing time
)

// These kinds are at the ends of the graph.
const (
	kindSink    stageKind = "sink"    // holds its input while another goroutine writes it
	kindCombine stageKind = "combine" // gathers events in its own fields, and emits them at Flush
	kindWindow  stageKind = "window"
	kindJoin    stageKind = "join"
)

func (k stageKind) isOneOf(kinds ...stageKind) bool { return slices.Contains(kinds, k) }

// stage is a bolt.
type stage struct {
	name     string
	kind     stageKind
	inputs   []string
	grouping string // for a kind without state

	// takes is the longest that an input is held, or waits for a timer of processing time.
	takes time.Duration
	// prompt holders finish all their inputs at Flush. The others leave that to their ticks.
	prompt bool
	// eager holders also finish the inputs that are due whenever they execute another.
	eager bool
	// anchors has a combiner hold its inputs.
	anchors bool
	// maxHeldBytes is its limit on held inputs, or zero for the default.
	maxHeldBytes int

	// Windows slide by step. They are sessions if that is zero, and size is then the gap.
	size, step time.Duration
	collects   bool // the accumulator is a slice
	readsLate  bool

	// One record in so many has a fault of the sort. Zero means none.
	passingOneIn, poisonOneIn int
	outages                   periods
	unmarked                  bool // an outage gives network errors, and not Unavailable
}

// layout gives the worker of each task.
type layout struct {
	workers int
	tasks   map[string][]int
}

type incidentKind string

const (
	killWorker    incidentKind = "kill"
	killAtWrite   incidentKind = "kill at the store's next write"
	loseHost      incidentKind = "kill, and lose the disk"
	cutStream     incidentKind = "cut"
	drainAndScale incidentKind = "drain and rescale"
	killAndScale  incidentKind = "kill all and rescale"
	replayLetters incidentKind = "replay"
	fixAndReplay  incidentKind = "drain, fix, rescale and replay"
	settleAndFix  incidentKind = "settle, fix and replay"
)

// incident is a step of the script. Its workers are taken modulo the number that there are then.
type incident struct {
	kind incidentKind
	// after is the time since the step before.
	after         time.Duration
	worker, other int
	lasts         time.Duration
	layout        layout
}

type period struct{ from, to time.Duration }

type periods []period

// at returns the period that holds a time, if one does.
func (ps periods) at(now time.Duration) (period, bool) {
	for _, p := range ps {
		if p.from <= now && now < p.to {
			return p, true
		}
	}
	return period{}, false
}

func (p period) String() string { return fmt.Sprintf("%s to %s", p.from, p.to) }

// pick returns a number below n that depends only on the seed and on what it is about.
func (s *scenario) pick(n int, about ...any) int {
	return int(xxhash.Sum64(fmt.Appendln(nil, s.seed, about)) % uint64(n))
}

// oneIn is true for one subject in n, and for none if n is zero.
func (s *scenario) oneIn(n int, about ...any) bool { return n > 0 && s.pick(n, about...) == 0 }

// upTo returns a duration from 1 ms to the given one.
func (s *scenario) upTo(most time.Duration, about ...any) time.Duration {
	return time.Duration(1+s.pick(int(max(most.Milliseconds(), 1)), about...)) * time.Millisecond
}

func (s *scenario) String() string {
	var b strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&b, format+"\n", args...) }
	line("stateful=%t endless=%t standalone=%t routesLetters=%t", s.stateful, s.endless, s.standalone, s.routesLetters)
	line("checkpointEvery=%s idleAfter=%s linkLatency=%s", s.checkpointEvery, s.idleAfter, s.linkLatency)
	line("store: latency=%s failsOneIn=%d outages=%v", s.storeLatency, s.storeFailsOneIn, s.storeOutages)
	for _, src := range s.sources {
		line("%s: delay=%s pause=%s maxPending=%d greedy=%t blocks=%t tellsCaughtUp=%t",
			src.name, src.delay, src.pause, src.maxPending, src.greedy, src.blocks, src.tellsCaughtUp)
		for _, p := range src.partitions {
			first, last := p.records[0], p.records[len(p.records)-1]
			line("  %s: events %d to %d, from %s, arriving until %s; outages=%v",
				p.name, first.ID, last.ID, first.At.Format(time.TimeOnly), last.arrives, p.outages)
		}
	}
	for _, st := range s.stages {
		line("%s", st)
	}
	line("start: %v", s.first)
	for _, step := range s.script {
		line("%s", step)
	}
	return b.String()
}

func (st *stage) String() string {
	text := fmt.Sprintf("%s: reads %v %s passingOneIn=%d poisonOneIn=%d outages=%v unmarked=%t",
		st.name, st.inputs, st.grouping, st.passingOneIn, st.poisonOneIn, st.outages, st.unmarked)
	if st.kind.isOneOf(kindWindow, kindJoin) {
		return text + fmt.Sprintf(" size=%s step=%s collects=%t readsLate=%t", st.size, st.step, st.collects, st.readsLate)
	}
	return text + fmt.Sprintf(" takes=%s prompt=%t eager=%t anchors=%t maxHeldBytes=%d",
		st.takes, st.prompt, st.eager, st.anchors, st.maxHeldBytes)
}

func (l layout) String() string { return fmt.Sprintf("%d workers, %v", l.workers, l.tasks) }

func (i incident) String() string {
	text := fmt.Sprintf("after %s: %s", i.after, i.kind)
	switch i.kind {
	case killWorker, killAtWrite, loseHost:
		return text + fmt.Sprintf(", worker %d for %s", i.worker, i.lasts)
	case cutStream:
		return text + fmt.Sprintf(", workers %d and %d for %s", i.worker, i.other, i.lasts)
	case drainAndScale, killAndScale, fixAndReplay:
		return text + fmt.Sprintf(" to %v", i.layout)
	}
	return text
}
