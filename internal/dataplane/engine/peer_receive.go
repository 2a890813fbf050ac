package engine

import (
	"slices"

	"github.com/topo/topo/internal/encoding/codec"
)

// inbound is the part of a Peer that belongs to the goroutine that calls Incoming.
type inbound struct {
	inboundSession uint64 // the session that incoming frames belong to
	incarnation    uint64
	peerBreaks     map[int]int // the peer's counts of breaks, by the worker at the other end
	arena          codec.Arena
	frame          frameReader
	mail           mail
}

// Incoming takes a message from the peer. It never waits for a task, and keeps no part of message.
// An error ends the session.
func (p *Peer) Incoming(message []byte) error {
	for m := (frameReader{buf: message}); len(m.buf) > 0; {
		kind := m.bytes(1)[0]
		p.frame = frameReader{buf: m.bytes(m.int()), spouts: len(p.worker.layout.spouts)}
		if m.err != nil {
			return m.err
		}
		if err := p.dispatch(kind, &p.frame); err != nil {
			return err
		}
	}
	return nil
}

func (p *Peer) dispatch(kind byte, r *frameReader) error {
	w := p.worker
	switch kind {
	case frameBatch:
		return p.takeBatch(r)
	case frameMarker, frameBarrier, frameWatermark:
		return p.takeMarker(kind, r)
	case frameAligned:
		receiver := w.layout.vertices[r.below(len(w.layout.vertices))]
		if r.err != nil || !w.checkpointed() || !slices.Contains(receiver.workers, p.index) {
			return errMalformed
		}
		w.release(receiver)
	case frameBye:
		p.answerBye()
	case frameByeAck:
		p.markFinished()
	case frameCredit:
		task, l, window := r.below(len(w.tasks)), load{r.int(), r.int()}, r.int()
		if r.err != nil || w.layout.placements[task].worker != p.index {
			return errMalformed
		}
		w.gates[task].refund(l, window)
	case frameAcks:
		spout := r.below(r.spouts)
		for len(r.buf) > 0 {
			p.mail.acks = append(p.mail.acks, r.pair())
		}
		return p.postMail(spout, r.err)
	case frameFailure:
		head := r.check(r.pair())
		p.mail.failures = append(p.mail.failures, failure{head.Root, head.Edges != 0, string(r.buf)})
		return p.postMail(head.Root.Spout(), r.err)
	case frameBreaks:
		if other, n := r.below(len(w.peers)), r.int(); n > p.peerBreaks[other] {
			p.peerBreaks[other] = n
			w.replayAcross(p.index, other)
		}
	default:
		return errMalformed
	}
	return r.err
}

func (p *Peer) takeMarker(kind byte, r *frameReader) error {
	w := p.worker
	from := w.layout.placements[r.below(len(w.tasks))]
	if r.err != nil || from.worker != p.index || kind != frameMarker && !w.checkpointed() {
		return errMalformed
	}
	switch kind {
	case frameMarker:
		if f := flow(r.below(int(ended) + 1)); r.err == nil {
			w.mergeFlow(from, f)
		}
	case frameBarrier:
		w.mergeBarrier(from)
	default:
		if m := (watermark{state: sourceState(r.below(int(sourceQuiet) + 1)), at: r.int64()}); r.err == nil {
			w.mergeWatermark(from, m)
		}
	}
	return r.err
}

func (p *Peer) takeBatch(r *frameReader) error {
	t := p.worker.tasks[r.below(len(p.worker.tasks))]
	if t == nil || t.component.IsSpout() {
		return errMalformed
	}
	b := t.executor.(*Bolt)
	d := delivery{input: r.below(len(b.receivers)), load: load{r.int(), r.int()}, peer: p, session: p.inboundSession}
	d.batch = b.receivers[d.input].decode(r, d.load.tuples, &p.arena)
	if r.err == nil {
		b.inbox.push(d)
	}
	return r.err
}

func (p *Peer) postMail(spout int, err error) error {
	defer p.mail.reset()
	if err != nil || p.worker.mailboxes[spout] == nil {
		return errMalformed
	}
	p.worker.mailboxes[spout].post(&p.mail)
	return nil
}
