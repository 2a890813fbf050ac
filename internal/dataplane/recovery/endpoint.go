package recovery

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/dataplane/engine"
)

// tagBytes is the length of the tag that ends each transport message. The tag is the id of the attempt whose frames the
// message holds, or zero for a control message. Frames of any attempt other than the bound one are dropped.
const tagBytes = 8

// peerEndpoint is the transport.Endpoint for one peer. It multiplexes control messages and the current attempt's frames
// on one stream. It outlives the attempts, and each attempt uses at most one session.
type peerEndpoint struct {
	worker *Worker
	index  int

	everOpen atomic.Bool

	mu        sync.Mutex
	open      bool
	messages  [][]byte
	attempt   uint64
	peer      *engine.Peer // of that attempt; nil once the session has ended
	flowing   bool         // every worker has prepared the attempt, so its frames may be sent
	until     context.Context
	interrupt context.CancelFunc // cancels until, so that Outgoing sees a change
}

func (e *peerEndpoint) change(f func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	f()
	if e.interrupt != nil {
		e.interrupt()
	}
}

func (e *peerEndpoint) send(msg message) {
	data, _ := json.Marshal(msg) // a message has no field that can fail to encode
	e.change(func() {
		if e.open {
			e.messages = append(e.messages, data)
		}
	})
}

func (e *peerEndpoint) isOpen() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.open
}

// bind attaches the open session to an attempt. It returns false if no session is open.
func (e *peerEndpoint) bind(attempt uint64, peer *engine.Peer) (bound bool) {
	e.change(func() {
		if bound = e.open; bound {
			e.attempt, e.peer, e.flowing = attempt, peer, false
			peer.Open(attempt)
		}
	})
	return bound
}

func (e *peerEndpoint) flow()   { e.change(func() { e.flowing = true }) }
func (e *peerEndpoint) unbind() { e.change(func() { e.peer = nil }) }

// Open and the other exported methods implement transport.Endpoint.
func (e *peerEndpoint) Open(uint64) {
	e.change(func() { e.open, e.until = true, nil })
	e.everOpen.Store(true)
	e.Unreachable(nil)
	e.worker.receive(message{Kind: msgConnected})
	wait.Wake(e.worker.connected)
}

func (e *peerEndpoint) Outgoing(ctx context.Context, dst []byte) ([]byte, error) {
	for ctx.Err() == nil {
		e.mu.Lock()
		if len(e.messages) > 0 {
			dst, e.messages = append(dst, e.messages[0]...), e.messages[1:]
			e.mu.Unlock()
			return binary.LittleEndian.AppendUint64(dst, 0), nil
		}
		if e.until == nil || e.until.Err() != nil {
			e.until, e.interrupt = context.WithCancel(ctx)
		}
		until, attempt, peer, flowing := e.until, e.attempt, e.peer, e.flowing
		e.mu.Unlock()

		if peer == nil || !flowing {
			<-until.Done()
		} else if frames, err := peer.Outgoing(until, dst); err == nil {
			return binary.LittleEndian.AppendUint64(frames, attempt), nil
		}
	}
	return nil, context.Cause(ctx)
}

func (e *peerEndpoint) Incoming(data []byte) error {
	end := len(data) - tagBytes
	if end < 0 {
		return errors.New("the peer sent a message with no tag")
	}
	tag := binary.LittleEndian.Uint64(data[end:])
	if tag == 0 {
		var msg message
		if err := json.Unmarshal(data[:end], &msg); err != nil || msg.Kind == msgStart && msg.Start == nil ||
			msg.Kind == msgCut && msg.Cut == nil {
			return errors.New("the peer sent a malformed control message")
		}
		e.worker.receive(msg)
		return nil
	}
	e.mu.Lock()
	attempt, peer := e.attempt, e.peer
	e.mu.Unlock()
	if peer == nil || tag != attempt {
		return nil
	}
	return peer.Incoming(data[:end])
}

func (e *peerEndpoint) Close(cause error) {
	var peer *engine.Peer
	e.change(func() { peer, e.peer, e.open, e.messages = e.peer, nil, false, nil })
	e.worker.receive(message{Kind: msgLost, Reason: fmt.Sprintf("worker 0 lost worker %d: %v", e.index, cause)})
	if peer != nil {
		peer.Close(cause)
	}
}

func (e *peerEndpoint) Unreachable(err error) {
	if e.isOpen() || err != nil && !e.worker.stopping() {
		level := slog.LevelWarn
		if !e.everOpen.Load() { // workers do not all start at once
			level = slog.LevelInfo
		}
		e.worker.problems.SetProblemAt(level, fmt.Sprintf("worker %d", e.index), err)
	}
}
