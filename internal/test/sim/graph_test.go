package sim

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/bolt/window"
	"github.com/topo/topo/topology"
)

const (
	topologyName   = "sim"
	letterRecorder = "letters"
)

func keyOf(e event) string     { return e.Key }
func idOf(e event) int         { return e.ID }
func timeOf(e event) time.Time { return e.At }

// declare builds the scenario's topology for one process, as its program would.
func (p *process) declare() *topology.Topology {
	t := topology.New(topologyName)
	streams := map[string]events{}
	for _, src := range p.world.sources {
		streams[src.name] = p.addSpout(t, src)
	}
	for _, st := range p.world.stages {
		var inputs []events
		for _, name := range st.inputs {
			inputs = append(inputs, streams[name])
		}
		streams[st.name] = p.addStage(t, st, inputs)
	}
	if p.world.routesLetters {
		addRecorder(p, t, letterRecorder, topology.DeadLetters(t), p.world.noteRouted)
	}
	return t
}

// addStage returns the stage's stream of events, if it has one.
func (p *process) addStage(t *topology.Topology, st *stage, inputs []events) events {
	var groupings []topology.Input[event]
	for _, in := range inputs {
		groupings = append(groupings, st.group(in))
	}
	in := topology.Merge(groupings...)
	options := []topology.Option{st.state()}
	if st.maxHeldBytes > 0 {
		options = append(options, topology.MaxPendingBytes(st.maxHeldBytes))
	}
	switch st.kind {
	case kindHold, kindHoldCount:
		build := func(id taskID) *holder { return &holder{taskID: id} }
		return topology.AddBolt(t, st.name, in, factory(p, st, build), append(options, topology.TickEvery(holderTick))...)
	case kindSort, kindDelay:
		build := func(id taskID) *postponer { return &postponer{id} }
		return topology.AddBolt(t, st.name, in, factory(p, st, build), append(options, topology.Keep(waiting))...)
	case kindSink:
		build := func(id taskID) *sink { return &sink{taskID: id, closed: make(chan struct{})} }
		topology.AddBolt(t, st.name, in, factory(p, st, build), options...)
	case kindCombine:
		p.addCombiner(t, st, in)
	case kindWindow:
		p.addWindow(t, st, inputs[0])
	case kindJoin:
		p.addJoin(t, st, inputs[0], inputs[1])
	default:
		build := func(id taskID) *passer { return &passer{id} }
		return topology.AddBolt(t, st.name, in, factory(p, st, build), options...)
	}
	return events{}
}

func factory[B any](p *process, st *stage, build func(taskID) B) func(context.Context, topology.Task) (B, error) {
	return func(_ context.Context, task topology.Task) (B, error) { return build(taskID{p, st, task.Index()}), nil }
}

func (st *stage) group(s events) topology.Input[event] {
	switch {
	case st.kind.isOneOf(kindSort, kindDelay):
		return topology.Fields(s, idOf)
	case st.grouping == "shuffle":
		return s.Shuffle()
	case st.grouping == "local":
		return s.LocalOrShuffle()
	case st.grouping == "chain":
		return s.Chain()
	case st.grouping == "global":
		return s.Global()
	}
	return topology.Fields(s, keyOf)
}

func (st *stage) state() topology.Option {
	switch st.kind {
	case kindCount, kindHoldCount:
		return topology.Keep(counts)
	case kindList:
		return topology.Keep(lists)
	case kindSet:
		return topology.Keep(sets)
	case kindSort:
		return topology.OnTimer(eventTimers, (*postponer).fire)
	case kindDelay:
		return topology.OnTimer(processingTimers, (*postponer).fire)
	}
	return topology.Option{}
}

// The bolts that record what a stage emits have its name, and one of these endings.
const (
	results   = "-results"
	late      = "-late"
	leftOnly  = "-left-only"
	rightOnly = "-right-only"
	lateRight = "-late-right"
	split     = "-split" // takes a combiner's values apart
)

// recorders names the bolts that record what the stage emits.
func (st *stage) recorders() []string {
	switch {
	case st.kind == kindJoin:
		return []string{st.name + results, st.name + leftOnly, st.name + rightOnly, st.name + late, st.name + lateRight}
	case st.kind == kindWindow && st.readsLate:
		return []string{st.name + results, st.name + late}
	case st.kind == kindWindow:
		return []string{st.name + results}
	case st.kind == kindCombine:
		return []string{st.name + split, st.name + results}
	}
	return nil
}

// recorded counts each line that a recorder has been given.
var recorded = topology.NewState[string, int](stateName)

// addRecorder adds a bolt that writes a line for each value to the outside, and also counts it if there is state.
func addRecorder[T any](p *process, t *topology.Topology, name string, s topology.Stream[T], line func(T) string) {
	var state topology.Option
	if p.world.stateful {
		state = topology.Keep(recorded)
	}
	topology.AddBolt(t, name, topology.Fields(s, line), bolt.Sink(func(c *topology.Context, v T) error {
		if p.world.stateful {
			*recorded.Update(c, line(v))++
		}
		p.write(name, line(v))
		return nil
	}), state)
}

func idLine(e event) string { return strconv.Itoa(e.ID) }

func windowLine(key string, start, end time.Time, value any) string {
	const layout = "15:04:05.000"
	return fmt.Sprintf("%s %s-%s %v", key, start.Format(layout), end.Format(layout), value)
}

func (p *process) addCombiner(t *topology.Topology, st *stage, in topology.Input[event]) {
	var ticks topology.Option
	if st.anchors {
		ticks = topology.TickEvery(time.Second)
	}
	build := func(id taskID) *combiner { return &combiner{taskID: id} }
	combined := topology.AddBolt(t, st.name, in, factory(p, st, build), ticks)
	ids := topology.AddBolt(t, st.name+split, combined.Chain(), bolt.Func(emitEach))
	addRecorder(p, t, st.name+results, ids, strconv.Itoa)
}

func emitEach(c *topology.Context, ids []int, out topology.Stream[int]) error {
	for _, id := range ids {
		out.Emit(c, id)
	}
	return nil
}

func (st *stage) shape() window.Shape {
	if st.step == 0 {
		return window.Session(st.size)
	}
	return window.Sliding(st.size, st.step)
}

func (p *process) addWindow(t *topology.Topology, st *stage, s events) {
	task := taskID{process: p, stage: st} // whose faults are all panics
	add := func(e event, write func()) { _ = task.try(e.ID, false).around(write, nil) }
	result := func(d *digest) digest {
		_ = task.try(-d.Squares, true).around(nil, nil)
		return *d
	}
	in := window.Timed(s, keyOf, timeOf)
	var out window.Output[event, string, digest]
	if st.collects {
		out = window.Aggregate(t, st.name, in, st.shape(), window.Fold(
			func(ids *[]int, e event) { add(e, func() { *ids = append(*ids, e.ID) }) },
			func(ids, later *[]int) { *ids = append(*ids, *later...) },
			func(ids *[]int) digest { return result(new(digestOf(*ids))) }))
	} else {
		out = window.Aggregate(t, st.name, in, st.shape(), window.Fold(
			func(d *digest, e event) { add(e, func() { d.add(e.ID) }) },
			(*digest).merge, result))
	}
	addRecorder(p, t, st.name+results, out.Results, func(r window.Result[string, digest]) string {
		return windowLine(r.Key, r.Start, r.End, r.Value)
	})
	if st.readsLate {
		addRecorder(p, t, st.name+late, out.Late, idLine)
	}
}

func (p *process) addJoin(t *topology.Topology, st *stage, left, right events) {
	out := window.Join(t, st.name, window.Timed(left, keyOf, timeOf), window.Timed(right, keyOf, timeOf), st.shape())
	addRecorder(p, t, st.name+results, out.Pairs, func(r window.Result[string, window.Pair[event, event]]) string {
		return windowLine(r.Key, r.Start, r.End, [2]int{r.Value.Left.ID, r.Value.Right.ID})
	})
	single := func(r window.Result[string, event]) string { return windowLine(r.Key, r.Start, r.End, r.Value.ID) }
	addRecorder(p, t, st.name+leftOnly, out.LeftOnly, single)
	addRecorder(p, t, st.name+rightOnly, out.RightOnly, single)
	addRecorder(p, t, st.name+late, out.LateLeft, idLine)
	addRecorder(p, t, st.name+lateRight, out.LateRight, idLine)
}
