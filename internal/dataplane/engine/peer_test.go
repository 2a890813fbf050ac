package engine

import (
	"context"
	"io"
	"slices"
	"testing"
)

// takeFrameKinds empties a peer's queues, and returns the kinds of their frames in the order of sending.
func takeFrameKinds(p *Peer) (kinds []byte) {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	for message, _ := p.Outgoing(ended, nil); len(message) > 0; message = message[wholeFrames(message, 0):] {
		kinds = append(kinds, message[0])
	}
	return kinds
}

func TestPeerSessions(t *testing.T) {
	const remoteBolt = 3
	w := idleWorker(t, 0)
	p, spout := w.peers[1], w.tasks[0]
	firstSession := p.session
	send := func() { p.sendBatch(spout, remoteBolt, 0, load{tuples: firstWindow}, 0, nil) }
	lose := func() { p.Close(io.ErrUnexpectedEOF) }
	for _, step := range []struct {
		name                      string
		do                        func()
		frames                    []byte
		blocked, replays, problem bool
	}{
		{name: "a session starts with the flows of both spouts", do: func() {}, frames: []byte{frameMarker, frameMarker}},
		{name: "a batch uses up the credit", do: send, frames: []byte{frameBatch}, blocked: true},
		{name: "a break drops the queue and restores the credit", do: func() { send(); lose() }, replays: true, problem: true},
		{name: "a marker waits for a session", do: func() { spout.announce(draining) }, problem: true},
		{name: "the next session repeats the flows", do: func() { p.Open(1) }, frames: []byte{frameMarker, frameMarker}},
		{name: "credit of an old session is dropped", do: func() { p.sendCredit(firstSession, 2, load{1, 1}, 9) }},
		{name: "credit of this session is sent", do: func() { p.sendCredit(p.session, 2, load{1, 1}, 9) }, frames: []byte{frameCredit}},
		{name: "a bye is answered", do: p.answerBye, frames: []byte{frameByeAck}},
		{name: "a close after a bye is no break", do: lose},
		{name: "a new incarnation has not said bye", do: func() { p.Open(2); lose() }, replays: true},
	} {
		step.do()
		var m mail
		w.mailboxes[0].collect(&m)
		frames, problem := takeFrameKinds(p), len(w.Problems()) > 0
		if !slices.Equal(frames, step.frames) || spout.blocked() != step.blocked || m.lost != step.replays || problem != step.problem {
			t.Fatalf("%s: got frames %v, blocked %t, replays %t, problem %t", step.name, frames, spout.blocked(), m.lost, problem)
		}
	}
}
