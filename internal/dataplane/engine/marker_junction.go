package engine

import (
	"sync"
	"time"
)

const (
	// These two limit the rate of merged watermarks. Each watermark that a junction receives allows pushesPerUpdate
	// pushes to its bolts. Beyond that budget, a merged watermark waits until pushEvery has passed since the last push.
	// Otherwise, senders that take turns at being the slowest would each wake every bolt.
	pushesPerUpdate = 2
	pushEvery       = watermarkEvery / 2
	// A junction with no more than fewBolts bolts never delays a watermark.
	fewBolts = 16
)

// junction merges the markers of a component's senders once for all the component's tasks in this worker. The cost of
// markers therefore grows with the sum of senders and receivers, not with their product.
//
// A sender's data is in the inboxes before its marker reaches the junction, and a merged marker is pushed under the
// lock. So each bolt finds a merged marker behind all the data that the marker covers. It also finds the marker ahead
// of anything that a sender sends after its release from a barrier, or after announcing flowing again.
type junction struct {
	worker *Worker
	vertex *vertex
	bolts  []*Bolt
	// These give the index of each sending component's first task in flows, and its place in merger.
	firstFlow map[*vertex]int
	places    map[*vertex]senderPlace

	mu       sync.Mutex
	flows    flows
	barriers int // barriers received so far for the present checkpoint

	merger   *merger
	pushed   watermark
	pushedAt time.Duration
	updates  int // watermarks received since pushedAt
	alarm    alarm
}

func newJunction(w *Worker, v *vertex) *junction {
	j := &junction{
		worker: w, vertex: v, firstFlow: map[*vertex]int{},
		pushed: watermark{at: noTime}, pushedAt: -pushEvery,
	}
	j.alarm.ring = j.ring
	for _, sender := range v.senders {
		w.junctionsBelow[sender.number] = append(w.junctionsBelow[sender.number], j)
		j.firstFlow[sender] = len(j.flows.bySender)
		for _, s := range sender.placements {
			j.flows.add(s.usualFlow())
		}
	}
	if len(v.timed) > 0 {
		j.merger, j.places = newMergerFor(v)
	}
	for _, t := range w.tasksOf[v.number] {
		b := t.executor.(*Bolt)
		b.upstream = j.flows.least()
		j.bolts = append(j.bolts, b)
	}
	return j
}

func (j *junction) push(marker delivery) {
	for _, b := range j.bolts {
		b.inbox.push(marker)
	}
}

func (j *junction) setFlow(sender placement, f flow) {
	j.mu.Lock()
	defer j.mu.Unlock()
	before := j.flows.least()
	j.flows.set(j.firstFlow[sender.vertex]+sender.index, f)
	if least := j.flows.least(); least != before {
		j.pushWatermark()
		j.push(delivery{kind: deliversFlow, flow: least})
	}
}

// countBarrier counts one sender's barrier. If it was the last, countBarrier pushes the barrier to the bolts and
// returns true.
func (j *junction) countBarrier() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.barriers++
	if j.barriers < len(j.flows.bySender) {
		return false
	}
	j.barriers = 0
	j.pushWatermark()
	j.push(delivery{kind: deliversBarrier})
	return true
}

func (j *junction) setWatermark(sender placement, m watermark) {
	place, timed := j.places[sender.vertex]
	if !timed {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	now := j.worker.now()
	if place.group == nil {
		j.merger.set(place.sender+sender.index, m, now)
	} else {
		j.merger.set(place.sender, place.group.set(place.member+sender.index, m), now)
	}
	j.updates++
	j.offerWatermark(now)
}

// offerWatermark pushes the merged watermark now or, if the rate limit forbids that, sets the alarm for it.
func (j *junction) offerWatermark(now time.Duration) {
	m, due := j.merger.merged, j.pushedAt+pushEvery
	paid := len(j.bolts) <= max(fewBolts, j.updates*pushesPerUpdate)
	if paid || now >= due || m.state != j.pushed.state || m.at == endOfTime {
		j.pushWatermark()
	} else if m != j.pushed {
		j.alarm.set(due, j.worker)
	}
	j.alarm.set(j.merger.deadline(), j.worker)
}

// pushWatermark pushes the merged watermark, if it has changed.
func (j *junction) pushWatermark() {
	if j.merger == nil || j.merger.merged == j.pushed {
		return
	}
	j.pushed, j.pushedAt, j.updates = j.merger.merged, j.worker.now(), 0
	j.push(delivery{kind: deliversWatermark, watermark: j.pushed})
}

// ring is the alarm's callback. It does nothing during a drain, so that no timer fires after the last checkpoint.
func (j *junction) ring() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.alarm.at = 0
	if w := j.worker; !w.stopping.Load() && w.ctx.Err() == nil {
		now := w.now()
		j.merger.settle(now)
		j.offerWatermark(now)
	}
}

// stop cancels the alarm, which would otherwise keep an ended worker's state in memory.
func (j *junction) stop() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.alarm.stop()
}

// mergeFlow passes a sender's flow to its receivers in this worker.
func (w *Worker) mergeFlow(sender placement, f flow) {
	for _, j := range w.junctionsBelow[sender.vertex.number] {
		j.setFlow(sender, f)
	}
}

// mergeWatermark passes a sender's watermark to its receivers in this worker.
func (w *Worker) mergeWatermark(sender placement, m watermark) {
	for _, j := range w.junctionsBelow[sender.vertex.number] {
		j.setWatermark(sender, m)
	}
}
