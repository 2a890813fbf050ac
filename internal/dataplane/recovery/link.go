package recovery

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/dataplane/engine"
)

// tagBytes is the length of the tag that ends each message: the id of the attempt whose frames it holds, or zero for
// a note. Frames of any attempt but the bound one are dropped.
const tagBytes = 8

// link is the transport's endpoint for one peer. It outlives the attempts, and each of those has one session at most.
type link struct {
	worker *Worker
	index  int

	mu        sync.Mutex
	open      bool
	notes     [][]byte
	attempt   uint64
	peer      *engine.Peer // of that attempt; nil once the session has ended
	flowing   bool         // every worker has the attempt, so its frames may go
	until     context.Context
	interrupt context.CancelFunc // ends until, to have Outgoing look again
}

func (l *link) change(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
	if l.interrupt != nil {
		l.interrupt()
	}
}

func (l *link) send(n note) {
	data, _ := json.Marshal(n) // a note has nothing that cannot be encoded
	l.change(func() {
		if l.open {
			l.notes = append(l.notes, data)
		}
	})
}

func (l *link) isOpen() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.open
}

// bind gives the present session to an attempt. It returns false if there is none.
func (l *link) bind(attempt uint64, peer *engine.Peer) (bound bool) {
	l.change(func() {
		if bound = l.open; bound {
			l.attempt, l.peer, l.flowing = attempt, peer, false
			peer.Open(attempt)
		}
	})
	return bound
}

func (l *link) flow()   { l.change(func() { l.flowing = true }) }
func (l *link) unbind() { l.change(func() { l.peer = nil }) }

// Open implements transport.Endpoint, as the other exported methods do.
func (l *link) Open(uint64) {
	l.change(func() { l.open, l.until = true, nil })
	l.Unreachable(nil)
	l.worker.receive(note{Kind: noteLinked})
	wait.Wake(l.worker.linked)
}

func (l *link) Outgoing(ctx context.Context, dst []byte) ([]byte, error) {
	for ctx.Err() == nil {
		l.mu.Lock()
		if len(l.notes) > 0 {
			dst, l.notes = append(dst, l.notes[0]...), l.notes[1:]
			l.mu.Unlock()
			return binary.LittleEndian.AppendUint64(dst, 0), nil
		}
		if l.until == nil || l.until.Err() != nil {
			l.until, l.interrupt = context.WithCancel(ctx)
		}
		until, attempt, peer, flowing := l.until, l.attempt, l.peer, l.flowing
		l.mu.Unlock()

		if peer == nil || !flowing {
			<-until.Done()
		} else if message, err := peer.Outgoing(until, dst); err == nil {
			return binary.LittleEndian.AppendUint64(message, attempt), nil
		}
	}
	return nil, context.Cause(ctx)
}

func (l *link) Incoming(message []byte) error {
	end := len(message) - tagBytes
	if end < 0 {
		return errors.New("the peer sent a message with no tag")
	}
	tag := binary.LittleEndian.Uint64(message[end:])
	if tag == 0 {
		var n note
		if err := json.Unmarshal(message[:end], &n); err != nil || n.Kind == noteStart && n.Start == nil ||
			n.Kind == noteCut && n.Cut == nil {
			return errors.New("the peer sent a malformed note")
		}
		l.worker.receive(n)
		return nil
	}
	l.mu.Lock()
	attempt, peer := l.attempt, l.peer
	l.mu.Unlock()
	if peer == nil || tag != attempt {
		return nil
	}
	return peer.Incoming(message[:end])
}

func (l *link) Close(cause error) {
	var peer *engine.Peer
	l.change(func() { peer, l.peer, l.open, l.notes = l.peer, nil, false, nil })
	l.worker.receive(note{Kind: noteLost, Reason: fmt.Sprintf("worker 0 lost worker %d: %v", l.index, cause)})
	if peer != nil {
		peer.Close(cause)
	}
}

func (l *link) Unreachable(err error) {
	if l.isOpen() || err != nil && !l.worker.stopping() {
		l.worker.problems.SetProblem(fmt.Sprintf("worker %d", l.index), err)
	}
}
