package engine

// flow is what a task tells those below it about its output. It travels as a marker behind the task's data.
//
// A marker is a state and not an event, so a stream that reconnects sends the present ones again.
type flow uint8

const (
	// flowing: new input may come.
	flowing flow = iota
	// dry: only replays may come. A bolt whose senders are all dry flushes whenever it has nothing to do, and is dry
	// itself after the first flush. That flushes a graph in order, and again after each replay.
	dry
	// ended: nothing will come. A spout ends once it has all its acks, so that no replay finds a bolt closed.
	ended
)

// usualFlow is the flow of a task that has not begun to stop. The worker's own replay spout is always dry, or no bolt
// would be flushed when the real spouts end.
func (s seat) usualFlow() flow {
	if s.component.Name == QueueSpout {
		return dry
	}
	return flowing
}

// announce sends the task's flow, if it has changed, behind all that it has emitted.
func (t *Task) announce(f flow) {
	if f == t.flow {
		return
	}
	w := t.worker
	t.flow = f
	t.flushEmitters(w.now())
	w.deliverMarker(delivery{kind: deliversFlow, sender: t.id, flow: f})
	for worker := range workersOf(w.layout.receivers(t.component)) {
		if worker != w.cfg.Self {
			w.peers[worker].sendMarker(t.id, f)
		}
	}
}

// deliverMarker gives a sender's marker to its receivers in this worker.
func (w *Worker) deliverMarker(marker delivery) {
	for _, s := range w.layout.receivers(w.layout.seats[marker.sender].component) {
		if t := w.tasks[s.id]; t != nil {
			t.runner.(*Bolt).inbox.push(marker)
		}
	}
}

// upstream follows the flow of a bolt's senders.
type upstream struct {
	flows map[int]flow // by task id
	tally [ended + 1]int
}

func newUpstream(senders []seat) upstream {
	u := upstream{flows: map[int]flow{}, tally: [...]int{flowing: len(senders), ended: 0}}
	for _, s := range senders {
		if f := s.usualFlow(); f != flowing {
			u.set(s.id, f)
		}
	}
	return u
}

func (u *upstream) set(sender int, f flow) {
	u.tally[u.flows[sender]]--
	u.tally[f]++
	u.flows[sender] = f
}

// size is the number of senders.
func (u *upstream) size() int { return u.tally[flowing] + u.tally[dry] + u.tally[ended] }

// least is the flow of the sender that is furthest from its end.
func (u *upstream) least() flow {
	f := flowing
	for f < ended && u.tally[f] == 0 {
		f++
	}
	return f
}
