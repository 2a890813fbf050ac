package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

const ms = time.Millisecond

// firstEventTime is a day before the fake clock starts, so that no event is ahead of it.
var firstEventTime = time.Date(1999, time.December, 31, 0, 0, 0, 0, time.UTC)

// drawer makes a scenario. Each sort of fault is left out of many seeds, since one that is always there hides others.
type drawer struct {
	*scenario
	random  *rand.Rand
	outputs []output
	// soleReader keeps the only spout to one task.
	soleReader bool
}

// output is a stream of events that a further stage can read.
type output struct {
	name    string
	sources int  // a bit for each source above it
	inOrder bool // no timer of processing time is above it
}

func draw(seed uint64) *scenario {
	d := &drawer{scenario: &scenario{seed: seed}, random: rand.New(rand.NewPCG(seed, 0))}
	d.stateful, d.endless = !d.chance(6), d.chance(3)
	d.standalone, d.routesLetters = d.chance(7), d.chance(8)
	d.checkpointEvery = choose(d, 500*ms, 2*time.Second, 5*time.Second)
	d.idleAfter = choose(d, 3*time.Second, 3*time.Second, 6*time.Second, 30*time.Second)
	d.busyFor = d.between(2*time.Second, 25*time.Second)
	d.linkLatency, d.storeLatency = choose(d, ms, 5*ms, 80*ms), choose(d, ms, 10*ms, 100*ms)
	d.storeFailsOneIn = choose(d, 0, 0, 30)
	if d.chance(4) {
		d.storeOutages = d.outage(time.Second, 12*time.Second)
	}
	sources := choose(d, 1, 1, 2)
	d.soleReader = sources == 1 && d.chance(4)
	for range sources {
		d.drawSource()
	}
	if d.chance(5) {
		d.drawWrongTime()
	}
	d.drawGraph()
	d.first = d.drawLayout()
	d.drawScript()
	return d.scenario
}

func choose[T any](d *drawer, options ...T) T { return options[d.random.IntN(len(options))] }

func (d *drawer) chance(oneIn int) bool { return d.random.IntN(oneIn) == 0 }

func (d *drawer) between(least, most time.Duration) time.Duration {
	return least + time.Duration(d.random.Int64N(int64((most-least)/ms)+1))*ms
}

func (d *drawer) outage(shortest, longest time.Duration) periods {
	from := d.between(0, d.busyFor)
	return periods{{from, from + d.between(shortest, longest)}}
}

func (d *drawer) drawSource() {
	src := &source{
		name:  fmt.Sprint("source", len(d.sources)),
		delay: choose(d, 0, time.Second, 5*time.Second), pause: choose(d, 0, 0, 10*ms, 150*ms),
		maxPending: choose(d, 0, 0, 20), greedy: d.chance(2), tellsCaughtUp: d.chance(2),
	}
	// A spout that blocks, and cannot tell why, is idle. That is harmless only if no other task moves time on.
	src.blocks = (src.tellsCaughtUp || d.soleReader) && d.chance(2)
	keys := choose(d, 2, 5, 20)
	for i := range 1 + d.random.IntN(4) {
		// One that has no closing records must go idle, or the last windows never close.
		goesIdle := i > 0 && src.tellsCaughtUp && d.idleAfter < quietFor && d.chance(2)
		p := d.drawPartition(src, keys, d.endless && !goesIdle)
		src.partitions = append(src.partitions, p)
	}
	d.outputs = append(d.outputs, output{name: src.name, sources: 1 << len(d.sources), inOrder: true})
	d.sources = append(d.sources, src)
}

func (d *drawer) drawPartition(src *source, keys int, closes bool) *partition {
	p := &partition{name: fmt.Sprint(src.name, "-", len(src.partitions))}
	if d.chance(4) {
		p.outages = d.outage(d.idleAfter+time.Second, d.idleAfter+10*time.Second)
	}
	count := 5 + d.random.IntN(60)
	longestGap := choose(d, 0, min(2*d.busyFor/time.Duration(count), d.idleAfter/3)) // zero makes a backlog
	longestStep := choose(d, 100*ms, time.Second, 4*time.Second)
	hasStragglers, idleBefore := d.chance(8), -1
	if d.idleAfter < quietFor && d.chance(8) {
		idleBefore, src.hasIdleSpell = d.random.IntN(count), true
	}

	latest := firstEventTime.Add(choose(d, 0, 0, 20*time.Second, 10*time.Minute))
	var last record
	add := func(r record) {
		d.events++
		r.ID, r.Key = d.events, fmt.Sprint("k", d.random.IntN(keys))
		p.records = append(p.records, r)
	}
	for i := range count {
		latest = latest.Add(d.between(0, longestStep))
		last.At = latest.Add(-d.between(0, src.delay))
		last.arrives += d.between(0, longestGap)
		if i == idleBefore {
			last.arrives += 2 * d.idleAfter
			last.mayBeLate = true
		}
		r := last
		if hasStragglers && d.chance(10) {
			r.At, r.mayBeLate = r.At.Add(-30*time.Second), true
		}
		add(r)
	}
	for i := 0; closes && i < 3; i++ {
		last.At, last.closing = firstEventTime.Add(17*time.Minute), true
		add(last)
	}
	return p
}

// drawWrongTime puts one record half an hour ahead, which must not make its successors late.
func (d *drawer) drawWrongTime() {
	records := choose(d, choose(d, d.sources...).partitions...).records
	if r := &records[d.random.IntN(len(records))]; !r.closing {
		r.At, r.closing, d.wrongTime = r.At.Add(30*time.Minute), d.endless, r.ID
	}
}

func (d *drawer) drawGraph() {
	middles, ends := []stageKind{kindPass, kindHold}, []stageKind{kindSink, kindCombine}
	if d.stateful {
		middles = append(middles, kindPass, kindHold, kindCount, kindList, kindSet, kindHoldCount, kindSort)
		if !d.standalone { // which would end before the last timers of processing time
			middles = append(middles, kindDelay)
		}
		ends = append(ends, kindWindow, kindWindow, kindWindow, kindJoin)
	}
	for range d.random.IntN(4) {
		d.drawMiddle(choose(d, middles...))
	}
	for range 1 + d.random.IntN(2) {
		d.drawEnd(choose(d, ends...))
	}
	hasState := func(st *stage) bool { return !st.kind.isOneOf(kindPass, kindHold, kindSink) }
	if d.stateful && !slices.ContainsFunc(d.stages, hasState) {
		d.drawMiddle(kindCount)
	}
}

// drawInput favours the latest stream, which makes graphs deep.
func (d *drawer) drawInput(fits func(output) bool) (output, bool) {
	fitting := slices.DeleteFunc(slices.Clone(d.outputs), func(o output) bool { return !fits(o) })
	if len(fitting) == 0 {
		return output{}, false
	}
	return choose(d, fitting[len(fitting)-1], fitting[len(fitting)-1], choose(d, fitting...)), true
}

func (d *drawer) drawMiddle(kind stageKind) {
	in, _ := d.drawInput(func(output) bool { return true })
	st := d.addStage(kind, in.name)
	if other, ok := d.drawInput(func(o output) bool { return o.sources&in.sources == 0 }); ok && d.chance(2) {
		st.inputs = append(st.inputs, other.name)
		in.sources, in.inOrder = in.sources|other.sources, in.inOrder && other.inOrder
	}
	d.outputs = append(d.outputs, output{st.name, in.sources, in.inOrder && kind != kindDelay})
}

func (d *drawer) drawEnd(kind stageKind) {
	in, _ := d.drawInput(func(o output) bool { return o.inOrder || kind.isOneOf(kindSink, kindCombine) })
	if kind != kindJoin {
		d.addStage(kind, in.name)
	} else if right, ok := d.drawInput(func(o output) bool { return o.inOrder && o != in }); ok {
		d.addStage(kindJoin, in.name, right.name)
	} else {
		d.addStage(kindWindow, in.name)
	}
}

func (d *drawer) addStage(kind stageKind, inputs ...string) *stage {
	st := &stage{
		name: fmt.Sprint(kind, len(d.stages)), kind: kind, inputs: inputs,
		takes: choose(d, 5*ms, 300*ms, 2*time.Second), prompt: d.chance(2), eager: d.chance(2),
		anchors: !d.stateful || d.chance(2),
		size:    choose(d, time.Second, 4*time.Second, 15*time.Second), collects: d.chance(2), readsLate: d.chance(2),
	}
	st.step = choose(d, st.size, st.size, st.size*2/5, 0)
	if kind.isOneOf(kindPass, kindHold, kindSink, kindCombine) {
		st.grouping = choose(d, "shuffle", "fields", "local", "chain", "chain", "global")
	}
	if !kind.isOneOf(kindWindow, kindJoin, kindCombine) && st.takes < time.Second && d.chance(3) {
		st.maxHeldBytes = 1500 // about eight inputs
	}
	if kind == kindJoin { // which calls no code of ours that could fail
		st.size, st.step, st.readsLate = st.size/4, st.step/4, true
	} else {
		st.passingOneIn, st.poisonOneIn = choose(d, 0, 0, 40, 10), choose(d, 0, 0, 60, 20)
	}
	if !kind.isOneOf(kindJoin, kindWindow) && d.chance(5) {
		st.outages, st.unmarked = d.outage(time.Second, 8*time.Second), d.chance(2)
	}
	d.stages = append(d.stages, st)
	return st
}

func (d *drawer) drawLayout() layout {
	l := layout{workers: 1 + d.random.IntN(3), tasks: map[string][]int{}}
	if d.standalone {
		l.workers = 1
	}
	place := func(name string, tasks int) {
		for range tasks {
			l.tasks[name] = append(l.tasks[name], d.random.IntN(l.workers))
		}
	}
	for _, src := range d.sources {
		if d.soleReader {
			place(src.name, 1)
		} else {
			place(src.name, 1+d.random.IntN(3))
		}
	}
	for _, st := range d.stages {
		place(st.name, 1+d.random.IntN(3))
		for _, name := range st.recorders() {
			place(name, choose(d, 1, 1, 2))
		}
	}
	if d.routesLetters {
		place(letterRecorder, choose(d, 1, 2))
	}
	return l
}

func (d *drawer) drawScript() {
	add := func(kind incidentKind, within time.Duration) {
		if d.standalone && kind == loseHost { // no supervisor would adopt its dead letters before a replay
			kind = killWorker
		}
		step := incident{
			kind: kind, after: d.between(0, within), worker: d.random.IntN(3), other: d.random.IntN(3),
			lasts: choose(d, 20*ms, 500*ms, 6*time.Second),
		}
		if kind == drainAndScale || kind == killAndScale || kind == fixAndReplay {
			step.layout = d.drawLayout()
		}
		d.script = append(d.script, step)
	}
	steps := choose(d, 0, 1, 2, 3, 6)
	for range steps {
		kind := choose(d, killWorker, killWorker, killAtWrite, loseHost, cutStream, cutStream,
			drainAndScale, killAndScale, replayLetters, fixAndReplay)
		add(kind, choose(d, 300*ms, 2*d.busyFor/time.Duration(steps)))
	}
	if d.chance(3) {
		add(settleAndFix, 0)
		if d.chance(2) {
			add(choose(d, killWorker, killAtWrite, loseHost, cutStream), 1500*ms)
		}
	}
}
