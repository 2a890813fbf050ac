package engine

import "github.com/topo/topo/internal/deadletter"

// flow tells a task's receivers whether more output is to come. It travels as a marker behind the task's data.
//
// A marker is a state and not an event, so a stream that reconnects only has to send the present markers again.
type flow uint8

const (
	// flowing means that new input may come.
	flowing flow = iota
	// draining means that only replays may come. A bolt whose senders are all draining flushes whenever it has nothing
	// to do, and announces draining itself after the first flush. So a graph is flushed in topological order, and again
	// after each replay.
	draining
	// ended means that nothing will come. A spout ends only once it has all its acks, so that no replay finds a bolt
	// closed.
	ended
)

// usualFlow returns the flow of a task that has not begun to stop. The built-in replay spout is always draining, or no
// bolt would be flushed when the declared spouts end.
func (s placement) usualFlow() flow {
	if s.component.Name == deadletter.QueueSpout {
		return draining
	}
	return flowing
}

// announce sends the task's flow, if it has changed, behind all that it has emitted. It sends nothing after an abort:
// that ends a spout's reader as a drain does, and the bolts must not flush because of it.
func (t *Task) announce(f flow) {
	if f == t.flow || t.aborted() {
		return
	}
	w := t.worker
	t.flow = f
	t.flushEmitters(w.now())
	w.mergeFlow(t.placement, f)
	for _, worker := range t.vertex.receiverWorkers {
		if worker != w.cfg.Self {
			w.peers[worker].sendMarker(t.id, f)
		}
	}
}

// flows merges the flows of a component's senders.
type flows struct {
	bySender []flow
	tally    [ended + 1]int
}

func (fs *flows) add(f flow) {
	fs.bySender = append(fs.bySender, f)
	fs.tally[f]++
}

func (fs *flows) set(sender int, f flow) {
	fs.tally[fs.bySender[sender]]--
	fs.tally[f]++
	fs.bySender[sender] = f
}

// least returns the flow of the sender that is furthest from its end.
func (fs *flows) least() flow {
	f := flowing
	for f < ended && fs.tally[f] == 0 {
		f++
	}
	return f
}
