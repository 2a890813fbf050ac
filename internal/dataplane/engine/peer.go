package engine

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/dataplane/acker"
)

const (
	// messageBytes is the size at which a message takes no more batches, so that acks are not delayed behind much data.
	messageBytes = 512 << 10
	// maxStrandedAcks is how many bytes of acks may wait for a peer that has no session. Past it they are dropped, which
	// is announced as a break.
	maxStrandedAcks = 16 << 20
)

// Peer is this worker's end of its connection to another worker. Tasks queue frames in it at any time. The transport
// carries the frames in sessions, one after another: Open, then Outgoing and Incoming concurrently, then Close.
//
// Nothing is resent when a session breaks. Both ends forget what was in flight, start with fresh credit, and announce
// the break to every worker, whose spouts replay. That covers every loss. A tuple or an ack that vanished was handed to
// a session before its sender saw the break, so the sender's announcement follows the loss. If the sender died, the
// same holds for the workers that sent to it. Announcements are running counts that each new session repeats, so they
// survive breaks themselves.
type Peer struct {
	worker       *Worker
	index        int
	ready        chan struct{} // signalled when there may be frames to send
	finished     chan struct{} // closed by markFinished, once the peer needs nothing more from this worker
	markFinished func()

	mu          sync.Mutex
	session     uint64 // grows at each Open and each Close; odd while open
	urgent      []byte // frames that overtake the ordered frames
	ordered     []byte
	sent        int          // the number of bytes of ordered that Outgoing has taken
	markers     map[int]flow // the latest flow of each local task that sends to this peer, by task id
	breaks      map[int]int  // how often this worker's stream to each other worker has broken
	byeSent     bool
	byeReceived bool

	inbound
}

func newPeer(w *Worker, index int) *Peer {
	p := &Peer{
		worker: w, index: index, ready: make(chan struct{}, 1), finished: make(chan struct{}),
		markers: map[int]flow{}, breaks: map[int]int{}, inbound: inbound{peerBreaks: map[int]int{}},
	}
	p.markFinished = sync.OnceFunc(func() { close(p.finished) })
	for _, v := range w.layout.vertices {
		if slices.Contains(v.receiverWorkers, index) {
			for _, t := range w.tasksOf[v.number] {
				p.markers[t.id] = t.usualFlow()
			}
		}
	}
	return p
}

func (p *Peer) open() bool { return p.session%2 == 1 }

func (p *Peer) unlockAndSend() {
	p.mu.Unlock()
	wait.Wake(p.ready)
}

// sendBatch queues encoded tuples, and returns the size for the next batch. It charges the gate under the lock, so
// that a break forgets both the batch and its charge, or neither.
func (p *Peer) sendBatch(sender *Task, to, input int, l load, unanchored int, tuples []byte) int {
	p.mu.Lock()
	defer p.unlockAndSend()
	p.ordered = append(appendFrame(p.ordered, frameBatch, len(tuples), to, input, l.tuples, l.bytes), tuples...)
	g := p.worker.gates[to]
	size := g.charge(sender, l)
	if unanchored > 0 && !p.worker.checkpointed() {
		g.noteUnanchored(sender, unanchored)
	}
	return size
}

func (p *Peer) sendMarker(task int, f flow) {
	p.mu.Lock()
	defer p.unlockAndSend()
	p.markers[task] = f
	if p.open() {
		p.ordered = appendFrame(p.ordered, frameMarker, 0, task, int(f))
	}
}

// sendFrame queues an ordered frame for each of the given workers except this one. The body is the numbers followed by
// the tail. Only a checkpointed topology uses it. There a peer has only one session, so the frame never needs
// repeating.
func (w *Worker) sendFrame(workers []int, kind byte, tail []byte, numbers ...int) {
	for _, worker := range workers {
		if p := w.peers[worker]; p != nil {
			p.mu.Lock()
			p.ordered = append(appendFrame(p.ordered, kind, len(tail), numbers...), tail...)
			p.unlockAndSend()
		}
	}
}

// sendCredit returns the credit for a batch to the peer, unless the session that brought the batch is over.
func (p *Peer) sendCredit(session uint64, task int, l load, window int) {
	p.mu.Lock()
	defer p.unlockAndSend()
	if session == p.session {
		p.urgent = appendFrame(p.urgent, frameCredit, 0, task, l.tuples, l.bytes, window)
	}
}

func (p *Peer) sendMail(spout int, m *mail) {
	p.mu.Lock()
	dropped := !p.open() && len(p.urgent) > maxStrandedAcks
	if dropped {
		p.urgent = nil
	}
	if len(m.acks) > 0 {
		p.urgent = appendFrame(p.urgent, frameAcks, anchorBytes*len(m.acks), spout)
		for _, a := range m.acks {
			p.urgent = appendAnchor(p.urgent, a)
		}
	}
	for _, f := range m.failures {
		head := acker.Anchor{Root: f.root}
		if f.counted {
			head.Edges = 1
		}
		p.urgent = appendFrame(p.urgent, frameFailure, anchorBytes+len(f.reason))
		p.urgent = append(appendAnchor(p.urgent, head), f.reason...)
	}
	p.unlockAndSend()
	if dropped {
		p.worker.announceBreak(p.index)
	}
}

// sendBreak tells the peer that this worker's stream to the worker other, which may be the peer itself, has broken
// again.
func (p *Peer) sendBreak(other int) {
	p.mu.Lock()
	defer p.unlockAndSend()
	p.breaks[other]++
	if p.open() {
		p.urgent = appendFrame(p.urgent, frameBreaks, 0, other, p.breaks[other])
	}
}

// sendBye tells the peer that this worker has drained. It reports whether to wait for the answer, which is the case if
// the peer is connected, or cannot finish without this worker's markers.
func (p *Peer) sendBye() bool {
	p.mu.Lock()
	defer p.unlockAndSend()
	p.byeSent = true
	if p.open() {
		p.ordered = appendFrame(p.ordered, frameBye, 0)
	}
	return p.open() || len(p.markers) > 0
}

// answerBye acknowledges that the peer has drained. The end of its session then does not count as a break.
func (p *Peer) answerBye() {
	p.mu.Lock()
	defer p.unlockAndSend()
	p.byeReceived = true
	p.urgent = appendFrame(p.urgent, frameByeAck, 0)
}

// Open starts a session with the given incarnation of the peer.
func (p *Peer) Open(incarnation uint64) {
	p.mu.Lock()
	p.session++
	p.inboundSession = p.session
	if incarnation != p.incarnation {
		p.incarnation, p.peerBreaks, p.byeReceived = incarnation, map[int]int{}, false
	}
	for other, n := range p.breaks {
		p.urgent = appendFrame(p.urgent, frameBreaks, 0, other, n)
	}
	for task, f := range p.markers {
		if f == flowing { // must precede the queued batches, or they would follow an earlier incarnation's draining
			p.urgent = appendFrame(p.urgent, frameMarker, 0, task, int(f))
		} else {
			p.ordered = appendFrame(p.ordered, frameMarker, 0, task, int(f))
		}
	}
	if p.byeSent {
		p.ordered = appendFrame(p.ordered, frameBye, 0)
	}
	p.unlockAndSend()
	p.Unreachable(nil)
}

// Outgoing waits for frames, and appends a message of them to dst. If dst is empty, Outgoing may keep it and return
// another buffer.
func (p *Peer) Outgoing(ctx context.Context, dst []byte) ([]byte, error) {
	for {
		p.mu.Lock()
		n := wholeFrames(p.urgent, messageBytes)
		dst = append(dst, p.urgent[:n]...)
		if p.urgent = p.urgent[:copy(p.urgent, p.urgent[n:])]; len(p.urgent) == 0 {
			p.urgent = Recycle(p.urgent)
			dst = p.takeOrdered(dst)
		}
		p.mu.Unlock()
		if len(dst) > 0 {
			return dst, nil
		}
		select {
		case <-p.ready:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (p *Peer) takeOrdered(dst []byte) []byte {
	rest := p.ordered[p.sent:]
	n := wholeFrames(rest, messageBytes)
	if len(dst) == 0 && n > 0 && n == len(p.ordered) { // the usual case needs no copy
		dst, p.ordered = p.ordered, dst
		return dst
	}
	dst = append(dst, rest[:n]...)
	p.sent += n
	switch {
	case p.sent == len(p.ordered):
		p.ordered, p.sent = Recycle(p.ordered), 0
	case p.sent > len(p.ordered)/2:
		p.ordered, p.sent = p.ordered[:copy(p.ordered, rest[n:])], 0
	}
	return dst
}

// Close ends a session, once Outgoing and Incoming have returned.
func (p *Peer) Close(cause error) {
	w := p.worker
	p.mu.Lock()
	p.session++
	p.urgent, p.ordered, p.sent = nil, nil, 0
	loss := possibleLoss{}
	for _, s := range w.layout.placements {
		if s.worker == p.index {
			loss.takeUnconfirmed(w.gates[s.id])
			w.gates[s.id].reset()
		}
	}
	finished := p.byeReceived || p.byeSent && len(p.markers) == 0
	p.mu.Unlock()

	if finished {
		p.markFinished()
		return
	}
	if w.checkpointed() {
		w.requestRestore(&RestoreError{Reason: fmt.Sprintf("worker %d lost worker %d: %s", w.cfg.Self, p.index, errorText(cause))})
	}
	if w.ctx.Err() != nil {
		return
	}
	for _, t := range w.local {
		if b, ok := t.executor.(*Bolt); ok {
			loss[t] += b.inbox.dropFrom(p)
		}
	}
	loss.report(p.index)
	p.Unreachable(cause)
	w.announceBreak(p.index)
}

// Unreachable reports, as a problem of the worker, why the peer has no session. A nil error clears the problem.
func (p *Peer) Unreachable(err error) {
	select {
	case <-p.finished: // the peer has drained, so its absence is no problem
		err = nil
	default:
	}
	level := slog.LevelWarn
	p.mu.Lock()
	if p.session == 0 { // workers do not all start at once
		level = slog.LevelInfo
	}
	p.mu.Unlock()
	p.worker.setProblem(level, fmt.Sprintf("worker %d", p.index), err)
}

// announceBreak tells the spouts of all workers that anything in flight between this worker and another may be lost.
func (w *Worker) announceBreak(other int) {
	w.replayAcross(w.cfg.Self, other)
	// The other end sees the break itself. It needs the announcement only if a third worker could bring its replays here
	// before this end saw the break, because the acks of those replays were lost too.
	if len(w.peers) > 2 {
		for _, p := range w.peers {
			if p != nil {
				p.sendBreak(other)
			}
		}
	}
}

// replayAcross makes each local spout task replay its pending roots if its trees can touch both of the workers a and b.
func (w *Worker) replayAcross(a, b int) {
	self := w.cfg.Self
	for _, box := range w.mailboxes {
		if box != nil && (a == self || box.workers[a]) && (b == self || box.workers[b]) {
			box.post(&mail{lost: true})
		}
	}
}
